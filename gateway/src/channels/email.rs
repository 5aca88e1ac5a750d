//! Plain-text e-mail over SMTP.

use std::error::Error;
use std::time::{Duration, SystemTime};

use lettre::Message;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use porpoise_schema::api::Alert;
use url::Url;

use super::failure::Failure;
use super::text::{self, Text};

const MAX_BODY_BYTES: usize = 64_000;
const DEFAULT_FROM: &str = "porpoise@localhost";
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tls {
    Off,
    IfOffered,
    Required,
    Implicit,
}

/// What an e-mail channel's address says.
pub(super) struct Route {
    host: String,
    port: u16,
    tls: Tls,
    credentials: Option<Credentials>,
    from: Mailbox,
    to: Vec<lettre::Address>,
}

impl Route {
    /// An error quotes nothing, since a password with a stray `?` ends up in the query.
    pub fn parse(url: &Url, secret: Option<&str>) -> Result<Self, String> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if !matches!(url.scheme(), "smtp" | "smtps") || host.is_empty() {
            return Err("an e-mail address must start with smtp://HOST or smtps://HOST".into());
        }
        if url.path().len() > 1 || url.fragment().is_some() {
            return Err("an e-mail address has no path; percent-encode any /, ? or # in its password".into());
        }
        // Not as a form is decoded, where a plus is a space.
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = decode(url.username());
        let credentials = match (user.is_empty(), url.password().map(decode), secret.map(String::from)) {
            (true, None, None) => None,
            (true, ..) => return Err("a password needs a user, as in smtp://USER@HOST".into()),
            (_, None, None) => {
                return Err("the user needs a password, in the address or as the secret".into());
            }
            (_, Some(_), Some(_)) => return Err("the password is both in the address and the secret".into()),
            (_, Some(password), None) | (_, None, Some(password)) => {
                Some(Credentials::new(user.clone(), password))
            }
        };
        let (mut tls, port) = match (url.scheme(), credentials.is_some()) {
            ("smtps", _) => (Tls::Implicit, 465),
            (_, true) => (Tls::Required, 587),
            (_, false) => (Tls::IfOffered, 25),
        };
        let mut from = if user.parse::<lettre::Address>().is_ok() { user } else { DEFAULT_FROM.into() };
        let mut to: Vec<lettre::Address> = Vec::new();
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("from", value)) => from = decode(value),
                Some(("to", list)) => {
                    for one in decode(list).split(',') {
                        to.push(one.trim().parse().map_err(|_| "`to` must list e-mail addresses")?);
                    }
                }
                Some(("tls", "off")) if tls != Tls::Implicit => tls = Tls::Off,
                _ => {
                    return Err(
                        "an e-mail address takes only `to`, `from` and, with smtp://, `tls=off`".into()
                    );
                }
            }
        }
        if to.is_empty() {
            return Err("an e-mail address needs recipients, as in ?to=ops@example.com".into());
        }
        let from: Mailbox = text::line(&from).parse().map_err(|_| "`from` must be an e-mail address")?;
        Ok(Self { host: host.into(), port: url.port().unwrap_or(port), tls, credentials, from, to })
    }

    pub fn recipients(&self) -> String {
        self.to.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    fn message(&self, alert: &Alert) -> Result<Message, Failure> {
        let words = Text::new(alert, str::to_owned, MAX_BODY_BYTES);
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let builder = Message::builder()
            .from(self.from.clone())
            // A mail reader would decode what follows `=?`, line breaks included.
            .subject(words.title.replace("=?", "=\u{200b}?"))
            .date(SystemTime::try_from(alert.at).unwrap_or(SystemTime::UNIX_EPOCH))
            .message_id(Some(format!("<{}@{}>", text::id(alert), self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN);
        let builder = self.to.iter().fold(builder, |builder, to| builder.to(Mailbox::new(None, to.clone())));
        builder
            .body(words.plain())
            .map_err(|error| Failure::new(format!("cannot write the message: {error}")))
    }
}

pub(super) async fn send(url: &Url, secret: Option<&str>, alert: &Alert) -> Result<(), Failure> {
    let route = Route::parse(url, secret).map_err(Failure::new)?;
    let message = route.message(alert)?;
    let (server, hello) = ((route.host.as_str(), route.port), ClientId::default());
    let tls = || TlsParameters::new(route.host.clone()).map_err(judge);
    let implicit = if route.tls == Tls::Implicit { Some(tls()?) } else { None };
    let mut connection =
        AsyncSmtpConnection::connect_tokio1(server, None, &hello, implicit, None).await.map_err(judge)?;
    match (route.tls, connection.can_starttls()) {
        (Tls::Required | Tls::IfOffered, true) => connection.starttls(tls()?, &hello).await.map_err(judge)?,
        (Tls::Required, false) => {
            return Err(Failure::new("it offers no STARTTLS; add tls=off to send the password in the clear"));
        }
        _ => {}
    }
    if let Some(credentials) = &route.credentials {
        connection.auth(DEFAULT_MECHANISMS, credentials).await.map_err(judge)?;
    }
    connection.send(message.envelope(), &message.formatted()).await.map_err(judge)?;
    // The server has the message, however the goodbye ends.
    let _ = tokio::time::timeout(QUIT_TIMEOUT, connection.quit()).await;
    Ok(())
}

fn judge(error: smtp::Error) -> Failure {
    let Some(code) = error.status() else {
        return Failure::new(format!(
            "cannot send to it: {}",
            porpoise_tls::root_cause(&error, "SSL_CERT_FILE")
        ));
    };
    let reply = format!("{code} {}", error.source().map(ToString::to_string).unwrap_or_default());
    Failure { is_refusal: is_refusal(&reply), ..Failure::new(format!("it answered {reply}")) }
}

/// Whether a reply blames the message's size or content. The other permanent ones are about the account, the
/// sender or a recipient, as is 5.2.2, a full mailbox.
fn is_refusal(reply: &str) -> bool {
    let (code, detail) = reply.split_once(' ').unwrap_or((reply, ""));
    let is_about_message = ["5.2.3 ", "5.3.4 ", "5.6."].iter().any(|start| detail.starts_with(start));
    code.starts_with('5') && is_about_message || code == "552" && !detail.starts_with("5.2.2 ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    fn route(url: &str) -> Route {
        Route::parse(&url.parse().unwrap(), None).unwrap()
    }

    #[test]
    fn a_password_needs_tls_unless_the_address_says_otherwise() {
        for (url, tls, port, from) in [
            ("smtp://127.0.0.1:1025?to=a@b", Tls::IfOffered, 1025, DEFAULT_FROM),
            ("smtp://u%40example.com:p@mail?to=a@b", Tls::Required, 587, "u@example.com"),
            ("smtp://u:p@mail?to=a@b&tls=off&from=Jobs%20<c+d@e>", Tls::Off, 587, "c+d@e"),
            ("smtps://u:p@mail?to=a@b", Tls::Implicit, 465, DEFAULT_FROM),
        ] {
            let route = route(url);
            assert_eq!((route.tls, route.port, route.from.email.to_string().as_str()), (tls, port, from));
        }
    }

    #[test]
    fn a_title_adds_no_header() {
        let alert = Alert { title: "x\r\nBcc: c@d =?utf-8?q?=0A?= 数".into(), ..samples::alert() };
        let message = route("smtp://mail?to=a@b").message(&alert).unwrap();
        assert_eq!(message.envelope().to().len(), 1);
        let sent = String::from_utf8(message.formatted()).unwrap();
        let (headers, _) = sent.split_once("\r\n\r\n").unwrap();
        assert!(sent.is_ascii() && !headers.contains("\nBcc") && !headers.contains("?q?=0A"), "{headers}");
        assert!(headers.contains("Message-ID: <a-1@localhost>"), "{headers}");
    }

    #[test]
    fn only_a_permanent_reply_about_the_message_is_a_refusal() {
        assert_eq!(["552 too big", "554 5.6.0 bad content"].map(is_refusal), [true; 2]);
        assert_eq!(["452 4.3.4 later", "535 5.7.8 no", "552 5.2.2 full"].map(is_refusal), [false; 3]);
    }
}
