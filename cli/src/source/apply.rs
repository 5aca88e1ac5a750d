//! Stores a workflow and its files in a gateway.

use std::{collections::BTreeMap, fmt};

use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::{Digest, api};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Method, StatusCode};
use serde::Serialize;

use super::read::Source;
use super::uploads::Upload;
use crate::client::{Client, file_body};
use crate::error::{Context, Error, Result};
use crate::terminal::text;

const PARALLEL_UPLOADS: usize = 4;

#[derive(Serialize)]
pub struct Applied {
    #[serde(flatten)]
    pub workflow: api::Workflow,
    pub changed: bool,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api::Workflow { project, name, version, .. } = &self.workflow;
        let verb = if self.changed { "stored as" } else { "unchanged at" };
        write!(f, "{}: {verb} version {version}", text::clean(&project.qualify(name)))
    }
}

/// Uploads the files that the gateway lacks, then their manifest, then the workflow.
pub async fn apply(client: &Client, source: &Source) -> Result<Applied> {
    let mut request = client.transfer(Method::PUT, &["workflows", &source.workflow.name]);
    if !source.workflow.files.is_empty() {
        upload_all(client, [source]).await?;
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

/// Uploads the files of these workflows that the gateway lacks, each once.
pub async fn upload_all(client: &Client, sources: impl IntoIterator<Item = &Source>) -> Result<()> {
    let uploads = sources.into_iter().flat_map(|source| &source.uploads);
    let different = BTreeMap::from_iter(uploads.map(|upload| (&upload.file.sha256, upload)));
    let uploads = stream::iter(different.into_values()).map(|file| upload(client, file));
    uploads.buffer_unordered(PARALLEL_UPLOADS).try_collect().await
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
    let request = client.transfer(Method::PUT, &blob).header(CONTENT_LENGTH, file.size);
    client.send(request.body(file_body(source))).await.map(drop)
}
