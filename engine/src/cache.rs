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

/// Many who miss at once load once. Loading can evict the very value that it brings, which an insert never does.
pub(crate) async fn get_or_load<T, E>(
    cache: &Cache<T>,
    key: Digest,
    load: impl Future<Output = Result<(Arc<T>, usize), E>>,
) -> Result<Arc<T>, E> {
    let entry = cache.get_or_insert_async(&key, load).await?;
    if !cache.contains_key(&key) {
        cache.insert(key, entry.clone());
    }
    Ok(entry.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn two_large_values_in_use_stay_in_a_cache_that_was_full_of_others() {
        let cache = bounded::<()>(1000);
        let names = (0..200).map(|round| (round % 100, 10)).chain((0..8).map(|round| (200 + round % 2, 450)));
        for (name, bytes) in names {
            get_or_load(&cache, Digest([name; 32]), async { Ok::<_, ()>((Arc::default(), bytes)) })
                .await
                .unwrap();
            assert!(cache.contains_key(&Digest([name; 32])) && cache.weight() <= 1000);
        }
        assert!([200, 201].iter().all(|&name| cache.contains_key(&Digest([name; 32]))));
    }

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
