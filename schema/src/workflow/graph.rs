//! Order, cycles and ancestry among tasks. Nothing here recurses, so depth costs no stack.

/// An acyclic graph, given as each task's needs.
pub(super) struct Graph<'a> {
    needs: Vec<&'a [u32]>,
    /// Every task comes after all that it needs.
    order: Vec<u32>,
}

impl<'a> Graph<'a> {
    /// Fails with a cycle, in which each task needs the next and the last needs the first.
    pub fn new(needs: Vec<&'a [u32]>) -> Result<Self, Vec<u32>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            Unseen,
            OnPath,
            Done,
        }
        let mut visits = vec![Visit::Unseen; needs.len()];
        let mut order = Vec::with_capacity(needs.len());
        let mut path = Vec::new();
        for root in 0..needs.len() {
            if visits[root] == Visit::Unseen {
                visits[root] = Visit::OnPath;
                path.push((root as u32, needs[root].iter()));
            }
            while let Some((task, unvisited)) = path.last_mut() {
                match unvisited.next().map(|&need| (need, visits[need as usize])) {
                    Some((_, Visit::Done)) => {}
                    Some((need, Visit::Unseen)) => {
                        visits[need as usize] = Visit::OnPath;
                        path.push((need, needs[need as usize].iter()));
                    }
                    Some((need, Visit::OnPath)) => {
                        return Err(path
                            .iter()
                            .map(|&(task, _)| task)
                            .skip_while(|&task| task != need)
                            .collect());
                    }
                    None => {
                        visits[*task as usize] = Visit::Done;
                        order.push(*task);
                        path.pop();
                    }
                }
            }
        }
        Ok(Self { needs, order })
    }

    /// Of the pairs `(task, other)`, those in which `other` is not an ancestor of `task`.
    ///
    /// Direct needs and a spanning forest settle chains and trees at once. The rest take one pass for
    /// every 64 distinct ancestors, over just the tasks that lie between them and their readers.
    pub fn non_ancestors(&self, mut pairs: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
        pairs.retain(|&(task, other)| self.needs[task as usize].binary_search(&other).is_err());
        if pairs.is_empty() {
            return pairs;
        }
        let subtrees = self.spanning_forest();
        pairs.retain(|&(task, other)| {
            task == other || !subtrees[other as usize].contains(&subtrees[task as usize].start)
        });

        let mut rank = vec![0; self.order.len()];
        for (position, &task) in self.order.iter().enumerate() {
            rank[task as usize] = position;
        }
        pairs.sort_unstable_by_key(|&(_, other)| rank[other as usize]);
        let by_ancestor: Vec<_> = pairs.chunk_by(|a, b| a.1 == b.1).collect();
        let mut non_ancestors = Vec::new();
        // Bit n of a task's word: the batch's nth ancestor is that task, or an ancestor of it.
        let mut reached = vec![0_u64; self.order.len()];
        for batch in by_ancestor.chunks(64) {
            let first = rank[batch[0][0].1 as usize];
            let members = batch.iter().flat_map(|pairs| *pairs).flat_map(|&(task, other)| [task, other]);
            let window = &self.order[first..=members.map(|task| rank[task as usize]).fold(first, usize::max)];
            for (bit, pairs) in batch.iter().enumerate() {
                reached[pairs[0].1 as usize] = 1 << bit;
            }
            for &task in window {
                reached[task as usize] |=
                    self.needs[task as usize].iter().fold(0, |bits, &need| bits | reached[need as usize]);
            }
            for (bit, pairs) in batch.iter().enumerate() {
                non_ancestors.extend(
                    pairs
                        .iter()
                        .filter(|&&(task, other)| task == other || reached[task as usize] >> bit & 1 == 0),
                );
            }
            window.iter().for_each(|&task| reached[task as usize] = 0);
        }
        non_ancestors.sort_unstable();
        non_ancestors
    }

    /// Hangs each task under its deepest need, and numbers the tasks so that each subtree is a range
    /// that starts at its root.
    fn spanning_forest(&self) -> Vec<std::ops::Range<u32>> {
        let count = self.order.len();
        let (mut depth, mut parent) = (vec![0_u32; count], vec![None; count]);
        for task in self.order.iter().map(|&task| task as usize) {
            parent[task] = self.needs[task].iter().map(|&need| need as usize).max_by_key(|&need| depth[need]);
            depth[task] = parent[task].map_or(0, |parent| depth[parent] + 1);
        }
        let mut size = vec![1_u32; count];
        for &task in self.order.iter().rev() {
            if let Some(parent) = parent[task as usize] {
                size[parent] += size[task as usize];
            }
        }
        // A range grows as its children take their numbers from its end.
        let mut ranges = vec![0..0; count];
        let mut next_root = 0;
        for task in self.order.iter().map(|&task| task as usize) {
            let next = parent[task].map_or(&mut next_root, |parent| &mut ranges[parent].end);
            let start = *next;
            *next += size[task];
            ranges[task] = start..start + 1;
        }
        ranges
    }
}
