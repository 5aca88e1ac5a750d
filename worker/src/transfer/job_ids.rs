//! Stores the ids of an attempt's cluster jobs, so that a later attempt can kill those that have not ended.

use porpoise_proto::NoteJobRequest;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::link::{self, SideChannel};

/// Sends ids in the order given, in the background. Dropping it abandons those that are not yet stored.
pub(crate) struct JobIdRecorder {
    queue: mpsc::UnboundedSender<NoteJobRequest>,
    sending: AbortOnDropHandle<()>,
}

impl JobIdRecorder {
    pub fn start(token: Vec<u8>, side: watch::Receiver<SideChannel>) -> Self {
        let (queue, mut queued) = mpsc::unbounded_channel::<NoteJobRequest>();
        let sending = async move {
            while let Some(job) = queued.recv().await {
                let send = |SideChannel { mut client, session }| {
                    let request =
                        NoteJobRequest { session: session.into(), token: token.clone(), ..job.clone() };
                    async move { client.note_job(request).await }
                };
                if let Err(status) = link::retry(side.clone(), send).await {
                    tracing::warn!(
                        "cannot store the id of job {:?}: {}",
                        job.job_id,
                        link::describe(&status)
                    );
                }
            }
        };
        Self { queue, sending: AbortOnDropHandle::new(tokio::spawn(sending)) }
    }

    pub fn record(&self, job_id: String, has_ended: bool) {
        let _ = self.queue.send(NoteJobRequest { job_id, has_ended, ..Default::default() });
    }

    /// Returns once all ids are stored.
    pub async fn finish(self) {
        drop(self.queue);
        let _ = self.sending.await;
    }
}
