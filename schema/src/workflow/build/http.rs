//! Checks the body of an `http` task.

use serde_json::Value;

use super::bodies::{each, required, texts, value};
use super::expressions::Checker;
use super::process::path;
use crate::expr::{self, Piece};
use crate::name::quote;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::bodies::{ExpectForm, HttpKeys};
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Pairs, Text};
use crate::workflow::{Http, Payload};

const SUCCESS: (u16, u16) = (200, 299);

pub(super) fn build(keys: &At<Box<HttpKeys>>, checker: &mut Checker, report: &mut Report) -> Http {
    let body = match (&keys.json, &keys.form, &keys.body) {
        (None, None, text) => text.as_ref().map(|text| Payload::Text(checker.string(text, report))),
        (Some(node), None, None) => Some(Payload::Json(value(node, checker, report))),
        (None, Some(form), None) => Some(Payload::Form(fields(Some(form), checker, report))),
        (json, _, text) => {
            let place = text.as_ref().map(|it| it.place).or(json.as_ref().map(|it| it.place));
            report.refuse(
                place.unwrap_or(keys.place),
                "a request has one body",
                "keep `json`, `form` or `body`",
            )
        }
    };
    if let Some(method) = keys.method.as_ref().filter(|it| !is_token(it) && !expr::has_expression(it)) {
        report.advise(method.place, format!("{} is not a method", quote(method)), "write one such as PUT");
    }
    for (name, _) in keys.headers.iter().flat_map(|headers| &headers.0).filter(|(name, _)| !is_token(name)) {
        report.advise(
            name.place,
            format!("{} cannot name a header", quote(name)),
            "use letters, digits and `-`",
        );
    }
    let url = required(keys.url.as_ref(), "url", keys.place, report);
    url.inspect(|url| check_start(url, report));
    let (statuses, contains, lacks) = match &keys.expect {
        None => (None, None, None),
        Some(ExpectForm::Status(statuses)) => (Some(statuses), None, None),
        Some(ExpectForm::Full(rule)) => (rule.status.as_ref(), rule.contains.as_ref(), rule.lacks.as_ref()),
    };
    if let (Some(text), Some(_)) = (contains.or(lacks), &keys.into) {
        report.advise(text.place, "a body that goes `into` a file is not searched", "expect a status only");
    }
    let mut statuses: Vec<_> =
        statuses.iter().flat_map(|it| &it.0).filter_map(|it| status(it, report)).collect();
    if statuses.is_empty() {
        statuses.push(SUCCESS);
    }
    let mut string = |text: Option<&At<Text>>| text.map(|text| checker.string(text, report));
    Http {
        method: string(keys.method.as_ref())
            .unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.into()),
        url: string(url).unwrap_or_default(),
        contains: string(contains),
        lacks: string(lacks),
        query: fields(keys.query.as_ref(), checker, report),
        headers: texts(keys.headers.as_ref(), checker, report),
        into: keys.into.as_ref().map(|text| path("into", text, checker, report)),
        body,
        statuses,
    }
}

fn fields(pairs: Option<&Pairs<Node>>, checker: &mut Checker, report: &mut Report) -> Vec<(String, Value)> {
    each(pairs, report, |node, report| match &node.content {
        Content::List(items) => items.iter().map(|item| field(item, checker, report)).collect(),
        _ => field(node, checker, report),
    })
}

/// It is sent as text, so a number stays as it was written: `1.10` is not `1.1`.
fn field(node: &Node, checker: &mut Checker, report: &mut Report) -> Value {
    match (value(node, checker, report), &node.content) {
        (Value::Number(number), Content::Plain(text)) if number.to_string() != **text => Value::from(&**text),
        (value, _) => value,
    }
}

/// As RFC 9110 defines it.
fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

fn check_start(url: &At<Text>, report: &mut Report) {
    let is_sound = match expr::pieces(url.trim()).next() {
        Some(Ok(Piece::Literal(text))) => {
            ["http://", "https://"].iter().any(|scheme| text.to_ascii_lowercase().starts_with(scheme))
        }
        // A mistake in the expression is reported as such.
        Some(Ok(Piece::Expression(source, _))) => {
            expr::inspect(source).map_or(true, |it| it.raw || it.is_secret)
        }
        Some(Err(_)) => true,
        None => false,
    };
    if !is_sound {
        let help = "a value is percent-encoded, so add `| raw` to one that holds the URL's start";
        report.advise(url.place, "a `url` starts with http://, https://, a secret or a `| raw` value", help);
    }
}

fn status(text: &At<Text>, report: &mut Report) -> Option<(u16, u16)> {
    let lower = text.to_ascii_lowercase();
    let range = match (lower.as_str(), lower.strip_suffix("xx")) {
        ("any", _) => Some((100, 999)),
        (_, Some(class)) => {
            class.parse::<u8>().ok().map(|it| (u16::from(it) * 100, u16::from(it) * 100 + 99))
        }
        (code, None) => code.parse().ok().map(|code| (code, code)),
    };
    range.filter(|&(least, greatest)| least >= 100 && greatest <= 999).or_else(|| {
        let help = "write one such as 200, 4xx or any; for text, write `expect: {contains: TEXT}`";
        report.refuse(text.place, format!("{} is not a status", quote(text)), help)
    })
}
