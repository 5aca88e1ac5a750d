//! The alert itself as JSON, signed as Standard Webhooks says.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use porpoise_schema::api::Alert;
use serde_json::json;
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request, sign};
use super::text;

pub(super) fn key(secret: &str) -> Result<Vec<u8>, String> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty());
    key.ok_or_else(|| "a webhook's secret must be base64; `openssl rand -base64 32` makes one".into())
}

pub(super) fn request(
    url: Url,
    secret: Option<&str>,
    alert: &Alert,
    now: Timestamp,
) -> Result<Request, Failure> {
    let mut request = Request::new(url, &json!(alert));
    let (id, time) = (text::id(alert), now.as_second().to_string());
    if let Some(secret) = secret {
        let signature = sign(&key(secret).map_err(Failure::new)?, &format!("{id}.{time}.{}", request.body));
        request.headers.push(("webhook-signature", format!("v1,{signature}")));
    }
    request.headers.extend([("webhook-id", id), ("webhook-timestamp", time)]);
    Ok(request)
}

pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    answer.by_status(matches!(answer.status, 400 | 422))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    /// The signature is from Python's `hmac`, over the sample's JSON.
    #[test]
    fn the_id_the_time_and_the_body_are_signed() {
        let secret = Some("whsec_cG9ycG9pc2Utc2lnbnM=");
        let sent = request(samples::url(), secret, &samples::alert(), samples::now()).unwrap();
        assert_eq!(serde_json::from_str::<Alert>(&sent.body).unwrap(), samples::alert());
        assert_eq!(sent.headers[0].1, "v1,KsG7AxWjjDbFg5y1jJgWUeQZsDFbZveM8bu7DqDVWaY=", "{}", sent.body);
    }
}
