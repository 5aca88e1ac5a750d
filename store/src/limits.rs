//! FoundationDB's limits, enforced on every backend so that what passes on a laptop passes on a cluster.

use std::time::Duration;

pub const MAX_KEY_BYTES: usize = 10_000 - MAX_PREFIX_BYTES;
pub const MAX_VALUE_BYTES: usize = 100_000;
pub const MAX_TRANSACTION_BYTES: usize = 10_000_000;
pub const MAX_AGE: Duration = Duration::from_secs(5);

/// What a backend may put before each key.
pub const MAX_PREFIX_BYTES: usize = 32;
