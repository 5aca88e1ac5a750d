//! Watches the store's format.

use porpoise_engine::Error;
use tokio::time::sleep;

use crate::context::Context;

/// Ends when a later gateway has migrated the store, which this one must then leave alone.
pub(crate) async fn until_outdated(cx: &Context) -> Error {
    loop {
        if let Err(error @ Error::Format { .. }) = cx.engine.check_format().await {
            return error;
        }
        sleep(cx.random.poll_interval()).await;
    }
}
