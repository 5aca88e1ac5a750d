//! What the answer to a request becomes: outputs, a file, or a part of the log.

use std::io::Write;

use porpoise_proto::{Http, MAX_OUTPUTS_BYTES};
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use serde_json::{Value, json};

use crate::runner::{Failure, Result, create, fail, too_large};

const MAX_FILE_BYTES: u64 = 64 << 30;
/// Deeper JSON is given as text only.
const MAX_JSON_DEPTH: usize = 64;
/// How much of an answer that fails the task goes to its log.
const SHOWN_BYTES: usize = 4 << 10;
/// The client takes `Content-Encoding` away once it has undone it, so one of these that remains was not undone.
const COMPRESSIONS: [&str; 5] = ["br", "compress", "deflate", "gzip", "zstd"];

/// Servers often call a gzip file an encoding, and whoever names the file so wants it as it is.
pub(super) fn keeps_gzip(task: &Http) -> bool {
    [".gz", ".tgz", ".gzip"].iter().any(|ending| task.into.to_ascii_lowercase().ends_with(ending))
}

pub(super) async fn accept(task: &Http, mut response: Response) -> Result<Value> {
    let (status, headers) = (response.status().as_u16(), without_credentials(response.headers()));
    if !task.into.is_empty() {
        let (mut file, mut size) = (create(&task.into)?, 0);
        if keeps_gzip(task) {
            response.headers_mut().remove(CONTENT_ENCODING);
        }
        while let Some(chunk) = next(&mut response).await? {
            size += chunk.len() as u64;
            if size > MAX_FILE_BYTES {
                return fail("the answer is over the limit of 64 GiB");
            }
            file.write_all(&chunk)?;
        }
        return Ok(json!({"status": status, "headers": headers, "size": size}));
    }
    let body = text(response).await?;
    let reason = match (&task.contains, &task.lacks) {
        (Some(text), _) if !body.contains(text) => format!("the answer does not contain {text:?}"),
        (_, Some(text)) if body.contains(text) => format!("the answer contains {text:?}"),
        _ => return Ok(json!({"status": status, "headers": headers, "json": parse(&body), "body": body})),
    };
    show(&body);
    fail(reason)
}

/// The next part of the body, decompressed.
async fn next(response: &mut Response) -> Result<Option<bytes::Bytes>> {
    let chunk = response.chunk().await.map_err(|error| {
        Failure::from(error.without_url()).during("the answer was cut off, or is not encoded as it says")
    })?;
    let encodings = response.headers().get_all(CONTENT_ENCODING).iter().filter_map(|it| it.to_str().ok());
    match encodings
        .into_iter()
        .find(|it| COMPRESSIONS.iter().any(|name| it.to_ascii_lowercase().contains(name)))
    {
        Some(encoding) if chunk.is_some() => fail(format!(
            "the answer's Content-Encoding is {encoding:?}, and only `gzip` or `deflate`, spelt so, can be read: \
             send the header `Accept-Encoding: gzip` or `identity`"
        )),
        _ => Ok(chunk),
    }
}

/// The client would read text of any length, so it is given the body once that is known to be within the limit.
pub(super) async fn text(mut response: Response) -> Result<String> {
    let mut whole = http::Response::new(Vec::new());
    while let Some(chunk) = next(&mut response).await? {
        whole.body_mut().extend(chunk);
        if whole.body().len() > MAX_OUTPUTS_BYTES {
            return Err(too_large());
        }
    }
    *whole.headers_mut() = response.headers().clone();
    Ok(Response::from(whole).text().await?)
}

/// It is cut between words, since half of a secret would not be masked.
pub(super) fn show(body: &str) {
    let start = &body[..body.floor_char_boundary(SHOWN_BYTES)];
    let whole_words = || start.rsplit_once([' ', '\n', '"']).unwrap_or_default().0;
    println!("{}", if start.len() == body.len() { body.trim_end() } else { whole_words() });
}

/// A credential is left out and not starred, so that a task which reads it fails and sends no stars on.
fn without_credentials(headers: &HeaderMap) -> Value {
    let names = headers.keys().map(|name| name.as_str()).filter(|name| !is_credential(name));
    let joined = |name: &str| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    names.map(|name| (name, joined(name))).collect()
}

/// `name` is in lower case.
fn is_credential(name: &str) -> bool {
    let holds = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let ends = |parts: &[&str]| parts.iter().any(|part| name.ends_with(part));
    let has_word = |words: &[&str]| name.split(['-', '_']).any(|word| words.contains(&word));
    let is_cursor = has_word(&["continuation", "page", "next", "sync", "idempotency", "partition", "cache"])
        && !has_word(&["access", "auth", "api"]);
    holds(&[
        "cookie",
        "authorization",
        "authentication",
        "credential",
        "password",
        "secret",
        "session",
        "jwt",
    ]) || (ends(&["token", "key", "auth"]) || has_word(&["token", "key", "auth"])) && !is_cursor
}

fn parse(body: &str) -> Option<Value> {
    let parsed = serde_json::from_str(body).ok().filter(|it| depth(it) <= MAX_JSON_DEPTH)?;
    quote_long_numbers(body).map_or(Some(parsed), |quoted| serde_json::from_str(&quoted).ok())
}

/// A whole number that 64 bits would round becomes text, as in a workflow file. `None` if there is none.
fn quote_long_numbers(json: &str) -> Option<String> {
    let (mut in_string, mut escaped) = (false, false);
    let is_boundary = |c: char| {
        let was_in_string = in_string;
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        !was_in_string && !in_string && "[]{},: \t\r\n".contains(c)
    };
    let mut quoted = String::new();
    for piece in json.split_inclusive(is_boundary) {
        let (token, boundary) =
            piece.split_at(piece.find(|c: char| c != '-' && !c.is_ascii_digit()).unwrap_or(piece.len()));
        let is_whole = !token.is_empty() && !boundary.starts_with(['.', 'e', 'E']);
        if is_whole && token.parse::<i64>().is_err() && token.parse::<u64>().is_err() {
            quoted.extend(["\"", token, "\"", boundary]);
        } else {
            quoted.push_str(piece);
        }
    }
    (quoted.len() > json.len()).then_some(quoted)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_keeps_every_digit() {
        let long = "123456789012345678901234567890";
        let body =
            format!(r#"{{"a\\":{long},"b":[-{long}, 18446744073709551615,-1,1e30,2.5],"c":"\" {long} "}}"#);
        let expected = json!({"a\\": long, "b": [format!("-{long}"), u64::MAX, -1, 1e30, 2.5], "c": format!("\" {long} ")});
        assert_eq!(parse(&body), Some(expected));
        assert_eq!(parse(long), Some(json!(long)));
        assert_eq!(parse(&format!("{{{long}: 1}}")), None);
    }

    #[test]
    fn credentials_are_told_from_other_headers_by_their_names() {
        for name in "set-cookie proxy-authorization authentication-info x-api-key x-auth-token x-csrf-token \
                     x-amz-security-token mcp-session-id x-auth x-access-token-v2 x-async-token \
                     x-page-access-token"
            .split(' ')
        {
            assert!(is_credential(name), "{name}");
        }
        for name in "location etag link retry-after www-authenticate x-next-page-token idempotency-key \
                     x-ratelimit-remaining-tokens x-author"
            .split(' ')
        {
            assert!(!is_credential(name), "{name}");
        }
    }
}
