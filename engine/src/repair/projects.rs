//! Repairing projects: bringing back those whose records are lost, and counting them.

use porpoise_schema::{Project, keys, record};
use porpoise_store::Write;

use super::state::Repair;
use crate::{error::Result, storage::decode};

/// One that is lost comes back with a limit of 0, since its tasks must not reach workers that it had kept away from.
pub(super) async fn repair_projects(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::workflows();
    while let Some((_, stored)) = repair.db.first(&unread).await? {
        let project = Project::of(&decode::<record::Version>(&stored)?.name);
        unread.start = keys::workflows_in(&project).end;
        if !project.is_default() && !repair.has(&keys::project(&project)).await? {
            let held = record::Project { limit: Some(0), ..record::Project::new(&project) };
            repair.set(keys::project(&project), &held).await?;
            repair.report(format!(
                "project {project:?} has lost its settings, and runs nothing until `porpoise project set`"
            ));
        }
    }
    repair.flush().await?;
    let mut unread = keys::projects();
    while let Some(page) = repair.page(&mut unread).await? {
        repair.put(keys::project_count(), Write::Add(page.len() as i64)).await?;
    }
    repair.flush().await
}
