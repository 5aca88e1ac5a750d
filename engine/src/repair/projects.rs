//! Repairing projects: bringing back those whose records are lost, counting them, and indexing their backfills.

use porpoise_schema::{Project, keys, record};
use porpoise_store::Write;

use super::state::Repair;
use crate::error::{Result, damaged};
use crate::storage::{self, decode};

pub(super) async fn repair_projects(repair: &mut Repair<'_>) -> Result<()> {
    let kinds = [
        keys::workflows(),
        keys::secrets(),
        keys::pools(),
        keys::vars(),
        keys::channels(),
        keys::calendars(),
        keys::assets(),
    ];
    let owned = [
        keys::workflows_in,
        keys::secrets_in,
        keys::pools_in,
        keys::vars_in,
        keys::channels_in,
        keys::calendars_in,
        keys::assets_in,
    ];
    for (mut unread, own) in kinds.into_iter().zip(owned) {
        while let Some((key, _)) = repair.db.first(&unread).await? {
            let project = Project::of(&keys::parse_named(&key).ok_or_else(|| damaged("a name's key"))?.1);
            unread.start = own(&project).end;
            bring_back(repair, &project).await?;
        }
    }
    let mut unread = keys::projects();
    while let Some(page) = repair.page(&mut unread).await? {
        repair.put(keys::project_count(), Write::Add(page.len() as i64)).await?;
    }
    let mut unread = keys::backfills();
    while let Some(page) = repair.page(&mut unread).await? {
        for (key, stored) in page {
            let id = keys::parse_backfill(&key).ok_or_else(|| damaged("a backfill's key"))?;
            let (key, value) = storage::backfills::index_entry(id, &decode(&stored)?);
            repair.put(key, Write::Set(value)).await?;
        }
    }
    repair.flush().await
}

/// With a limit of 0, since it may have had a lower one than none, and groups.
async fn bring_back(repair: &mut Repair<'_>, project: &Project) -> Result<()> {
    if !project.is_default() && !repair.has(&keys::project(project)).await? {
        repair
            .set(keys::project(project), &record::Project { limit: Some(0), ..record::Project::new(project) })
            .await?;
        repair.report(format!(
            "project {project:?} has lost its settings, and runs nothing until `porpoise project set` gives it a --limit or --no-limit"
        ));
    }
    repair.flush().await
}
