//! Fitting a newer version of a workflow to a run whose records are stored under an older one's numbers.

use std::collections::HashMap;

use super::task::Task;
use super::tasks::Body;
use crate::name::quote;

/// The `later` tasks with each of `earlier` at its number there, and the number that each of `later` got.
pub(super) fn tasks(later: &[Task], earlier: &[Task]) -> Result<(Vec<Task>, Vec<u32>), String> {
    let known: HashMap<_, _> = earlier.iter().map(|task| task.name.as_str()).zip(0..).collect();
    let mut unused = earlier.len() as u32..;
    let number = |task: &Task| known.get(task.name.as_str()).copied().or_else(|| unused.next());
    let numbers: Vec<u32> = later.iter().filter_map(number).collect();

    let mut tasks: Vec<_> = earlier.iter().map(switched_off).collect();
    for (task, &number) in later.iter().zip(&numbers) {
        match tasks.get_mut(number as usize) {
            // The numbers of items follow from which tasks have them.
            Some(old) if old.for_each.is_some() != task.for_each.is_some() => {
                return Err(format!("the task {} has gained or lost its `for_each`", quote(&task.name)));
            }
            Some(old) => *old = renumbered(task, &numbers),
            None => tasks.push(renumbered(task, &numbers)),
        }
    }
    Ok((tasks, numbers))
}

pub(super) fn handlers(later: &[Task], earlier: &[Task], numbers: &[u32]) -> Vec<Task> {
    let gone = earlier.iter().filter(|old| later.iter().all(|new| new.name != old.name));
    later.iter().map(|task| renumbered(task, numbers)).chain(gone.map(switched_off)).collect()
}

fn switched_off(task: &Task) -> Task {
    Task { needs: Vec::new(), condition: None, enabled: false, body: Body::Noop, ..task.clone() }
}

fn renumbered(task: &Task, numbers: &[u32]) -> Task {
    let mut task = task.clone();
    let mut lists = vec![&mut task.needs];
    lists.extend(task.condition.as_mut().map(|condition| &mut condition.reads));
    lists.extend(task.for_each.as_mut().map(|for_each| &mut for_each.reads));
    lists.extend(task.body.ancestor_lists());
    lists.into_iter().for_each(|it| list(it, numbers));
    task
}

pub(super) fn list(tasks: &mut [u32], numbers: &[u32]) {
    tasks.iter_mut().for_each(|number| *number = numbers[*number as usize]);
    tasks.sort_unstable();
}
