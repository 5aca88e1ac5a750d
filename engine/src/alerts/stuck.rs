//! Looking for runs whose tasks have waited too long for a worker. No commit marks that moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use porpoise_schema::keys::{self, Key, Rank, Ready};
use porpoise_schema::record::{Alert, AlertRule, Run, Task};
use porpoise_schema::{AlertEvent, Project, TaskState, units::format_duration};
use porpoise_store::Direction;

use crate::error::{Error, Result};
use crate::plans::Plans;
use crate::query::Tasks;
use crate::rules::{self, reason::shorten};
use crate::storage::{self, Db, decode, decode_optional};
use crate::time::{Now, between};

/// One check reads this much of a group's queues, and the next goes on from there.
const PAGE: usize = 64;
const PAGES_A_CHECK: usize = 16;

pub struct StuckRuns {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) tasks: Tasks,
    /// By group.
    pub(crate) resume_at: Mutex<BTreeMap<String, Key>>,
}

impl StuckRuns {
    /// Raises `stuck` for the runs in the queues, once for each run and channel. Any number of gateways may do so.
    pub async fn check(&self, now: Now) -> Result<()> {
        let (mut unread, mut by_project) = (keys::alert_rules(), BTreeMap::<_, Vec<_>>::new());
        while let Some(page) = self.db.next_page(&mut unread).await? {
            let all = page.iter().filter_map(|(_, stored)| decode::<AlertRule>(stored).ok());
            for rule in all.filter(|rule| rule.on().any(|event| event == AlertEvent::Stuck)) {
                by_project.entry(Project::of(&rule.name)).or_default().push(rule);
            }
        }
        for (project, rules) in by_project {
            let mut groups = keys::queue_depths_in(&project);
            while let Some(page) = self.db.next_page(&mut groups).await? {
                let groups = page.iter().filter_map(|(key, _)| keys::parse_queue_depth(key));
                for group in Vec::from_iter(groups.filter(|group| Project::of(group) == project)) {
                    self.check_group(&group, &rules, now).await?;
                }
            }
        }
        Ok(())
    }

    async fn check_group(&self, group: &str, rules: &[AlertRule], now: Now) -> Result<()> {
        let mut unread = keys::ready(group);
        unread.start = self.resume_at.lock().remove(group).unwrap_or(unread.start);
        for _ in 0..PAGES_A_CHECK {
            let page = self.db.range(&unread, PAGE, Direction::Forward).await?;
            let entries = Vec::from_iter(page.iter().filter_map(|(key, _)| Ready::parse(key)));
            self.check_tasks(&entries, rules, now).await?;
            let Some(last) = entries.last().filter(|_| page.len() == PAGE) else { return Ok(()) };
            unread.start = last.after_its_run();
        }
        self.resume_at.lock().insert(group.into(), unread.start);
        Ok(())
    }

    async fn check_tasks(&self, entries: &[Ready], rules: &[AlertRule], now: Now) -> Result<()> {
        let ranks = entries.iter().map(|entry| entry.rank);
        let keys =
            Vec::from_iter(ranks.clone().flat_map(|it| [keys::run(it.run), keys::task(it.run, it.task)]));
        let (stored, mut seen) = (self.db.get_many(&keys).await?, BTreeSet::new());
        for (rank, stored) in ranks.zip(stored.chunks(2)) {
            let (Ok(Some(run)), Ok(Some(task))) =
                (decode_optional::<Run>(stored[0].clone()), decode_optional::<Task>(stored[1].clone()))
            else {
                continue;
            };
            let waited = between(task.queued_at.unwrap_or(now.wall), now.wall);
            let due = Vec::from_iter(
                rules.iter().filter(|rule| waited >= Duration::from_millis(rule.stuck_after_ms)),
            );
            if !due.is_empty() && !run.is_trial() && seen.insert(rank.run) {
                // A run that cannot be read is set aside, which has an alert of its own.
                if let Err(error @ Error::Store(_)) = self.raise(rank, &run, &due, waited, now).await {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    async fn raise(
        &self,
        Rank { run: id, task, .. }: Rank,
        run: &Run,
        due: &[&AlertRule],
        waited: Duration,
        now: Now,
    ) -> Result<()> {
        let plan = self.plans.get(&run.definition).await?;
        let mut alert = Alert {
            event: AlertEvent::Stuck.into(),
            at: now.wall,
            workflow: Some(plan.workflow.name.clone()),
            run: Some(id.0.into()),
            task: Some(plan.name(task).into()),
            ..Alert::default()
        };
        let met = due.iter().filter(|rule| rules::alerts::meets(rule, &alert, &plan.workflow.tags));
        let channels = BTreeSet::from_iter(met.map(|rule| &rule.channel));
        let told = &Vec::from_iter(channels.iter().map(|channel| keys::stuck(id, run.generation, channel)));
        if self.db.get_many(told).await?.iter().all(Option::is_some) {
            return Ok(());
        }
        let shown = self.tasks.list(id, task, 1, now).await?.items.pop();
        let Some(shown) = shown.filter(|shown| shown.state == TaskState::Queued) else { return Ok(()) };
        let (waited, why) =
            (format_duration(Duration::from_secs(waited.as_secs())), shown.reason.unwrap_or_default());
        alert.reason = shorten(format!("task {} has waited {waited}: {why}", shown.name));
        let (alert, channels) = (&alert, &channels);
        let raise = self.db.transact(|tx| async move {
            // This also keeps the marks from outliving a run that retention deletes.
            if tx.get(&keys::run(id)).await?.is_none() {
                return Ok(());
            }
            for (channel, key) in channels.iter().zip(told) {
                if tx.get(key).await?.is_none() {
                    tx.set(key.clone(), Vec::new());
                    storage::alerts::enqueue(&tx, channel, &[alert]).await?;
                }
            }
            Ok(())
        });
        raise.await
    }
}
