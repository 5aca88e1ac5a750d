//! The `http` type.

use porpoise_proto::{self as proto, Variable, assignment};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::traits::WorkType;
use crate::expr::{self, Error, Evaluator, Piece, Position, Scope, in_url, to_text};
use crate::name::quote;
use crate::workflow::checker::{Checker, check_pairs};
use crate::workflow::literals::inner_path;
use crate::workflow::process::path;
use crate::workflow::syntax::{At, Content, Node, OneOrMany, Pairs, Report, Text, form, keys};

const SUCCESS: (u16, u16) = (200, 299);

keys! {
    /// One HTTP request. Its outputs are `status`, `headers`, `body` and `json`.
    #[schemars(rename = "Http", extend("required" = ["url"]))]
    Keys {
        /// The default is GET, or POST if there is a body.
        method: At<Text>,
        /// A value in it is percent-encoded. It may start with a secret or a `| raw` value.
        url: At<Text>,
        /// Added to the URL. A list repeats its name.
        query: Pairs<Node>,
        headers: Pairs<At<Text>>,
        /// A body that is sent as JSON.
        json: Node,
        /// A body that is sent as a URL-encoded form. A list repeats its name.
        form: Pairs<Node>,
        /// A body that is sent as it is.
        body: At<Text>,
        /// The statuses that count as success, or the full rule. The default is 2xx.
        expect: ExpectForm,
        /// A file in the task's folder that takes the answer's body in place of the outputs.
        into: At<Text>,
    }
}

keys! {
    #[schemars(rename = "Expect")]
    ExpectKeys {
        /// Such as 200, 4xx or any. The default is 2xx.
        status: OneOrMany<At<Text>>,
        /// Text that the answer's body must hold.
        contains: At<Text>,
        /// Text that the answer's body must not hold.
        lacks: At<Text>,
    }
}

form!(ExpectForm { Full(ExpectKeys), Status(OneOrMany<At<Text>>) });

/// As it is stored its texts hold expressions, and as it is rendered they hold none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Http {
    pub method: String,
    pub url: String,
    /// Once rendered, every value is a string.
    pub query: Vec<(String, Value)>,
    pub headers: Vec<(String, String)>,
    pub body: Option<Payload>,
    /// The least and the greatest of each range of statuses that succeed.
    pub statuses: Vec<(u16, u16)>,
    pub contains: Option<String>,
    pub lacks: Option<String>,
    pub into: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Json(Value),
    Text(String),
    /// Fields as those of a query are.
    Form(Vec<(String, Value)>),
}

