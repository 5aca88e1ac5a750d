//! An S3-compatible bucket, which holds the bytes of large blobs. The store says which objects exist.

use std::{ops::Range, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart, aws::AmazonS3Builder, path::Path,
};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::{Error, Result};

/// S3 takes 10,000 parts of 5 MiB or more, so this allows a little over the largest blob.
const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 2;
/// How long a request that fails is tried again.
const RETRY_FOR: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Bucket {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
}

fn failed(error: impl ToString) -> Error {
    Error::Bucket(error.to_string())
}

impl Bucket {
    /// Opens `s3://BUCKET/PREFIX` with the settings in the `AWS_*` variables, and checks that it answers.
    pub async fn open(url: &str) -> Result<Self> {
        Self::open_with(url, AmazonS3Builder::from_env()).await
    }

    pub async fn open_with(url: &str, settings: AmazonS3Builder) -> Result<Self> {
        let location = url
            .strip_prefix("s3://")
            .ok_or_else(|| failed("write it as s3://BUCKET or s3://BUCKET/PREFIX"))?;
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
        let objects = settings.with_bucket_name(name).with_retry(retry).build().map_err(failed)?;
        let bucket = Self { objects: Arc::new(objects), prefix: Path::parse(prefix).map_err(failed)? };
        bucket.objects.list_with_delimiter(Some(&bucket.path("probe"))).await.map_err(failed)?;
        Ok(bucket)
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    pub(crate) async fn put(&self, name: &str, mut file: impl AsyncRead + Unpin) -> Result<()> {
        let upload = self.objects.put_multipart(&self.path(name)).await.map_err(failed)?;
        let (mut upload, mut buffer) =
            (WriteMultipart::new_with_chunk_size(upload, PART_BYTES), vec![0; 1 << 20]);
        let sent = async {
            loop {
                upload.wait_for_capacity(PARTS_AT_ONCE).await.map_err(failed)?;
                match file.read(&mut buffer).await.map_err(unreadable)? {
                    0 => return Ok(()),
                    length => upload.write(&buffer[..length]),
                }
            }
        };
        match sent.await {
            Ok(()) => upload.finish().await.map(drop).map_err(failed),
            Err(error) => {
                // The first error is the one that explains.
                let _ = upload.abort().await;
                Err(error)
            }
        }
    }

    pub(crate) async fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.objects.get_range(&self.path(name), range).await.map_err(failed)?.into())
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        match self.objects.delete(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(failed),
        }
    }
}

pub(super) fn unreadable(error: std::io::Error) -> Error {
    porpoise_store::Error::Unavailable(format!("cannot read an upload back: {error}")).into()
}
