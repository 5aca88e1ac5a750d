use std::ops::Sub;

/// What a [`Store`](crate::Store) has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Transactions that wrote and were acknowledged.
    pub commits: u64,
    /// Commits refused because of a conflict.
    pub conflicts: u64,
    pub keys_read: u64,
    pub keys_written: u64,
    /// The size of the commits, as their limit counts it.
    pub bytes_committed: u64,
}

impl Sub for Stats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            commits: self.commits - earlier.commits,
            conflicts: self.conflicts - earlier.conflicts,
            keys_read: self.keys_read - earlier.keys_read,
            keys_written: self.keys_written - earlier.keys_written,
            bytes_committed: self.bytes_committed - earlier.bytes_committed,
        }
    }
}
