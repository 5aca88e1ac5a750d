//! Finding a run's [restricted tasks](crate::rules::restrictions), which takes its child runs, and the plans of the
//! workflows that it has still to wait for.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::expr::Scope;
use porpoise_schema::record::{self, Run, Version};
use porpoise_schema::workflow::{Body, Task, Use};
use porpoise_schema::{Project, RunId, RunState, TaskState, keys};
use serde_json::{Map, Value};

use crate::error::{Error, Result, damaged};
use crate::inputs::{Inputs, params};
use crate::rules::restrictions::{self, Tasks, owner};
use crate::storage::{self, Db, decode};
use crate::{plan::Plan, plans::Plans, rules};

/// What a task waits for. `by` is the task's project.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Awaited {
    /// A restricted approval in its group.
    Approval,
    /// A child that it has started.
    Run(RunId),
    /// By its stored name. An empty `task` stands for the whole run.
    Workflow { by: Project, name: String, task: String, is_child: bool },
    /// Its name is not known yet, so it may be any that is written with this beginning.
    Any { by: Project, prefix: String },
}

/// `scope` has the run's params, if there is a run.
fn awaited(plan: &Plan, task: &Task, scope: Option<&Scope>) -> Vec<Awaited> {
    let by = || plan.project.clone();
    match &task.body {
        _ if !task.enabled => Vec::new(),
        // Its tasks are not known before it runs.
        Body::Workflow(child) if child.is_graph() => Vec::new(),
        Body::Group(group) => {
            let tasks = plan.workflow.groups.get(group.index as usize).map_or(&[][..], |group| &group.tasks);
            let own = tasks.iter().find_map(rules::approval::restricted).map(|_| Awaited::Approval);
            tasks.iter().flat_map(|task| awaited(plan, task, scope)).chain(own).collect()
        }
        Body::Workflow(child) => {
            vec![match child.literal_name().map(String::from).or_else(|| child.name_at_start(scope?)) {
                Some(name) => Awaited::Workflow {
                    by: by(),
                    name: plan.project.resolve(&name),
                    task: String::new(),
                    is_child: true,
                },
                None => Awaited::Any { by: by(), prefix: child.name_prefix().into() },
            }]
        }
        body => Vec::from_iter(body.upstreams().iter().map(|it| Awaited::Workflow {
            by: by(),
            name: it.workflow.clone(),
            task: it.task.clone(),
            is_child: false,
        })),
    }
}

fn starts_children(task: &Task) -> bool {
    matches!(task.body, Body::Workflow(_) | Body::Group(_))
}

/// The child of a task's latest attempt, unless a retry has made the task pending since.
fn child_of(record: &record::Task) -> Result<Option<RunId>> {
    let attempt = record.attempt.as_ref().filter(|it| it.number > record.earlier);
    attempt.and_then(|it| it.child.as_deref()).map(|id| RunId::try_from(id).map_err(damaged)).transpose()
}

/// One request's search. Where no child has run, it looks at a workflow's latest version.
pub(super) struct Search<'a> {
    db: &'a Db,
    plans: &'a Plans,
    inputs: &'a Inputs,
    /// What is known to wait for a restricted approval, and what is known not to.
    restricted: BTreeSet<Awaited>,
    open: BTreeSet<Awaited>,
}

impl<'a> Search<'a> {
    pub fn new(db: &'a Db, plans: &'a Plans, inputs: &'a Inputs) -> Self {
        Self { db, plans, inputs, restricted: BTreeSet::new(), open: BTreeSet::new() }
    }

    /// Those of a run that is about to start with `params`.
    pub async fn at_start(
        &mut self,
        (id, run, plan): (RunId, &Run, &Plan),
        params: &Map<String, Value>,
    ) -> Result<Tasks> {
        let facts = self.inputs.url.facts(id, run);
        let scope = Scope::new(&plan.workflow.timezone, params, &facts);
        let waits = (0..).zip(&plan.workflow.tasks).map(|(at, task)| (at, awaited(plan, task, Some(&scope))));
        Ok(&restrictions::approvals(plan) | &self.among(waits.collect()).await?)
    }

    pub async fn in_run(&mut self, id: RunId, run: &Run, plan: &Plan) -> Result<Tasks> {
        let mut found = self.among(self.waits(id, run, plan).await?).await?;
        found.extend(restrictions::approvals(plan));
        found.extend(restrictions::asked(&run.restrictions, &run.definition));
        Ok(found)
    }

    /// The same for marking one task or item. A child that has succeeded since has had its approvals.
    pub async fn for_marking(
        &mut self,
        (id, run, plan): (RunId, &Run, &Plan),
        number: u32,
        record: &record::Task,
    ) -> Result<Tasks> {
        let mut found = self.in_run(id, run, plan).await?;
        if let Some(child) = child_of(record)?
            && let Some(stored) = self.db.get(&keys::run(child)).await?
            && let Ok(its_run) = decode::<Run>(&stored)
            && (its_run.state() == RunState::Succeeded || !self.is_restricted(Awaited::Run(child)).await?)
        {
            found.remove(&owner(plan, number));
        }
        Ok(found)
    }

