//! The loops that keep the store from growing: retention, and the end of abandoned backups.

use porpoise_engine::{BackupWatch, Retention};
use tokio::time::sleep;

use crate::{Node, node::Trouble};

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
}
