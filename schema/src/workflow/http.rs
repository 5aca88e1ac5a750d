//! The body of an `http` task.

use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::script::inner_path;
use crate::expr::{Error, Evaluator, Position, RESERVED, Scope, to_text};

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
    pub fn content_type(&self) -> Option<&'static str> {
        match self {
            Self::Json(_) => Some("application/json"),
            Self::Text(_) => None,
            Self::Form(_) => Some("application/x-www-form-urlencoded"),
        }
    }

    /// What is sent of one that has been rendered.
    pub fn into_text(self) -> String {
        match self {
            Self::Json(value) => value.to_string(),
            Self::Text(text) => text,
            Self::Form(fields) => {
                let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
                let field =
                    |(name, value): &(String, Value)| format!("{}={}", encode(name), encode(&to_text(value)));
                fields.iter().map(field).collect::<Vec<_>>().join("&")
            }
        }
    }
}

impl Http {
    pub(super) fn render(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<Self, Error> {
        let url = evaluator.text(self.url.trim(), Position::Url, scope)?;
        let query = render_fields(&self.query, evaluator, scope)?;
        let body = match &self.body {
            None => None,
            Some(Payload::Json(value)) => Some(Payload::Json(evaluator.json(value, scope)?)),
            Some(Payload::Text(text)) => Some(Payload::Text(evaluator.text(text, Position::Data, scope)?)),
            Some(Payload::Form(fields)) => Some(Payload::Form(render_fields(fields, evaluator, scope)?)),
        };
        let mut data = |text: &String| evaluator.text(text, Position::Data, scope);
        let headers = self.headers.iter().map(|(name, value)| Ok((name.clone(), data(value)?)));
        Ok(Self {
            headers: headers.collect::<Result<_, Error>>()?,
            method: data(&self.method)?.to_ascii_uppercase(),
            url,
            query,
            body,
            statuses: self.statuses.clone(),
            contains: self.contains.as_ref().map(&mut data).transpose()?,
            lacks: self.lacks.as_ref().map(&mut data).transpose()?,
            into: self.into.as_ref().map(|path| inner_path("into", &data(path)?)).transpose()?,
        })
    }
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
