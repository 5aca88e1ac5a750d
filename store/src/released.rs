//! Names that a release has made public, and that have since been replaced.

use crate::{error::Error, mode::Mode, store::TRANSACTION_TIMEOUT, transaction::Transaction};

#[deprecated(note = "use `TRANSACTION_TIMEOUT`")]
pub const PATIENCE: std::time::Duration = TRANSACTION_TIMEOUT;

impl Mode {
    #[deprecated(note = "use `Mode::holder_commits`")]
    pub async fn turns(tx: &Transaction) -> Result<i64, Error> {
        Self::holder_commits(tx).await
    }
}
