//! The order of a workflow's tasks, and which follow which.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Task;

/// Each after all that it needs, and otherwise in the export's order.
pub(super) fn sorted(tasks: Vec<Task>) -> Result<Vec<Task>, String> {
    let followers = followers(&tasks);
    let mut waiting: Vec<usize> = tasks.iter().map(|task| task.needs.len()).collect();
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&task| waiting[task] == 0).map(Reverse).collect();
    let (mut ranks, mut placed) = (vec![0; tasks.len()], 0);
    while let Some(Reverse(task)) = ready.pop() {
        (ranks[task], placed) = (placed, placed + 1);
        for &follower in &followers[task] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then_some(Reverse(follower)));
        }
    }
    if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
        return Err(format!("the task {:?} is in a cycle, or follows one", tasks[stuck].name));
    }
    let mut ranked: Vec<_> = ranks.iter().zip(tasks).collect();
    ranked.sort_by_key(|&(&rank, _)| rank);
    let renumber = |(_, mut task): (_, Task)| {
        task.needs.iter_mut().for_each(|need| *need = ranks[*need]);
        task.needs.sort_unstable();
        task
    };
    Ok(ranked.into_iter().map(renumber).collect())
}

fn followers(tasks: &[Task]) -> Vec<Vec<usize>> {
    let mut followers = vec![Vec::new(); tasks.len()];
    for (position, task) in tasks.iter().enumerate() {
        task.needs.iter().for_each(|&need| followers[need].push(position));
    }
    followers
}

/// For each task, one bit for each task before it.
pub(crate) struct Ancestry(Vec<Vec<u64>>);

impl Ancestry {
    pub fn of(sorted: &[Task]) -> Self {
        let mut rows: Vec<Vec<u64>> = Vec::with_capacity(sorted.len());
        for (position, task) in sorted.iter().enumerate() {
            let mut row = vec![0; position.div_ceil(64)];
            for &need in &task.needs {
                row.iter_mut().zip(&rows[need]).for_each(|(own, inherited)| *own |= inherited);
                row[need / 64] |= 1 << (need % 64);
            }
            rows.push(row);
        }
        Self(rows)
    }

    pub fn follows(&self, task: usize, ancestor: usize) -> bool {
        ancestor < task && self.0[task][ancestor / 64] & (1 << (ancestor % 64)) != 0
    }
}
