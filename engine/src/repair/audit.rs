//! The audit log after a repair: all of it that was saved can be found, and it says that some may not have been.

use porpoise_schema::{Actor, keys};
use porpoise_store::Write;

use super::state::{BY, Repair};
use crate::error::Result;
use crate::storage::audit::{self, Change};

const LOSS: &str = "the audit log may lack some entries";

pub(super) async fn repair_log(repair: &mut Repair<'_>) -> Result<()> {
    if repair.is_lost(&keys::audit_indexes()) {
        let mut unread = keys::audit_batches();
        while let Some(page) = repair.page(&mut unread).await? {
            for (project, id) in page.iter().filter_map(|(key, _)| keys::parse_audit_batch(key)) {
                repair.put(keys::audit_index(id), Write::Set(project.into())).await?;
            }
        }
        repair.flush().await?;
    }
    let mut change = Change::new("store.repair", None, "store");
    if repair.is_lost(&keys::audit_batches()) {
        repair.report(LOSS.into());
        change = change.with(LOSS);
    } else if repair.loss.commits > 0 || repair.loss.is_count_unknown {
        change = change.with("the last commits may be lost, each with its entries");
    }
    let now = repair.now;
    repair.db.write(|tx| audit::write(tx, &Actor::named(BY), now, change.clone())).await
}
