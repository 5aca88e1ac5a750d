//! Fitting a newer version of a workflow to a run whose records are stored under an older one's numbers.

use std::collections::HashMap;

use super::{Body, Task, Workflow};
use crate::name::quote;

impl Workflow {
    /// This workflow, with each task of `earlier` at its place there and the new ones after those. A task
    /// or a handler that is gone stays, switched off, so that its attempts can still be read.
    pub fn numbered_as(&self, earlier: &Self) -> Result<Self, String> {
        let known: HashMap<_, _> = earlier.tasks.iter().map(|task| task.name.as_str()).zip(0..).collect();
        let mut unused = earlier.tasks.len() as u32..;
        let number = |task: &Task| known.get(task.name.as_str()).copied().or_else(|| unused.next());
        let numbers: Vec<u32> = self.tasks.iter().filter_map(number).collect();

        let mut tasks: Vec<_> = earlier.tasks.iter().map(retired).collect();
        for (task, &number) in self.tasks.iter().zip(&numbers) {
            match tasks.get_mut(number as usize) {
                // The numbers of items follow from which tasks have them.
                Some(old) if old.for_each.is_some() != task.for_each.is_some() => {
                    return Err(format!("the task {} has gained or lost its `for_each`", quote(&task.name)));
                }
                Some(old) => *old = renumbered(task, &numbers),
                None => tasks.push(renumbered(task, &numbers)),
            }
        }
        let gone = earlier.handlers.iter().filter(|old| self.handlers.iter().all(|new| new.name != old.name));
        let handlers = self.handlers.iter().map(|task| renumbered(task, &numbers)).chain(gone.map(retired));
        Ok(Self { tasks, handlers: handlers.collect(), ..self.clone() })
    }
}

fn retired(task: &Task) -> Task {
    Task { needs: Vec::new(), condition: None, enabled: false, body: Body::Noop, ..task.clone() }
}

fn renumbered(task: &Task, numbers: &[u32]) -> Task {
    let mut task = task.clone();
    let mut lists = vec![&mut task.needs];
    lists.extend(task.condition.as_mut().map(|condition| &mut condition.reads));
    lists.extend(task.for_each.as_mut().map(|for_each| &mut for_each.reads));
    lists.extend(match &mut task.body {
        Body::Noop | Body::Dependent(_) => Vec::new(),
        Body::Workflow(child) => vec![&mut child.reads],
        Body::Approval(approval) => vec![&mut approval.reads],
        Body::Shell(script) | Body::Python(script) => vec![&mut script.reads, &mut script.inputs],
        Body::Http(it) => vec![&mut it.process.reads, &mut it.process.inputs],
        Body::Sql(it) | Body::Procedure(it) => vec![&mut it.process.reads, &mut it.process.inputs],
        Body::Spark(it) | Body::Flink(it) | Body::Mr(it) => {
            vec![&mut it.process.reads, &mut it.process.inputs]
        }
    });
    for list in lists {
        list.iter_mut().for_each(|number| *number = numbers[*number as usize]);
        list.sort_unstable();
    }
    task
}
