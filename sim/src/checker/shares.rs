//! Projects' limits, the workers that they may have, and their shares of those.

use porpoise_schema::keys::{self, Backlog, SharePart};
use porpoise_schema::record::{self, Charge, Worker};
use porpoise_schema::{AttemptId, Project};

use super::{Checker, mirror::label};
use crate::violation::CheckResult;

impl Checker {
    /// The projects whose settings might keep a run from ending.
    pub fn closed_projects(&self) -> Vec<Project> {
        let closed =
            self.store.projects.iter().filter(|(_, it)| it.limit == Some(0) || !it.groups.is_empty());
        closed.map(|(project, _)| project.clone()).collect()
    }

    pub(super) fn settings(&self, project: &Project) -> record::Project {
        self.store.projects.get(project).cloned().unwrap_or_else(|| record::Project::new(project))
    }

    fn held_by(&self, project: &Project) -> impl Iterator<Item = AttemptId> {
        let all = self.store.held.iter().map(|&(_, attempt)| attempt);
        all.filter(move |attempt| self.store.runs[&attempt.run].project() == *project)
    }

    pub(super) fn may_serve(&self, worker: &Worker, project: &Project) -> bool {
        let own = self.settings(project).groups;
        let is_claimed = |group: &&String| self.store.projects.values().any(|it| it.groups.contains(group));
        let has_token = match &worker.projects[..] {
            [] => project.is_default() || worker.groups.iter().any(|group| own.contains(group)),
            names => names.iter().any(|name| name == "*" || name == project.as_str()),
        };
        has_token && worker.groups.iter().filter(is_claimed).all(|group| own.contains(group))
    }

    /// A claim obeys the settings that hold when it lands.
    pub(super) fn check_claim_is_allowed(&mut self, id: AttemptId) -> CheckResult {
        let (project, worker) = (self.store.runs[&id.run].project(), &self.store.workers[&self.claims[&id]]);
        ensure!(
            self.may_serve(worker, &project),
            Separation,
            "{} of {project} goes to {}",
            label(id),
            worker.name
        );
        let is_reserved = self.settings(&project).groups.iter().any(|group| worker.groups.contains(group));
        let (running, limit) = (self.held_by(&project).count() as u32, self.settings(&project).limit);
        ensure!(
            limit.is_none_or(|it| running <= it),
            Limits,
            "{project} runs {running}, with a limit of {limit:?}"
        );
        self.history.events.extend(is_reserved.then_some("claims on claimed workers"));
        self.history.events.extend((limit == Some(running)).then_some("claims up to a limit"));
        Ok(())
    }

    /// Before its claim, a project had at most one slot more, by weight, than any other that wanted that one. This is
    /// for a commit that saw the store as it stood, and dropped no task. Those of its `claims` whose slots the other had
    /// no use for may have come after this one.
    pub(super) fn check_share(&mut self, id: AttemptId, claims: &[AttemptId]) -> CheckResult {
        let (project, worker) = (self.store.runs[&id.run].project(), &self.store.workers[&self.claims[&id]]);
        let Some(Charge { class, group, .. }) = &self.store.charges[&id] else { return Ok(()) };
        let slots = |project: &Project, counts: &dyn Fn(&AttemptId) -> bool| {
            let charges = self.held_by(project).filter(counts).map(|attempt| &self.store.charges[&attempt]);
            charges.filter(|it| it.as_ref().is_none_or(|it| it.class == *class && it.group == *group)).count()
                as u32
        };
        let weight = self.settings(&project).weight;
        let mut is_contested = false;
        for rival in self.scenario.projects.all().iter().filter(|&it| *it != project) {
            // A rival's turn may go to a better task of another group, or be held back by its limit.
            let queues = self.store.ready.keys().map(|ready| &ready.queue);
            let queues = queues.filter(|queue| Project::of(&queue.group) == *rival);
            let is_plain = queues.clone().all(|queue| Project::plain(&queue.group) == group)
                && self.held_by(rival).all(|it| self.spec((it.run, it.task)).group == group)
                && self.settings(rival).limit.is_none()
                && queues.clone().all(|queue| queue.demand().is_none());
            let is_wanted = |worker: &Worker| {
                self.may_serve(worker, rival)
                    && queues.clone().any(|queue| worker.task_types.contains(&queue.task_type))
            };
            if is_plain && is_wanted(worker) {
                let own = slots(&project, &|it| {
                    !claims.contains(it) || is_wanted(&self.store.workers[&self.claims[it]])
                });
                let (theirs, their_weight) = (slots(rival, &|_| true), self.settings(rival).weight);
                ensure!(
                    (own - 1) * their_weight <= (theirs + 1) * weight,
                    Shares,
                    "{project} gets slot {own} at weight {weight}, while {rival} waits with {theirs} at {their_weight}"
                );
                is_contested = true;
            }
        }
        self.history.events.extend(is_contested.then_some("claims contested"));
        Ok(())
    }

    /// The counters say what is held, and a project whose tasks may run is in each backlog where they are looked for.
    pub(super) fn check_share_keys(&self) -> CheckResult {
        let backlog =
            Vec::from_iter(self.store.keys.range(keys::backlogs()).filter_map(|key| Backlog::parse(key)));
        for project in self.scenario.projects.all().iter().filter(|_| !self.store.projects.is_empty()) {
            let counters = self.store.counters.range(keys::share(project));
            let counters = counters
                .filter(|(key, _)| matches!(SharePart::parse(key), Some((_, SharePart::Running { .. }))));
            let (counted, held) =
                (counters.map(|it| it.1).sum::<i64>(), self.held_by(project).count() as i64);
            ensure!(counted == held, Agreement, "{project} has {held} attempts, and counts {counted}");

            let record::Project { limit, groups, .. } = self.settings(project);
            if project.is_default() || limit.is_some_and(|limit| held >= limit.into()) {
                continue;
            }
            for queue in
                self.store.ready.keys().map(|it| &it.queue).filter(|it| Project::of(&it.group) == *project)
            {
                for class in groups.iter().map(String::as_str).chain([""]) {
                    let is_listed = backlog.iter().any(|it| {
                        it.class == class
                            && it.project.qualify(&it.group) == queue.group
                            && it.task_type == queue.task_type
                    });
                    ensure!(is_listed, Agreement, "{queue:?} is not in the backlog of the class {class:?}");
                }
            }
        }
        Ok(())
    }
}
