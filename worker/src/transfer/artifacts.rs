//! The artifacts of one attempt, on their way from its supervisor through the cache to the gateway.

use std::io;

use porpoise_proto::File;
use tokio::sync::watch;

use super::blobs::{BlobCache, Partial, Pin};
use crate::fitness::{AttemptError, Fault};
use crate::link::SideChannel;

#[derive(Default)]
pub(crate) struct Artifacts {
    open: Option<Partial>,
    files: Vec<(File, Pin)>,
    /// After one, whatever else the supervisor sends is dropped.
    failure: Option<io::Error>,
}

impl Artifacts {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.failure.is_none()
    }

    fn take(&mut self, blobs: &BlobCache) -> io::Result<Partial> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.open.take().map_or_else(|| blobs.partial(), Ok)
    }

    pub async fn add(&mut self, blobs: &BlobCache, data: &[u8]) {
        let added = async {
            let mut partial = self.take(blobs)?;
            partial.write(data).await.map(|()| self.open = Some(partial))
        };
        self.failure = added.await.err();
    }

    pub async fn close(&mut self, blobs: &BlobCache, file: File) {
        let closed = async { blobs.insert(self.take(blobs)?, file).await.map(|kept| self.files.push(kept)) };
        self.failure = closed.await.err();
    }

    pub async fn upload(
        self,
        blobs: &BlobCache,
        side: watch::Receiver<SideChannel>,
    ) -> Result<Vec<File>, AttemptError> {
        if let Some(error) = self.failure {
            return Err(Fault::disk("keep a task's artifacts on its disk", &error).into());
        }
        for (file, _) in &self.files {
            blobs.upload(file, side.clone()).await?;
        }
        Ok(self.files.into_iter().map(|(file, _)| file).collect())
    }
}
