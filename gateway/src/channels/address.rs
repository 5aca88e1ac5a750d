//! Where a channel's alerts go.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;
use porpoise_schema::{ChannelKind, api::NewChannel};
use url::Url;

use super::{email::Route, webhook};

const MAX_URL_BYTES: usize = 2_048;
const MAX_SECRET_BYTES: usize = 1_024;
/// A shorter piece of a path or a query is a word such as `send`, which an error may well use too.
const MIN_TOKEN_BYTES: usize = 8;

/// Each stands for its subdomains too.
const HOSTS: [(&str, ChannelKind); 11] = [
    ("hooks.slack.com", ChannelKind::Slack),
    ("hooks.slack-gov.com", ChannelKind::Slack),
    ("api.powerplatform.com", ChannelKind::Teams),
    ("logic.azure.com", ChannelKind::Teams),
    ("webhook.office.com", ChannelKind::Teams),
    ("oapi.dingtalk.com", ChannelKind::Dingtalk),
    ("open.feishu.cn", ChannelKind::Feishu),
    ("open.larksuite.com", ChannelKind::Feishu),
    ("qyapi.weixin.qq.com", ChannelKind::Wecom),
    ("events.pagerduty.com", ChannelKind::Pagerduty),
    ("events.eu.pagerduty.com", ChannelKind::Pagerduty),
];

/// It has no `Debug`, since the URL is as secret as `secret`.
#[derive(Clone)]
pub(crate) struct Address {
    pub kind: ChannelKind,
    pub url: String,
    pub secret: Option<String>,
}

impl Address {
    /// Without a kind, the URL decides. An error repeats no part of the request.
    pub fn check(request: NewChannel) -> Result<Self, String> {
        if request.url.len() > MAX_URL_BYTES {
            return Err(format!("the address is over the limit of {MAX_URL_BYTES} bytes"));
        }
        let secret = request.secret.as_deref().map(|secret| secret.trim_end_matches(['\r', '\n']));
        if secret.is_some_and(|secret| !(1..=MAX_SECRET_BYTES).contains(&secret.len())) {
            return Err(format!("a secret must have 1 to {MAX_SECRET_BYTES} bytes"));
        }
        let url = Url::parse(&request.url).map_err(|error| format!("the address is not a URL: {error}"))?;
        let kind = request.kind.unwrap_or_else(|| infer(&url));
        match (kind, secret) {
            (ChannelKind::Email, _) => Route::parse(&url, secret).map(drop),
            _ if !matches!(url.scheme(), "http" | "https") => {
                Err("the address must start with https:// or http://, or for e-mail smtp:// or smtps://"
                    .into())
            }
            (ChannelKind::Slack | ChannelKind::Teams | ChannelKind::Wecom, Some(_)) => {
                Err(format!("a {kind} channel takes no secret; its address holds the key"))
            }
            (ChannelKind::Pagerduty, None) => {
                Err("a pagerduty channel needs the routing key as its secret".into())
            }
            (ChannelKind::Webhook, Some(secret)) => webhook::key(secret).map(drop),
            _ => Ok(()),
        }?;
        Ok(Self { kind, url: url.into(), secret: secret.map(String::from) })
    }

    /// What is safe to show: the host, its port if the address has one, and an e-mail's recipients.
    pub fn host(&self) -> String {
        let Ok(url) = Url::parse(&self.url) else { return String::new() };
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let host = format!("{}{port}", url.host_str().unwrap_or_default());
        match Route::parse(&url, self.secret.as_deref()) {
            Ok(route) => format!("{host} to {}", route.recipients()),
            Err(_) => host,
        }
    }

    /// What no error may show, longest first.
    pub(super) fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<String> = self.secret.iter().cloned().collect();
        if let Ok(url) = Url::parse(&self.url) {
            let mut parts: Vec<&str> = url.password().into_iter().collect();
            if self.kind != ChannelKind::Email {
                let wholes = [url.path(), url.query().unwrap_or_default()];
                let pieces = wholes.into_iter().flat_map(|whole| whole.split(['/', '&', '=']));
                parts.extend(pieces.filter(|piece| piece.len() >= MIN_TOKEN_BYTES));
                parts.extend(wholes.into_iter().filter(|whole| whole.len() > 1));
            }
            for part in parts {
                secrets.push(part.into());
                secrets.push(percent_decode_str(part).decode_utf8_lossy().into_owned());
            }
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets
    }
}

fn infer(url: &Url) -> ChannelKind {
    if matches!(url.scheme(), "smtp" | "smtps") {
        return ChannelKind::Email;
    }
    let host = format!(".{}", url.host_str().unwrap_or_default());
    let known = HOSTS.iter().find(|(domain, _)| host.ends_with(&format!(".{domain}")));
    known.map_or(ChannelKind::Webhook, |(_, kind)| *kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::failure::Failure;

    fn check(url: &str, kind: Option<ChannelKind>, secret: Option<&str>) -> Result<Address, String> {
        Address::check(NewChannel { url: url.into(), kind, secret: secret.map(String::from) })
    }

    #[test]
    fn the_kind_follows_from_the_address_unless_it_is_given() {
        for (url, given, kind, host) in [
            ("https://hooks.slack.com/services/x", None, ChannelKind::Slack, "hooks.slack.com"),
            ("https://a.webhook.office.com/x", None, ChannelKind::Teams, "a.webhook.office.com"),
            ("https://u:p@hooks.slack.com.example/x", None, ChannelKind::Webhook, "hooks.slack.com.example"),
            ("http://[::1]:81/?key=x", Some(ChannelKind::Wecom), ChannelKind::Wecom, "[::1]:81"),
            (
                "smtp://u:p@mail:25?to=a+x@b,c@d&to=e@f",
                None,
                ChannelKind::Email,
                "mail:25 to a+x@b, c@d, e@f",
            ),
        ] {
            let address = check(url, given, None).unwrap();
            assert_eq!((address.kind, address.host().as_str()), (kind, host));
        }
    }

    #[test]
    fn a_wrong_address_is_refused_without_being_repeated() {
        for (url, kind, secret) in [
            ("hidden", None, None),
            ("ftp://example.com/hidden", None, None),
            ("https://example.com/hidden", Some(ChannelKind::Email), None),
            ("https://example.com/hidden", Some(ChannelKind::Pagerduty), None),
            ("https://example.com", Some(ChannelKind::Slack), Some("hidden")),
            ("https://example.com", None, Some("hidden!")),
            ("smtp://u:hidden@mail", None, None),
            ("smtp://u:1/hidden@mail?to=a@b", None, None),
            ("smtp://mail?to=a@b&hidden=1", None, None),
            ("smtp://mail?to=a@b", None, Some("hidden")),
            ("smtp://mail?to=a@b%0D%0ABcc:hidden@d", None, None),
        ] {
            assert!(check(url, kind, secret).is_err_and(|error| !error.contains("hidden")), "{url}");
        }
    }

    #[test]
    fn an_answer_that_quotes_the_request_shows_no_secret() {
        let url = "https://example.com/send?token=0123%2B4567";
        let address = check(url, Some(ChannelKind::Dingtalk), Some("SEC1")).unwrap();
        let failure = Failure::new("cannot send\r\n/send: 0123+4567, SEC1\u{7}").without(&address.secrets());
        assert_eq!(failure.reason, "cannot send ***: ***, ***");
    }
}
