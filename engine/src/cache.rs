//! Caches that are bounded by the memory of their values.

use std::sync::Arc;

use porpoise_schema::Digest;
use quick_cache::{OptionsBuilder, Weighter, sync};

/// Each value is kept with its size in bytes.
pub(crate) type Cache<T> = sync::Cache<Digest, (Arc<T>, usize), BySize>;

#[derive(Clone)]
pub(crate) struct BySize;

impl<T> Weighter<Digest, (T, usize)> for BySize {
    fn weight(&self, _: &Digest, (_, bytes): &(T, usize)) -> u64 {
        *bytes as u64
    }
}

/// It has one shard, so that a single value may take nearly all of `bytes`.
pub(crate) fn bounded<T>(bytes: usize) -> Cache<T> {
    let mut options = OptionsBuilder::new();
    let options = options.shards(1).estimated_items_capacity(1024).weight_capacity(bytes as u64).build();
    Cache::with_options(options.expect("they are valid"), BySize, Default::default(), Default::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_keeps_its_bound_and_the_newest_value_that_fits() {
        let cache = bounded::<()>(1000);
        for (name, bytes) in (0..).zip([400, 400, 900, 10, 1001, 400]) {
            cache.insert(Digest([name; 32]), (Arc::default(), bytes));
            assert_eq!(cache.contains_key(&Digest([name; 32])), bytes < 1000);
            assert!(cache.weight() <= 1000);
        }
    }
}
