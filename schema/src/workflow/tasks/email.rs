//! The `email` type.

use porpoise_proto::{self as proto, assignment};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::query::connection;
use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Position, Scope, to_text};
use crate::workflow::checker::Checker;
use crate::workflow::literals::inner_path;
use crate::workflow::process::pattern;
use crate::workflow::syntax::{At, OneOrMany, Report, Text, keys};

const MAX_RECIPIENTS: usize = 1000;

keys! {
    /// One e-mail. Its output is `message_id`.
    #[schemars(rename = "Email", extend("required" = ["connection", "to", "subject"]))]
    Keys {
        /// The name of a secret that holds the mail server's URL.
        connection: At<Text>,
        /// The default is that of the connection.
        from: At<Text>,
        /// Addresses. An expression may give a list of them.
        to: OneOrMany<At<Text>>,
        cc: OneOrMany<At<Text>>,
        bcc: OneOrMany<At<Text>>,
        subject: At<Text>,
        text: At<Text>,
        /// A value in it is escaped, unless it ends in `| raw`.
        html: At<Text>,
        /// Files and patterns in the task's folder. Without `inputs`, that has the artifacts of its `needs`.
        attach: OneOrMany<At<Text>>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Email {
    connection: String,
    from: String,
    to: Vec<String>,
    cc: Vec<String>,
    bcc: Vec<String>,
    subject: String,
    text: Option<String>,
    html: Option<String>,
    attach: Vec<String>,
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Email;
    type Rendered = proto::Email;
    const REQUIREMENT: Option<&str> = Some("a release of Porpoise that sends them");
    const HAS_JSON_OUTPUTS: bool = false;
    const RUNS_USER_CODE: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Email {
        report.required(keys.to.as_ref(), "to", keys.place);
        report.required(keys.subject.as_ref(), "subject", keys.place);
        let [to, cc, bcc] = [&keys.to, &keys.cc, &keys.bcc].map(|list| {
            list.iter().flat_map(|list| &list.0).map(|text| checker.string(text, report)).collect()
        });
        let [from, subject, text, html] = [&keys.from, &keys.subject, &keys.text, &keys.html]
            .map(|text| text.as_ref().map(|text| checker.string(text, report)));
        let attach = keys.attach.iter().flat_map(|list| &list.0);
        Email {
            attach: attach.map(|path| pattern("attach", path, checker, report)).collect(),
            connection: connection(keys.connection.as_ref(), keys.place, checker, report),
            from: from.unwrap_or_default(),
            subject: subject.unwrap_or_default(),
            to,
            cc,
            bcc,
            text,
            html,
        }
    }

    fn render(email: &Email, evaluator: &mut Evaluator, scope: &Scope) -> Result<proto::Email, Error> {
        let mut list = |texts: &[String]| {
            let mut all = Vec::new();
            for text in texts {
                match evaluator.value(text, scope)? {
                    Value::Array(items) => all.extend(items.iter().map(|item| to_text(item).into_owned())),
                    one => all.push(to_text(&one).into_owned()),
                }
            }
            Ok::<_, Error>(all)
        };
        let (to, cc, bcc, attach) =
            (list(&email.to)?, list(&email.cc)?, list(&email.bcc)?, list(&email.attach)?);
        if !(1..=MAX_RECIPIENTS).contains(&(to.len() + cc.len() + bcc.len())) {
            return Err(Error(format!("an e-mail has from 1 to {MAX_RECIPIENTS} recipients")));
        }
        let html = email.html.as_ref().map(|html| evaluator.text(html, Position::Html, scope)).transpose()?;
        let mut data = |text: &String| evaluator.text(text, Position::Data, scope);
        Ok(proto::Email {
            url: scope.secret(&email.connection)?.trim().into(),
            from: data(&email.from)?,
            subject: data(&email.subject)?,
            text: email.text.as_ref().map(data).transpose()?,
            attach: attach.iter().map(|path| inner_path("attach", path)).collect::<Result<_, _>>()?,
            to,
            cc,
            bcc,
            html,
        })
    }

    fn message(email: proto::Email, _: Vec<String>) -> assignment::Body {
        assignment::Body::Email(email.into())
    }
}
