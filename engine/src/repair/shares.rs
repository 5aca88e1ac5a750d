//! Making again what follows from the projects' settings.

use porpoise_schema::record::{self, Sharing};
use porpoise_schema::{Project, keys};
use porpoise_store::Write;

use super::state::Repair;
use crate::{error::Result, storage::decode};

/// The counts of running attempts are whole, or else all work has been stopped and they have been cleared.
pub(super) async fn repair_shares(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::projects();
    while let Some(page) = repair.page(&mut unread).await? {
        repair.set(keys::sharing(), &Sharing { is_complete: true }).await?;
        for (_, stored) in page {
            let record::Project { name, groups, .. } = decode(&stored)?;
            for group in groups {
                repair.set(keys::claimant(&group, &Project::from_stored(&name)), &()).await?;
                repair.put(keys::claimed_group(&group), Write::Add(1)).await?;
            }
        }
    }
    repair.flush().await
}
