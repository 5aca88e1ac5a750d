//! Reads a verified delivery.

use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use porpoise_schema::{expr::Event, footprint, units::format_size, workflow::Sender};
use serde_json::{Map, Value, json};

use super::{header, limits::MAX_PARSED_BYTES};

/// They may hold the secret, which an expression could copy into a param.
const HIDDEN: [&str; 4] = ["authorization", "proxy-authorization", "cookie", "x-gitlab-token"];
const FORM: &str = "application/x-www-form-urlencoded";
const MAX_FIELDS: usize = 100_000;

pub(crate) struct Message {
    pub event: Event,
    /// The same when the sender repeats the delivery.
    pub id: Option<String>,
    /// The answer, if the sender is only checking the address.
    pub handshake: Option<Value>,
}

/// Slack sends its commands and interactions as forms, and its events as JSON.
pub(crate) fn is_slack_form(sender: Sender, sent: &HeaderMap, bytes: &[u8]) -> bool {
    sender == Sender::Slack && media_type(sent) == FORM && !is_structure(bytes)
}

/// Whether such a form only asks for an answer, to check the certificate. It need not be signed.
pub(crate) fn is_ssl_check(form: &[u8]) -> bool {
    url::form_urlencoded::parse(form).any(|(name, value)| name == "ssl_check" && value == "1")
}

fn media_type(sent: &HeaderMap) -> String {
    let media = header(sent, "content-type").and_then(|media| media.split(';').next());
    media.unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn read(sender: Sender, sent: &HeaderMap, bytes: &[u8]) -> Result<Message, String> {
    let media = media_type(sent);
    let mut headers = Map::new();
    for name in sent.keys().filter(|name| !HIDDEN.contains(&name.as_str())) {
        let values = sent.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let mut text = Vec::from_iter(values).join(", ");
        if name.as_str().starts_with("ce-") {
            text = percent_decode_str(&text).decode_utf8_lossy().into();
        }
        headers.insert(name.to_string(), text.into());
    }
    let body = match media.as_str() {
        "application/cloudevents-batch+json" => {
            return Err("a batch of CloudEvents is not taken: send them one at a time".into());
        }
        "application/cloudevents+json" => unwrap_cloud_event(body(&media, bytes)?, &mut headers)?,
        _ => body(&media, bytes)?,
    };
    let named = |name: &str| headers.get(name).and_then(text);
    let found = |pointer: &str| body.pointer(pointer).and_then(text);
    let (kind, id) = match sender {
        Sender::Github => (named("x-github-event"), named("x-github-delivery")),
        Sender::Gitlab => (named("x-gitlab-event"), named("webhook-id").or(named("idempotency-key"))),
        Sender::Stripe => (found("/type"), found("/id")),
        Sender::Slack => (
            found("/event/type").or(found("/type")).or(found("/command")),
            found("/event_id").or(found("/trigger_id")),
        ),
        Sender::Standard => (named("ce-type").or(found("/type")), named("webhook-id")),
        Sender::Token => {
            let cloud_id = named("ce-source").zip(named("ce-id")).map(|pair| json!(pair).to_string());
            (named("ce-type").or(found("/type")), cloud_id.or(named("idempotency-key")))
        }
    };
    let handshake = match (sender, kind.as_deref()) {
        (Sender::Github, Some("ping")) => Some(json!({"outcome": "handshake"})),
        (Sender::Slack, Some("url_verification")) => Some(json!({"challenge": body["challenge"]})),
        _ => None,
    };
    Ok(Message { event: Event { r#type: kind.unwrap_or_default(), headers, body }, id, handshake })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn is_structure(bytes: &[u8]) -> bool {
    matches!(without_bom(bytes).trim_ascii_start(), [b'[' | b'{', ..])
}

/// The outer error is for JSON that is too large to try.
fn parse(bytes: &[u8]) -> Result<serde_json::Result<Value>, String> {
    if is_structure(bytes) && footprint::of_json(bytes) > MAX_PARSED_BYTES {
        let limit = format_size(MAX_PARSED_BYTES as u64);
        return Err(format!("its body has so many values that it would take over {limit} of memory"));
    }
    Ok(serde_json::from_slice(without_bom(bytes)))
}

/// JSON under any type, since `curl -d` calls it a form; else a form's fields; else text.
fn body(media: &str, bytes: &[u8]) -> Result<Value, String> {
    match parse(bytes)? {
        Ok(json) => Ok(json),
        Err(_) if bytes.is_empty() => Ok(Value::Null),
        Err(error) if media.ends_with("json") => Err(format!("its body is not JSON: {error}")),
        Err(_) if media == FORM => {
            if bytes.split(|&byte| byte == b'&').nth(MAX_FIELDS).is_some() {
                return Err(format!("its form is over the limit of {MAX_FIELDS} fields"));
            }
            let fields: Map<_, _> =
                url::form_urlencoded::parse(bytes).map(|(name, value)| (name.into(), value.into())).collect();
            let payload =
                fields.get("payload").and_then(Value::as_str).map(|payload| parse(payload.as_bytes()));
            Ok(payload.transpose()?.and_then(Result::ok).unwrap_or(fields.into()))
        }
        Err(_) => Ok(String::from_utf8_lossy(bytes).into()),
    }
}

/// Makes an event in structured mode look as it would in binary mode, and gives its data.
fn unwrap_cloud_event(envelope: Value, headers: &mut Map<String, Value>) -> Result<Value, String> {
    let is_whole = ["id", "source", "type"].iter().all(|name| text(&envelope[name]).is_some());
    let (true, Value::Object(mut fields)) = (is_whole, envelope) else {
        return Err("a CloudEvent needs an `id`, a `source` and a `type`".into());
    };
    let data = match (fields.remove("data"), fields.remove("data_base64")) {
        (_, Some(Value::String(encoded))) => body(
            "",
            &BASE64_STANDARD.decode(encoded).map_err(|error| format!("its `data_base64`: {error}"))?,
        )?,
        (data, _) => data.unwrap_or_default(),
    };
    headers.extend(fields.into_iter().map(|(name, value)| (format!("ce-{name}"), value)));
    Ok(data)
}
