//! Released names, kept for the programs that use them.

use porpoise_engine::Retention;

use crate::node::Node;

impl Node {
    #[deprecated(note = "use `Node::run_schedules`")]
    pub async fn keep_schedules(&self) {
        self.run_schedules().await;
    }

    #[deprecated(note = "use `Node::run_retention`")]
    pub async fn keep_up(&self, retention: Retention) {
        self.run_retention(retention).await;
    }
}