impl Payload {
    /// The Content-Type that it has unless the task names one.
    fn content_type(&self) -> Option<&'static str> {
        match self {
            Self::Json(_) => Some("application/json"),
            Self::Text(_) => None,
            Self::Form(_) => Some("application/x-www-form-urlencoded"),
        }
    }

    /// What is sent of one that has been rendered.
    fn into_text(self) -> String {
        match self {
            Self::Json(value) => value.to_string(),
            Self::Text(text) => text,
            Self::Form(fields) => {
                let field =
                    |(name, value): &(String, Value)| format!("{}={}", in_url(name), in_url(&to_text(value)));
                fields.iter().map(field).collect::<Vec<_>>().join("&")
            }
        }
    }
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Http;
    type Rendered = Http;

    const HAS_JSON_OUTPUTS: bool = true;
    const RUNS_USER_CODE: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Http {
        let body = match (&keys.json, &keys.form, &keys.body) {
            (None, None, text) => text.as_ref().map(|text| Payload::Text(checker.string(text, report))),
            (Some(node), None, None) => Some(Payload::Json(checker.value(node, report))),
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
            let help = "write one such as PUT";
            report.advise(method.place, format!("{} is not a method", quote(method)), help);
        }
        for (name, _) in
            keys.headers.iter().flat_map(|headers| &headers.0).filter(|(name, _)| !is_token(name))
        {
            let help = "use letters, digits and `-`";
            report.advise(name.place, format!("{} cannot name a header", quote(name)), help);
        }
        let url = report.required(keys.url.as_ref(), "url", keys.place);
        url.inspect(|url| check_start(url, report));
        let (statuses, contains, lacks) = match &keys.expect {
            None => (None, None, None),
            Some(ExpectForm::Status(statuses)) => (Some(statuses), None, None),
            Some(ExpectForm::Full(rule)) => {
                (rule.status.as_ref(), rule.contains.as_ref(), rule.lacks.as_ref())
            }
        };
        if let (Some(text), Some(_)) = (contains.or(lacks), &keys.into) {
            let help = "expect a status only";
            report.advise(text.place, "a body that goes `into` a file is not searched", help);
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
            headers: checker.strings(keys.headers.as_ref(), report),
            into: keys.into.as_ref().map(|text| path("into", text, checker, report)),
            body,
            statuses,
        }
    }

    fn render(http: &Http, evaluator: &mut Evaluator, scope: &Scope) -> Result<Http, Error> {
        let url = evaluator.text(http.url.trim(), Position::Url, scope)?;
        let query = render_fields(&http.query, evaluator, scope)?;
        let body = match &http.body {
            None => None,
            Some(Payload::Json(value)) => Some(Payload::Json(evaluator.json(value, scope)?)),
            Some(Payload::Text(text)) => Some(Payload::Text(evaluator.text(text, Position::Data, scope)?)),
            Some(Payload::Form(fields)) => Some(Payload::Form(render_fields(fields, evaluator, scope)?)),
        };
        let mut data = |text: &String| evaluator.text(text, Position::Data, scope);
        let headers = http.headers.iter().map(|(name, value)| Ok((name.clone(), data(value)?)));
        Ok(Http {
            headers: headers.collect::<Result<_, Error>>()?,
            method: data(&http.method)?.to_ascii_uppercase(),
            url,
            query,
            body,
            statuses: http.statuses.clone(),
            contains: http.contains.as_ref().map(&mut data).transpose()?,
            lacks: http.lacks.as_ref().map(&mut data).transpose()?,
            into: http.into.as_ref().map(|path| inner_path("into", &data(path)?)).transpose()?,
        })
    }

    fn message(http: Http, _: Vec<String>) -> assignment::Body {
        let Http { method, url, query, mut headers, body, statuses, contains, lacks, into } = http;
        let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if let Some(content_type) = body.as_ref().and_then(Payload::content_type).filter(|_| !has_type) {
            headers.push(("content-type".into(), content_type.into()));
        }
        let range = |(least, greatest): (u16, u16)| proto::StatusRange {
            least: least.into(),
            greatest: greatest.into(),
        };
        assignment::Body::Http(Box::new(proto::Http {
            method,
            url,
            query: Variable::list(
                query.into_iter().map(|(name, value)| (name, value.as_str().unwrap_or_default().into())),
            ),
            headers: Variable::list(headers),
            body: body.map(Payload::into_text),
            statuses: statuses.into_iter().map(range).collect(),
            contains,
            lacks,
            into: into.unwrap_or_default(),
        }))
    }
}

fn fields(pairs: Option<&Pairs<Node>>, checker: &mut Checker, report: &mut Report) -> Vec<(String, Value)> {
    check_pairs(pairs, report, |node, report| match &node.content {
        Content::List(items) => items.iter().map(|item| field(item, checker, report)).collect(),
        _ => field(node, checker, report),
    })
}

/// It is sent as text, so a number stays as it was written: `1.10` is not `1.1`.
fn field(node: &Node, checker: &mut Checker, report: &mut Report) -> Value {
    match (checker.value(node, report), &node.content) {
        (Value::Number(number), Content::Plain(text)) if number.to_string() != **text => Value::from(&**text),
        (value, _) => value,
    }
}

/// As RFC 9110 defines it.
fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

fn check_start(url: &At<Text>, report: &mut Report) {
    let is_valid = match expr::pieces(url.trim()).next() {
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
    if !is_valid {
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

/// A list repeats its name.
fn render_fields(
    fields: &[(String, Value)],
    evaluator: &mut Evaluator,
    scope: &Scope,
) -> Result<Vec<(String, Value)>, Error> {
    let mut rendered = Vec::new();
    for (name, value) in fields {
        let values = match evaluator.json(value, scope)? {
            Value::Array(values) => values,
            one => vec![one],
        };
        rendered.extend(values.iter().map(|value| (name.clone(), to_text(value).into())));
    }
    Ok(rendered)
}
