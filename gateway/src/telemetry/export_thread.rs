//! The thread that exports spans. Encoding them is much of what tracing costs, so it yields to tasks.

use std::{io, sync::Arc, thread, time::Duration};

use tokio::sync::oneshot;

use super::export::Exporter;

/// Against a thread that is always busy, this still leaves it a tenth of a core.
const NICENESS: i32 = 10;
/// How long the collector gets to take the last spans.
const FLUSH_GRACE: Duration = Duration::from_secs(3);

/// The thread sends the last spans and ends once this is dropped.
pub(crate) struct ExportThread {
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl ExportThread {
    pub(super) fn start(exporter: Arc<Exporter>) -> io::Result<Self> {
        let ((stop, stopped), (alive, ended)) = (oneshot::channel(), oneshot::channel());
        // Its own, since threads that a runtime starts from here inherit the niceness.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new().name("spans".into()).spawn(move || {
            // On Linux this is one thread's. A refusal costs only speed.
            let _ = rustix::process::nice(NICENESS);
            runtime.block_on(async move {
                tokio::select! {
                    () = exporter.run() => {}
                    _ = stopped => {}
                }
                let _ = tokio::time::timeout(FLUSH_GRACE, exporter.flush()).await;
            });
            runtime.shutdown_background();
            drop(alive);
        })?;
        Ok(Self { stop, ended })
    }

    pub(crate) async fn finish(self) {
        drop(self.stop);
        let _ = self.ended.await;
    }
}
