//! Plain-text e-mail over SMTP.

use std::time::SystemTime;

use lettre::Message;
use lettre::message::{Mailbox, header::ContentType};
use porpoise_mail::Unsent;
use porpoise_schema::api::Alert;
use url::Url;

use super::failure::Failure;
use super::text::{self, Text};

const MAX_BODY_BYTES: usize = 64_000;

/// What an e-mail channel's address says.
pub(super) struct Route(porpoise_mail::Route);

impl Route {
    pub fn parse(url: &Url, secret: Option<&str>) -> Result<Self, String> {
        let route = porpoise_mail::Route::parse(url, secret)?;
        if route.to.is_empty() {
            return Err("an e-mail address needs recipients, as in ?to=ops@example.com".into());
        }
        Ok(Self(route))
    }

    pub fn recipients(&self) -> String {
        self.0.to.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    fn message(&self, alert: &Alert) -> Result<Message, Failure> {
        let words = Text::new(alert, str::to_owned, MAX_BODY_BYTES);
        let builder = porpoise_mail::message(&self.0.from, &words.title, &text::id(alert).to_string())
            .date(SystemTime::try_from(alert.at).unwrap_or(SystemTime::UNIX_EPOCH))
            .header(ContentType::TEXT_PLAIN);
        let builder =
            self.0.to.iter().fold(builder, |builder, to| builder.to(Mailbox::new(None, to.clone())));
        builder
            .body(words.plain())
            .map_err(|error| Failure::new(format!("cannot write the message: {error}")))
    }
}

pub(super) async fn send(url: &Url, secret: Option<&str>, alert: &Alert) -> Result<(), Failure> {
    let route = Route::parse(url, secret).map_err(Failure::new)?;
    route.0.send(&route.message(alert)?).await.map_err(|unsent| match unsent {
        Unsent::Reply(reply) => {
            Failure { is_refusal: is_refusal(&reply), ..Failure::new(format!("it answered {reply}")) }
        }
        Unsent::Other(why) => Failure::new(why),
    })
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
