//! `porpoise apply`.

use std::collections::HashSet;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::{Digest, api};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, StatusCode};
use serde::Serialize;
use tokio_util::io::ReaderStream;

use crate::args::Connection;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::files::{Upload, private};
use crate::source::Source;
use crate::{output, text};

const PARALLEL_UPLOADS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files. Nothing is stored unless all are valid
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
pub struct Applied {
    #[serde(flatten)]
    pub workflow: api::Workflow,
    changed: bool,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let sources = Source::read_all(&args.files)?;
    let mut names = HashSet::new();
    if let Some(twice) = sources.iter().find(|source| !names.insert(&source.workflow.name)) {
        return Err(Error::Input(format!("two of the files define the workflow `{}`", twice.workflow.name)));
    }
    let client = Client::connect(&args.connection)?;
    let (mut all, mut stored) = (Vec::new(), Vec::new());
    for source in sources {
        let applied = apply(&client, &source).await?;
        if !json {
            let api::Workflow { name, version, .. } = &applied.workflow;
            let verb = if applied.changed { "stored as" } else { "unchanged at" };
            output::line(format_args!("{}: {verb} version {version}", text::clean(name)))?;
        }
        all.push(applied);
        stored.push(source);
    }
    let last = all.len() - 1;
    for (at, (applied, source)) in all.iter_mut().zip(&stored).enumerate() {
        // A later file may have brought what this one lacked.
        if at < last && !applied.workflow.warnings.is_empty() {
            applied.workflow.warnings = apply(&client, source).await?.workflow.warnings;
        }
        applied.workflow.warnings.extend(private::warnings(source));
        warn(&applied.workflow.name, &applied.workflow.warnings);
    }
    if json { output::json(&all) } else { Ok(()) }
}

pub fn warn(workflow: &str, warnings: &[String]) {
    warnings.iter().for_each(|warning| output::note(text::clean(&format!("warning: {workflow}: {warning}"))));
}

/// Uploads the files that the gateway lacks, then their manifest, then the workflow.
pub async fn apply(client: &Client, source: &Source) -> Result<Applied> {
    let mut request = client.transfer(Method::PUT, &["workflows", &source.workflow.name]);
    if !source.workflow.files.is_empty() {
        let uploads = stream::iter(&source.uploads).map(|file| upload(client, file));
        uploads.buffer_unordered(PARALLEL_UPLOADS).try_collect::<()>().await?;
        let files: Vec<_> = source.uploads.iter().map(|upload| &upload.file).collect();
        let manifest = serde_json::to_vec(&files).expect("a manifest is JSON");
        let digest = Digest::of(&manifest).to_string();
        client.send(client.transfer(Method::PUT, &["blobs", &digest]).body(manifest)).await?;
        request = request.query(&[("files", digest)]);
    }
    let response = client.send(request.body(source.bytes.clone())).await?;
    let changed = response.status() == StatusCode::CREATED;
    Ok(Applied { workflow: client.read(response).await?, changed })
}

async fn upload(client: &Client, Upload { file, from }: &Upload) -> Result<()> {
    let blob = ["blobs", &file.sha256];
    match client.send(client.request(Method::HEAD, &blob)).await {
        Ok(_) => return Ok(()),
        // An answer to HEAD has no body. Whatever the refusal, the upload gets it again with its reason.
        Err(Error::Refused(_)) => {}
        Err(error) => return Err(error),
    }
    let source = tokio::fs::File::open(from).await.input(format_args!("cannot read {}", from.display()))?;
    let body = Body::wrap_stream(ReaderStream::with_capacity(source, 256 << 10));
    client
        .send(client.transfer(Method::PUT, &blob).header(CONTENT_LENGTH, file.size).body(body))
        .await
        .map(drop)
}
