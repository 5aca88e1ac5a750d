//! The artifacts of one attempt, on their way from its supervisor through the cache to the gateway.

use std::io;

use porpoise_proto::File;

use super::Host;
use crate::{
    blobs::{Blobs, Partial, Pin},
    fitness::{Fault, Obstacle},
};

#[derive(Default)]
pub(super) struct Harvest {
    open: Option<Partial>,
    files: Vec<(File, Pin)>,
    /// After one, whatever else the supervisor sends is dropped.
    failure: Option<io::Error>,
}

impl Harvest {
    fn take(&mut self, blobs: &Blobs) -> io::Result<Partial> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.open.take().map_or_else(|| blobs.partial(), Ok)
    }

    pub async fn add(&mut self, blobs: &Blobs, data: &[u8]) {
        let added = async {
            let mut partial = self.take(blobs)?;
            partial.write(data).await.map(|()| self.open = Some(partial))
        };
        self.failure = added.await.err();
    }

    pub async fn close(&mut self, blobs: &Blobs, file: File) {
        let closed = async { blobs.adopt(self.take(blobs)?, file).await.map(|kept| self.files.push(kept)) };
        self.failure = closed.await.err();
    }

    pub async fn upload(self, host: &Host) -> Result<Vec<File>, Obstacle> {
        if let Some(error) = self.failure {
            return Err(Fault::disk("keep a task's artifacts on its disk", &error).into());
        }
        for (file, _) in &self.files {
            host.blobs.upload(file, host.side.subscribe()).await?;
        }
        Ok(self.files.into_iter().map(|(file, _)| file).collect())
    }
}
