//! Finding a plan's [gates](crate::rules::gates), which takes the plans of all the workflows that it waits for.

use std::collections::BTreeSet;

use porpoise_schema::record::{self, Version};
use porpoise_schema::workflow::{Body, Task, Use};
use porpoise_schema::{Project, RunId, RunState, keys};

use crate::error::{Error, Result, damaged};
use crate::rules::{self, gates::Tasks};
use crate::storage::{Db, decode};
use crate::{plan::Plan, plans::Plans};

/// What a task of some project waits for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Awaited {
    /// By its stored name. An empty `task` stands for the whole run.
    Workflow { by: Project, name: String, task: String, is_child: bool },
    /// An expression gives its name, so it may be any whose stored name starts so.
    Any { by: Project, prefix: String },
}

fn awaited(plan: &Plan, task: &Task) -> Vec<Awaited> {
    let by = || plan.project.clone();
    match &task.body {
        _ if !task.enabled => Vec::new(),
        Body::Workflow(child) => vec![match child.literal_name() {
            Some(name) => Awaited::Workflow {
                by: by(),
                name: plan.project.resolve(name),
                task: String::new(),
                is_child: true,
            },
            None => Awaited::Any { by: by(), prefix: plan.project.resolve(child.name_prefix()) },
        }],
        body => Vec::from_iter(body.upstreams().iter().map(|it| Awaited::Workflow {
            by: by(),
            name: it.workflow.clone(),
            task: it.task.clone(),
            is_child: false,
        })),
    }
}

/// One request's search. It looks at the latest version of each workflow.
pub(super) struct Gates<'a> {
    db: &'a Db,
    plans: &'a Plans,
    /// What is known to wait for a restricted approval, and what is known not to.
    restricted: BTreeSet<Awaited>,
    open: BTreeSet<Awaited>,
}

impl<'a> Gates<'a> {
    pub fn new(db: &'a Db, plans: &'a Plans) -> Self {
        Self { db, plans, restricted: BTreeSet::new(), open: BTreeSet::new() }
    }

    pub async fn of(&mut self, plan: &Plan) -> Result<Tasks> {
        let mut gates = rules::gates::approvals(plan);
        for (at, task) in (0..).zip(&plan.workflow.tasks) {
            for awaited in awaited(plan, task) {
                if self.is_restricted(awaited).await? {
                    gates.insert(at);
                }
            }
        }
        Ok(gates)
    }

    /// The same for marking one task. The child run that it has had says more than its workflow's latest version, and
    /// one that has succeeded since has had its approvals.
    pub async fn for_marking(&mut self, plan: &Plan, number: u32, record: &record::Task) -> Result<Tasks> {
        let mut gates = self.of(plan).await?;
        let child = record
            .attempt
            .as_ref()
            .filter(|it| it.number > record.earlier)
            .and_then(|it| it.child.as_deref());
        let Some(child) = child.filter(|_| !plan.is_handler(number)) else { return Ok(gates) };
        let (child, its_plan) = match self.plans.of_run(RunId::try_from(child).map_err(damaged)?).await {
            Err(Error::NotFound(_) | Error::Damaged(_)) => return Ok(gates),
            found => found?,
        };
        let task = plan.item(number).map_or(number, |(owner, _)| owner);
        if child.state() == RunState::Succeeded || self.of(&its_plan).await?.is_empty() {
            gates.remove(&task);
        } else {
            gates.insert(task);
        }
        Ok(gates)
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
            Awaited::Any { by, prefix } => {
                let mut unread = keys::workflows_in(&Project::of(&prefix));
                while let Some(page) = self.db.next_page(&mut unread).await? {
                    let names =
                        page.iter().filter_map(|(_, stored)| Some(decode::<Version>(stored).ok()?.name));
                    let names = names.filter(|name| name.starts_with(&prefix));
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
                    (!task.is_empty()).then(|| rules::gates::with_ancestors(&plan, plan.find(&task).ok()));
                let tasks = (0..).zip(&plan.workflow.tasks);
                for (_, task) in
                    tasks.filter(|(at, _)| before.as_ref().is_none_or(|before| before.contains(at)))
                {
                    if rules::approval::restricted(task).is_some() {
                        return Ok(true);
                    }
                    unseen.extend(awaited(&plan, task));
                }
                Ok(false)
            }
        }
    }
}
