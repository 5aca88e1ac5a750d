//! The loops that keep the store from growing: retention, abandoned backups, and spans that nobody takes.

use porpoise_engine::{BackupWatch, Error, Retention};
use tokio::time::sleep;

use crate::{Node, node::Trouble, telemetry::Telemetry};

impl Node {
    /// Never ends. Every gateway runs it, and whichever gets to something first deletes it.
    pub async fn keep_up(&self, retention: Retention) {
        let tidying = async {
            let mut trouble = Trouble::new("delete old data");
            loop {
                trouble.note(self.engine.tidy(&retention, self.clock.now()).await).await;
                sleep(self.poll()).await;
            }
        };
        let watching = async {
            let (mut trouble, mut watch) =
                (Trouble::new("watch for abandoned backups"), BackupWatch::default());
            loop {
                trouble.note(watch.look(self.engine.store()).await).await;
                sleep(self.poll()).await;
            }
        };
        tokio::join!(biased; tidying, watching);
    }

    /// Ends when a later gateway has migrated the store, which this one must then leave alone.
    pub(crate) async fn outdated(&self) -> Error {
        loop {
            if let Err(error @ Error::Format { .. }) = self.engine.check_format().await {
                return error;
            }
            sleep(self.poll()).await;
        }
    }

    /// Never ends. It is apart from the sending, which a collector can hold up.
    pub(crate) async fn shed_spans(&self, telemetry: &Telemetry) {
        let mut trouble = Trouble::new("drop old spans");
        loop {
            if let Some(dropped @ 1..) = trouble.note(self.engine.shed_spans(self.clock.now()).await).await {
                telemetry.metrics.spans_dropped.add(dropped as u64, &[]);
                tracing::warn!(dropped, "dropping spans that no collector has taken");
            }
            sleep(self.poll()).await;
        }
    }
}
