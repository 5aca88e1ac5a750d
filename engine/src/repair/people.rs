//! Repairing grants and sign-ins.

use porpoise_schema::{keys, record::Grant};

use super::state::Repair;
use crate::{error::Result, storage::decode};

/// Each is stored twice, so either copy brings the other back.
pub(super) async fn repair_grants(repair: &mut Repair<'_>) -> Result<()> {
    for mut unread in [keys::grants(), keys::grants_by_grantee()] {
        while let Some(page) = repair.page(&mut unread).await? {
            for (_, stored) in page {
                let grant: Grant = decode(&stored)?;
                repair.set(keys::grant(&grant.project, &grant.grantee()), &grant).await?;
                repair.set(keys::grant_to(&grant.grantee(), &grant.project), &grant).await?;
            }
        }
    }
    repair.flush().await
}

/// One that has lost an index could not be revoked, and a lost commit may have revoked any. They are cheap to make again.
pub(super) async fn end_doubtful_sign_ins(repair: &mut Repair<'_>) -> Result<()> {
    let has_lost_commits = repair.loss.commits > 0 || repair.loss.is_count_unknown;
    if (has_lost_commits || repair.is_lost(&keys::all_sign_ins()))
        && repair.db.first(&keys::all_sign_ins()).await?.is_some()
    {
        repair.clear([keys::all_sign_ins()]).await?;
        repair.report("all sign-ins are ended: people must sign in again".into());
    }
    Ok(())
}
