//! `email`: one message, which the server takes for all its recipients or for none.

use std::{env, fs, path::Path};

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, Mailbox, Mailboxes, MessageBuilder, MultiPart, SinglePart};
use porpoise_mail::{Route, Unsent};
use porpoise_proto::Email;
use serde_json::{Value, json};

use super::contract::{Executor, Mode, RunnerOptions};
use crate::runner::{Failure, Result, fail};
use crate::supervisor::expand_pattern;

pub(super) const EXECUTOR: Executor<Box<Email>> = Executor {
    name: "email",
    program: None,
    mode: Mode::Runner(RunnerOptions::SHARED, |task, _| Box::pin(run(task))),
};

/// Few servers take more.
const MAX_ATTACHED_BYTES: u64 = 25 << 20;

async fn run(task: &Email) -> Result<Value> {
    let url =
        task.url.parse().map_err(|_| Failure("the connection is not an smtp:// or smtps:// URL".into()))?;
    let route = Route::parse(&url, None).map_err(|why| Failure(why).during("the connection"))?;
    if !route.to.is_empty() {
        return fail("the connection names recipients: leave `to` to the task");
    }
    let from = if task.from.is_empty() { route.from.clone() } else { mailbox(&task.from)? };
    let id = hex::encode(rand::random::<[u8; 16]>());
    let message = compose(task, &from, &id, attachments(&task.attach)?)?;
    route.send(&message).await.map_err(|unsent| match unsent {
        Unsent::Reply(reply) => Failure(format!("the mail server answered {reply}")),
        Unsent::Other(why) => Failure(why).during("the mail server"),
    })?;
    println!(
        "sent to {}",
        Vec::from_iter(message.envelope().to().iter().map(ToString::to_string)).join(", ")
    );
    Ok(json!({"message_id": message.headers().get_raw("Message-ID")}))
}

fn compose(task: &Email, from: &Mailbox, id: &str, attachments: Vec<SinglePart>) -> Result<Message> {
    let subject = task.subject.trim();
    if subject.contains(['\r', '\n']) {
        return fail("the subject holds a line break");
    }
    let mut builder = porpoise_mail::message(from, subject, id);
    let lists = [
        (&task.to, MessageBuilder::to as fn(_, _) -> _),
        (&task.cc, MessageBuilder::cc),
        (&task.bcc, MessageBuilder::bcc),
    ];
    for (list, add) in lists {
        for text in list {
            builder = text
                .trim()
                .parse::<Mailboxes>()
                .map_err(|_| no_address(text))?
                .into_iter()
                .fold(builder, add);
        }
    }
    let mixed = match (task.text.clone(), task.html.clone()) {
        (Some(text), Some(html)) => {
            let both = MultiPart::alternative_plain_html(text, html);
            if attachments.is_empty() {
                return Ok(builder.multipart(both)?);
            }
            MultiPart::mixed().multipart(both)
        }
        (text, html) => {
            let one = html.map_or_else(|| SinglePart::plain(text.unwrap_or_default()), SinglePart::html);
            if attachments.is_empty() {
                return Ok(builder.singlepart(one)?);
            }
            MultiPart::mixed().singlepart(one)
        }
    };
    Ok(builder.multipart(attachments.into_iter().fold(mixed, MultiPart::singlepart))?)
}

fn mailbox(text: &str) -> Result<Mailbox> {
    text.trim().parse().map_err(|_| no_address(text))
}

fn no_address(text: &str) -> Failure {
    Failure(format!("{text:?} is not an e-mail address"))
}

fn attachments(patterns: &[String]) -> Result<Vec<SinglePart>> {
    let (root, mut paths, mut size) = (env::current_dir()?, Vec::new(), 0);
    for pattern in patterns {
        paths.extend(
            expand_pattern(&root, pattern)
                .map_err(|why| Failure(format!("the attachment {pattern:?} {why}")))?,
        );
    }
    let file_name =
        |path: &str| Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let names = Vec::from_iter(paths.iter().map(|path| file_name(path)));
    let mut attach = |path: &String| {
        size += fs::metadata(path)?.len();
        if size > MAX_ATTACHED_BYTES {
            return fail(format!("an e-mail's attachments are limited to {} MiB", MAX_ATTACHED_BYTES >> 20));
        }
        // The items of a group give files of one name.
        let is_shared = names.iter().filter(|&name| *name == file_name(path)).count() > 1;
        let name = if is_shared { path.replace('/', "-") } else { file_name(path) };
        let kind = ContentType::parse(mime_guess::from_path(path).first_or_octet_stream().as_ref())?;
        let content = Body::new_with_encoding(fs::read(path)?, ContentTransferEncoding::Base64);
        Ok(Attachment::new(name).body(content.expect("base64 holds any bytes"), kind))
    };
    paths
        .iter()
        .map(|path| attach(path).map_err(|failure| failure.during(&format!("cannot attach {path:?}"))))
        .collect()
}
