//! How Porpoise reaches a mail server. A [`Route`] is read from a URL, and sends one message on a connection of its own.

use std::{error::Error, time::Duration};

use lettre::Message;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MessageBuilder};
use lettre::transport::smtp;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use url::Url;

const DEFAULT_FROM: &str = "porpoise@localhost";
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a message was not sent.
pub enum Unsent {
    /// The server's code, and its words.
    Reply(String),
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tls {
    Off,
    IfOffered,
    Required,
    Implicit,
}

/// What an `smtp://` or `smtps://` address says.
pub struct Route {
    host: String,
    port: u16,
    tls: Tls,
    credentials: Option<Credentials>,
    pub from: Mailbox,
    pub to: Vec<lettre::Address>,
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
        let from: Mailbox = from
            .replace(char::is_control, " ")
            .trim()
            .parse()
            .map_err(|_| "`from` must be an e-mail address")?;
        Ok(Self { host: host.into(), port: url.port().unwrap_or(port), tls, credentials, from, to })
    }

    pub async fn send(&self, message: &Message) -> Result<(), Unsent> {
        let (server, hello) = ((self.host.as_str(), self.port), ClientId::default());
        let tls = || TlsParameters::new(self.host.clone());
        let implicit = if self.tls == Tls::Implicit { Some(tls()?) } else { None };
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(server, None, &hello, implicit, None).await?;
        match (self.tls, connection.can_starttls()) {
            (Tls::Required | Tls::IfOffered, true) => connection.starttls(tls()?, &hello).await?,
            (Tls::Required, false) => {
                return Err(Unsent::Other(
                    "it offers no STARTTLS; add tls=off to send the password in the clear".into(),
                ));
            }
            _ => {}
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials).await?;
        }
        connection.send(message.envelope(), &message.formatted()).await?;
        // The server has the message, however the goodbye ends.
        let _ = tokio::time::timeout(QUIT_TIMEOUT, connection.quit()).await;
        Ok(())
    }
}

impl From<smtp::Error> for Unsent {
    fn from(error: smtp::Error) -> Self {
        match error.status() {
            Some(code) => {
                Self::Reply(format!("{code} {}", error.source().map(ToString::to_string).unwrap_or_default()))
            }
            None => Self::Other(format!(
                "cannot send to it: {}",
                porpoise_tls::root_cause(&error, "SSL_CERT_FILE")
            )),
        }
    }
}

/// The start of a message that no out-of-office reply answers. `id` is the part of its Message-ID before the `@`.
pub fn message(from: &Mailbox, subject: &str, id: &str) -> MessageBuilder {
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    Message::builder()
        .from(from.clone())
        // A mail reader would decode what follows `=?`, line breaks included.
        .subject(subject.replace("=?", "=\u{200b}?"))
        .message_id(Some(format!("<{id}@{}>", from.email.domain())))
        .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_needs_tls_unless_the_address_says_otherwise() {
        for (url, tls, port, from) in [
            ("smtp://127.0.0.1:1025?to=a@b", Tls::IfOffered, 1025, DEFAULT_FROM),
            ("smtp://u%40example.com:p@mail?to=a@b", Tls::Required, 587, "u@example.com"),
            ("smtp://u:p@mail?to=a@b&tls=off&from=Jobs%20<c+d@e>", Tls::Off, 587, "c+d@e"),
            ("smtps://u:p@mail?to=a@b", Tls::Implicit, 465, DEFAULT_FROM),
        ] {
            let route = Route::parse(&url.parse().unwrap(), None).unwrap();
            assert_eq!((route.tls, route.port, route.from.email.to_string().as_str()), (tls, port, from));
        }
    }
}