    /// The tasks of `old` that wait for something else in `new`, and so for a restricted approval.
    pub async fn gained(
        &mut self,
        (id, run, old): (RunId, &Run, &Plan),
        new: &Plan,
        params: &Map<String, Value>,
    ) -> Result<Tasks> {
        let facts = self.inputs.url.facts(id, run);
        let scope = Scope::new(&new.workflow.timezone, params, &facts);
        let changed = (0..).zip(&old.workflow.tasks).filter_map(|(at, before)| {
            let after = awaited(new, new.task(at), Some(&scope));
            (after != awaited(old, before, Some(&scope))).then_some((at, after))
        });
        self.among(changed.collect()).await
    }

    async fn among(&mut self, waits: BTreeMap<u32, Vec<Awaited>>) -> Result<Tasks> {
        let mut found = Tasks::new();
        for (task, all) in waits {
            for awaited in all {
                if !found.contains(&task) && self.is_restricted(awaited).await? {
                    found.insert(task);
                }
            }
        }
        Ok(found)
    }

    /// What each task of a run waits for. A child that has succeeded is left out, since the run has recorded its
    /// restrictions.
    async fn waits(&self, id: RunId, run: &Run, plan: &Plan) -> Result<BTreeMap<u32, Vec<Awaited>>> {
        let (mut waits, mut unstarted) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let mut values = Map::new();
        if plan.workflow.tasks.iter().any(starts_children) {
            let keyring = &self.inputs.keyring;
            values = self.db.transact(|tx| async move { params::read(keyring, &tx, id).await }).await?.values;
            let mut unread = keys::task(id, 0)..keys::task(id, u32::MAX);
            while let Some(page) = self.db.next_page(&mut unread).await? {
                for (key, stored) in page {
                    let number = storage::tasks::number(&key)?;
                    if plan.is_handler(number) || !starts_children(plan.task(number)) {
                        continue;
                    }
                    let (task, record) = (owner(plan, number), decode::<record::Task>(&stored)?);
                    // A task's record comes before those of its items.
                    let left = unstarted.entry(task).or_insert(1_u32);
                    if let Some(items) = &record.items {
                        *left = items.count;
                    } else if record.state() == TaskState::Succeeded {
                        *left = left.saturating_sub(1);
                    } else if let Some(child) = child_of(&record)? {
                        *left = left.saturating_sub(1);
                        waits.entry(task).or_default().push(Awaited::Run(child));
                    }
                }
            }
        }
        let facts = self.inputs.url.facts(id, run);
        let scope = Scope::new(&plan.workflow.timezone, &values, &facts);
        for (at, task) in (0..).zip(&plan.workflow.tasks) {
            if task.body.waits() && unstarted.get(&at) != Some(&0) {
                waits.entry(at).or_default().extend(awaited(plan, task, Some(&scope)));
            }
        }
        Ok(waits)
    }

    async fn is_restricted(&mut self, first: Awaited) -> Result<bool> {
        let (mut unseen, mut seen) = (vec![first.clone()], BTreeSet::new());
        while let Some(next) = unseen.pop() {
            if self.open.contains(&next) || !seen.insert(next.clone()) {
                continue;
            }
            if self.restricted.contains(&next) || self.look_at(next, &mut unseen).await? {
                self.restricted.insert(first);
                return Ok(true);
            }
        }
        self.open.extend(seen);
        Ok(false)
    }

    /// Whether it has a restricted approval of its own. What it waits for in turn is added to `unseen`.
    async fn look_at(&self, target: Awaited, unseen: &mut Vec<Awaited>) -> Result<bool> {
        match target {
            Awaited::Approval => Ok(true),
            Awaited::Run(id) => {
                let (run, plan) = match self.plans.of_run(id).await {
                    Err(Error::NotFound(_) | Error::Damaged(_)) => return Ok(false),
                    found => found?,
                };
                if !run.restrictions.is_empty() {
                    return Ok(true);
                }
                unseen.extend(self.waits(id, &run, &plan).await?.into_values().flatten());
                Ok(false)
            }
            Awaited::Any { by, prefix } => {
                let may_be_named = |stored: &String| {
                    let (project, name) = Project::split(stored);
                    project == by && name.starts_with(&prefix)
                        || format!("{project}/{name}").starts_with(&prefix)
                };
                let mut unread = keys::workflows();
                while let Some(page) = self.db.next_page(&mut unread).await? {
                    let names =
                        page.iter().filter_map(|(_, stored)| Some(decode::<Version>(stored).ok()?.name));
                    let names = names.filter(may_be_named);
                    unseen.extend(names.map(|name| Awaited::Workflow {
                        by: by.clone(),
                        name,
                        task: String::new(),
                        is_child: true,
                    }));
                }
                Ok(false)
            }
            Awaited::Workflow { by, name, task, is_child } => {
                let stored = self.db.get(&keys::workflow(&name)).await?;
                let purpose = if is_child { Use::ChildRun } else { Use::Dependent };
                let plan = match self.plans.of_version_for((&by, purpose), &name, stored).await {
                    Err(Error::NotFound(_) | Error::Damaged(_)) => return Ok(false),
                    found => found?.1,
                };
                let before =
                    (!task.is_empty()).then(|| restrictions::with_ancestors(&plan, plan.find(&task).ok()));
                let tasks = (0..).zip(&plan.workflow.tasks);
                for (_, task) in
                    tasks.filter(|(at, _)| before.as_ref().is_none_or(|before| before.contains(at)))
                {
                    if rules::approval::restricted(task).is_some() {
                        return Ok(true);
                    }
                    unseen.extend(awaited(&plan, task, None));
                }
                Ok(false)
            }
        }
    }
}
