//! Limits, and what people do to runs.

use prost::Message;

/// A pool, or the runs of a workflow that share a concurrency key. Whoever asks for a slot or releases one writes it.
#[derive(Clone, PartialEq, Message)]
pub struct Semaphore {
    /// None for a pool that tasks name and nobody has made.
    #[prost(uint32, optional, tag = "1")]
    pub limit: Option<u32>,
    #[prost(uint32, tag = "2")]
    pub held: u32,
    #[prost(uint64, tag = "3")]
    pub waiting: u64,
    #[prost(int64, optional, tag = "4")]
    pub updated_at: Option<i64>,
    #[prost(string, optional, tag = "5")]
    pub updated_by: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Action {
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(string, tag = "2")]
    pub by: String,
    /// As the API names it.
    #[prost(string, tag = "3")]
    pub action: String,
    #[prost(string, optional, tag = "4")]
    pub task: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub detail: Option<String>,
}

/// The tasks that a run's latest retry runs again.
#[derive(Clone, PartialEq, Message)]
pub struct RetrySet {
    /// A bit for each task, least significant first.
    #[prost(bytes = "vec", tag = "1")]
    bits: Vec<u8>,
    /// Those among them whose items, or whose groups' tasks, that succeeded stand, ascending.
    #[prost(uint32, repeated, tag = "2")]
    pub partly: Vec<u32>,
}

impl RetrySet {
    pub fn has(&self, task: u32) -> bool {
        self.bits.get(task as usize / 8).is_some_and(|byte| byte >> (task % 8) & 1 == 1)
    }

    /// Returns whether it is new.
    pub fn insert(&mut self, task: u32) -> bool {
        let (is_new, at) = (!self.has(task), task as usize / 8);
        self.bits.resize(self.bits.len().max(at + 1), 0);
        self.bits[at] |= 1 << (task % 8);
        is_new
    }

    /// Ascending.
    pub fn tasks_from(&self, first: u32) -> impl Iterator<Item = u32> {
        (first..8 * self.bits.len() as u32).filter(|&task| self.has(task))
    }
}
