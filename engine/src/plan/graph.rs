//! A workflow's edges, both ways, in the orders that the engine walks them.

use porpoise_schema::workflow::Task;

/// Stands for the run itself: the first tasks are its successors, and the last tasks its needs. So
/// starting a run is a fan-out and ending it is a join, and neither needs a counter that every task
/// would conflict on.
pub(crate) const RUN: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Graph {
    /// In the order of claims, so that a fan-out that takes several pages still queues the most
    /// urgent tasks first.
    successors: Vec<Vec<u32>>,
    /// In the opposite order. A join watches one need at a time, and the one claimed last tends to
    /// end last, so most needs end without writing anything that another would conflict on.
    needs: Vec<Vec<u32>>,
}

impl Graph {
    pub(crate) fn new(tasks: &[Task]) -> Self {
        let mut graph =
            Self { successors: vec![Vec::new(); tasks.len() + 1], needs: vec![Vec::new(); tasks.len() + 1] };
        let mut in_claim_order: Vec<u32> = (0..tasks.len() as u32).collect();
        in_claim_order.sort_by_key(|&task| tasks[task as usize].priority);

        for &task in &in_claim_order {
            let needs = tasks[task as usize].needs.as_slice();
            for &need in if needs.is_empty() { &[RUN] } else { needs } {
                graph.successors[position(need)].push(task);
            }
        }
        for &task in in_claim_order.iter().rev() {
            let successors = &mut graph.successors[position(task)];
            if successors.is_empty() {
                successors.push(RUN);
            }
            for &successor in &*successors {
                graph.needs[position(successor)].push(task);
            }
        }
        graph
    }

    pub(crate) fn successors(&self, node: u32) -> &[u32] {
        &self.successors[position(node)]
    }

    pub(crate) fn needs(&self, node: u32) -> &[u32] {
        &self.needs[position(node)]
    }

    /// At most `count` needs of `node`, after the first `joined`.
    pub(crate) fn needs_after(&self, node: u32, joined: u32, count: usize) -> &[u32] {
        slice(self.needs(node), joined, count)
    }
}

/// At most `count` nodes, after the first `offset`.
pub(crate) fn slice(nodes: &[u32], offset: u32, count: usize) -> &[u32] {
    let rest = nodes.get(offset as usize..).unwrap_or_default();
    &rest[..count.min(rest.len())]
}

/// [`RUN`] comes first.
fn position(node: u32) -> usize {
    node.wrapping_add(1) as usize
}
