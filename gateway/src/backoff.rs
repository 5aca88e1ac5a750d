use std::{fmt::Display, time::Duration};

/// Keeps a loop from spinning on a store that refuses at once.
const PAUSE: Duration = Duration::from_millis(200);

/// Pauses a loop after each error, and logs when its errors begin and end instead of at every pass.
pub(crate) struct ErrorBackoff {
    action: &'static str,
    failing: bool,
}

impl ErrorBackoff {
    pub fn new(action: &'static str) -> Self {
        Self { action, failing: false }
    }

    pub async fn check<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        match (&result, std::mem::replace(&mut self.failing, result.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}; still trying", self.action),
            (Ok(_), true) => tracing::info!("can {} again", self.action),
            _ => {}
        }
        if result.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
        result.ok()
    }
}
