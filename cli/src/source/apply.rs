//! Stores a workflow and its files in a gateway.

use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::{Digest, api};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Method, StatusCode};
use serde::Serialize;

use super::read::Source;
use super::uploads::Upload;
use crate::client::{Client, file_body};
use crate::error::{Context, Error, Result};

const PARALLEL_UPLOADS: usize = 4;

#[derive(Serialize)]
pub struct Applied {
    #[serde(flatten)]
    pub workflow: api::Workflow,
    pub changed: bool,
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
    let request = client.transfer(Method::PUT, &blob).header(CONTENT_LENGTH, file.size);
    client.send(request.body(file_body(source))).await.map(drop)
}
