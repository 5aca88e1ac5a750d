//! Making what has been saved of a damaged store agree with itself, and saying what is gone.
//!
//! The store tells which ranges of keys are lost. A run or a version that may lack any part is deleted, since a missing
//! record would read as a task that is pending. Indexes and counters are all made again. Queues, timers and slots in pools
//! cannot be, so if any is lost the runs that had not ended are cancelled, and can be retried.
//!
//! It has the store to itself, so it reads and writes in whatever transactions are convenient.

mod audit;
mod catalog;
mod people;
mod projects;
mod runs;
mod shares;
mod state;
mod work;

use std::collections::BTreeSet;

use porpoise_schema::keys;
use porpoise_store::{Loss, Store};

pub use self::state::Losses;
use self::state::Repair;
use crate::{engine::Engine, error::Result, time::Now};

/// `store` is the draft of a [`Repair`](porpoise_store::Repair) that has had this loss.
pub async fn repair(store: Store, loss: &Loss, now: Now) -> Result<Losses> {
    let repair = &mut Repair::new(Engine::open(store, "").await?, loss, now);
    if !loss.ranges.is_empty() {
        let mut survey = runs::survey(repair).await?;
        repair.clear(keys::derived()).await?;
        catalog::repair_blobs(repair).await?;
        let mut versions = catalog::repair_versions(repair).await?;
        runs::drop_broken(repair, &mut survey, &mut versions).await?;
        let is_stopping = survey.has_lost_work || work::is_lost(repair);
        runs::index(repair, is_stopping).await?;
        catalog::repair_workflows(repair, versions).await?;
        work::repair_work(repair, is_stopping).await?;
        catalog::repair_assets(repair).await?;
        projects::repair_projects(repair).await?;
        shares::repair_shares(repair).await?;
        catalog::repair_requests(repair).await?;
        people::repair_grants(repair).await?;
        name_unknown_losses(repair);
    }
    people::end_doubtful_sign_ins(repair).await?;
    name_undone(repair).await?;
    audit::repair_log(repair).await?;
    Ok(std::mem::take(&mut repair.losses))
}

/// What nothing else in the store lists cannot be named one by one.
fn name_unknown_losses(repair: &mut Repair<'_>) {
    let kinds = [
        (
            vec![keys::all_runs(), keys::all_run_indexes(), keys::all_workflow_run_indexes()],
            "runs that are not named here may be gone too",
        ),
        (
            vec![keys::workflows(), keys::all_versions()],
            "workflows that are not named here may be gone too: apply them all again",
        ),
        (vec![keys::secrets()], "secrets may be gone: set those that `porpoise secret list` lacks"),
        (
            vec![keys::all_tokens(), keys::token_names()],
            "tokens may be gone: make those that `porpoise token list` lacks",
        ),
        (vec![keys::projects()], "projects may be gone, and their groups open to others: set them all again"),
        (
            vec![keys::grants(), keys::grants_by_grantee()],
            "grants may be gone: make those that `porpoise grant list --all-projects` lacks",
        ),
        (
            vec![keys::people()],
            "names that `porpoise person list` lacks go to the next account that signs in with them",
        ),
        (vec![keys::vars()], "vars may be gone: set those that `porpoise var list` lacks"),
        (vec![keys::states()], "workflows may have lost their state: see `porpoise state show`"),
        (vec![keys::calendars()], "calendars may be gone: set those that `porpoise calendar list` lacks"),
        (
            vec![keys::assets()],
            "assets may have lost their counts, and updates their runs: see `porpoise assets`",
        ),
        (vec![keys::triggers()], "updates of assets that had no run yet may get none: see `porpoise assets`"),
        (vec![keys::members()], "sets may have forgotten workflows, which `--prune` then leaves"),
        (vec![keys::channels()], "channels may be gone: set those that `porpoise channel list` lacks"),
        (vec![keys::alert_rules()], "alert rules may be gone: set those that `porpoise alert list` lacks"),
        (vec![keys::outboxes()], "alerts that had not been sent may be gone"),
        (vec![keys::drains()], "workers that were drained may take tasks again"),
        (vec![keys::pools()], "pools may be gone: set those that `porpoise pool list` lacks"),
        (
            vec![keys::all_idempotency()],
            "idempotency keys may be gone: a start or a delivery that is sent again may make a second run",
        ),
        (vec![keys::all_deliveries()], "the list of webhooks' deliveries may lack some"),
        (vec![keys::backfills()], "backfills may be gone, though not their runs"),
        (vec![keys::all_completions()], "dependents may no longer know of runs that retention has deleted"),
        (vec![keys::all_objects()], "if there is a bucket, some files may never be deleted from it"),
    ];
    for (ranges, words) in kinds {
        if ranges.iter().all(|range| repair.is_lost(range)) {
            repair.report(words.into());
        }
    }
}

async fn name_undone(repair: &mut Repair<'_>) -> Result<()> {
    let Loss { commits, is_count_unknown, undone, .. } = repair.loss;
    let effect = "runs that were started then are gone, whether or not they are named here, and other changes are undone";
    if *is_count_unknown {
        repair.report(format!("the last commits may be lost, and it is not known how many: {effect}"));
    } else if *commits > 0 {
        repair.report(format!("the last {commits} commits are lost: {effect}"));
    }
    for id in BTreeSet::from_iter(undone.iter().filter_map(|key| keys::parse_run_of(key))) {
        if repair.has(&keys::run(id)).await? {
            repair.losses.set_back_runs.insert(id);
        } else {
            repair.losses.runs.entry(id).or_default();
        }
    }
    for (what, name) in BTreeSet::from_iter(undone.iter().filter_map(|key| keys::parse_named(key))) {
        repair.report(format!("the last change to {what} {name:?} is undone"));
    }
    Ok(())
}
