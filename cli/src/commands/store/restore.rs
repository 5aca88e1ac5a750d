//! `porpoise restore`.

use std::io;
use std::path::PathBuf;

use futures::stream;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use porpoise_schema::api::Restored;
use reqwest::{Body, Method};
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::Connection;
use crate::terminal::{output, text};

const PIECE_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `porpoise backup` wrote
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let name = args.file.display().to_string();
    let file = File::open(&args.file).await.input(format_args!("cannot read {name}"))?;
    if args.file.is_dir() {
        return Err(Error::Input(format!("cannot read {name}: it is a folder")));
    }
    let client = Client::connect(&args.connection)?;
    // A refusal in the middle of a large upload can look like a broken connection, so the token is tried first.
    client.page::<serde_json::Value>(&["tokens"], &[], 1, None).await?;

    let pieces = stream::try_unfold(file, |mut file| async {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let length = file.read_buf(&mut piece).await?;
        Ok::<_, io::Error>((length > 0).then(|| (Frame::data(Bytes::from(piece)), file)))
    });
    let request = client.transfer(Method::POST, &["restore"]).body(Body::wrap(StreamBody::new(pieces)));
    let restored: Restored = client.json(request).await?;
    if json {
        return output::json(&restored);
    }
    output::line(format_args!("{}: restored", text::clean(&name)))
}
