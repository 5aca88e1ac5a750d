//! `porpoise restore`.

use std::io::{self, Read};
use std::path::PathBuf;

use porpoise_schema::api::Restored;
use reqwest::{Body, Method};
use tokio::sync::{mpsc, oneshot};

use crate::backup_file::{self, DecryptionFlags};
use crate::client::Client;
use crate::error::Result;
use crate::flags::Connection;
use crate::terminal::{output, text};

const PIECE_BYTES: u64 = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `porpoise backup` wrote: plain, compressed or encrypted
    file: PathBuf,
    #[command(flatten)]
    keys: DecryptionFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let name = args.file.display().to_string();
    let plain = backup_file::open(&args.file, &args.keys)?;
    let client = Client::connect(&args.connection)?;
    // A refusal in the middle of a large upload can look like a broken connection, so the token is tried first.
    client.page::<serde_json::Value>(&["tokens"], &[], 1, None).await?;

    let (body, mut failure) = stream(plain);
    let answer = client.json::<Restored>(client.transfer(Method::POST, &["restore"]).body(body)).await;
    if let Ok(error) = failure.try_recv() {
        return Err(backup_file::unreadable(&name, &error));
    }
    output::either(json, &answer?, format_args!("{}: restored", text::clean(&name)))
}

/// If `plain` fails, the error is sent first and the body then breaks off, so that the gateway restores nothing.
fn stream(mut plain: impl Read + Send + 'static) -> (Body, oneshot::Receiver<io::Error>) {
    let ((pieces, mut received), (failed, failure)) = (mpsc::channel(2), oneshot::channel());
    std::thread::spawn(move || {
        let error = loop {
            let mut piece = Vec::new();
            match plain.by_ref().take(PIECE_BYTES).read_to_end(&mut piece) {
                Ok(0) => return,
                Ok(_) => {}
                Err(error) => break error,
            }
            if pieces.blocking_send(Ok(piece)).is_err() {
                return;
            }
        };
        let kind = error.kind();
        // Nobody listens if the request has ended for another reason.
        let _ = failed.send(error);
        let _ = pieces.blocking_send(Err(io::Error::from(kind)));
    });
    (Body::wrap_stream(futures::stream::poll_fn(move |context| received.poll_recv(context))), failure)
}
