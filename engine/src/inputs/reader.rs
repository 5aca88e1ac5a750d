//! Reading a task's params and item, and the true outputs and results of the tasks that it names.
//!
//! A task reads its ancestors whole. An item does not, nor does a group's task those outside its group,
//! or each would pay for all that its ancestors hold: it
//! gets large outputs from a cache, and reads only the results that its expressions turn out to look at.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use futures::future::try_join_all;
use porpoise_schema::RunId;
use porpoise_schema::expr::{Ancestor, Expressions, Item, Outputs, Results, TaskFacts};
use porpoise_schema::keys::{self, Sealed};
use porpoise_schema::record::{self, Unmasked};
use porpoise_store::{Direction, Transaction};
use serde_json::{Map, Value, value::RawValue};

use super::cache::{self, InputCache};
use super::lineage::Above;
use super::params::{self, Params};
use super::scope::{Ancestors, PublicUrl, TaskInputs};
use crate::encryption::{self, Keyring};
use crate::error::{Error, Result, damaged};
use crate::plan::Plan;
use crate::storage::tasks::{Detail, read_outputs};
use crate::storage::{self, parse_object};

/// An item reads an ancestor whole up to this size.
pub(crate) const SMALL_BYTES: u64 = 8 << 10;
/// An expression that still misses a result after this many rounds is going through them all.
const MAX_ROUNDS: usize = 8;

/// What every [`Reader`] of a gateway shares.
pub(crate) struct Inputs {
    pub keyring: Arc<Keyring>,
    pub url: PublicUrl,
    pub cache: InputCache,
}

/// The tasks whose outputs an attempt of `task` is given, ascending.
pub(crate) fn given_ancestors(plan: &Plan, task: u32) -> Vec<u32> {
    let spec = plan.task(task);
    // Giving each item all that its task needs would make their cost grow with their number.
    let gets_needs = plan.item(task).is_none() && spec.body.input_holds_needs();
    let mut given = [if gets_needs { &spec.needs[..] } else { &[] }, spec.body.reads()].concat();
    given.sort_unstable();
    given.dedup();
    given
}

/// The outputs of a task or an item.
struct Decrypted {
    object: Map<String, Value>,
    secrets: Vec<String>,
    is_lost: bool,
}

impl Decrypted {
    fn prepare(&self) -> Outputs {
        if self.is_lost { Outputs::masked(&self.object) } else { Outputs::new(&self.object) }
    }
}

/// Its methods give `None`, and read no further, where they would pass `limit`.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub inputs: &'a Inputs,
    pub tx: &'a Transaction,
    pub id: RunId,
    pub run: &'a record::Run,
    pub plan: &'a Plan,
    /// If the run is a group's.
    pub above: &'a [Above],
    pub limit: u64,
}

impl<'a> Reader<'a> {
    fn of(&self, above: &'a Above) -> Self {
        Self { id: above.id, run: &above.run, plan: &above.plan, above: &[], ..*self }
    }

    /// It names no secrets yet.
    pub async fn own(&self, task: u32) -> Result<TaskInputs> {
        let top = self.above.last().map_or(*self, |top| self.of(top));
        let (Params { values: params, secrets: mut inherited }, item) =
            tokio::try_join!(top.params(), self.item(task))?;
        let (item, in_item) = item.unzip();
        inherited.extend(in_item.into_iter().flatten());
        let (mut run, mut groups) = (self.inputs.url.facts(top.id, top.run), Vec::new());
        if top.run.has_given {
            run.given = Box::pin(storage::given::read(self.tx, top.id, top.run)).await?;
        }
        for above in self.above {
            let found = Box::pin(self.of(above).item(above.task)).await.map_err(|error| match error {
                Error::Damaged(_) => Error::Conflict("its group no longer has its item".into()),
                error => error,
            });
            if let Some((item, secrets)) = found? {
                groups.push((above.plan.task(above.task).name.clone(), item));
                inherited.extend(secrets);
            }
        }
        let item = item.or_else(|| groups.first().map(|(_, item)| item.clone()));
        Ok(TaskInputs { params, run, item, groups, inherited, named: BTreeMap::new() })
    }

    async fn params(&self) -> Result<Params> {
        if !self.plan.workflow.has_params() {
            return Ok(Params::default());
        }
        params::read(&self.inputs.keyring, self.tx, self.id).await
    }

    /// `None` if `task` is not an item. It comes with the texts in its page that people must not see.
    async fn item(&self, task: u32) -> Result<Option<(Item, Vec<String>)>> {
        let Some((owner, index)) = self.plan.item(task) else { return Ok(None) };
        let (tx, id, broken) = (self.tx, self.id, || damaged("a page of items"));
        let pages = keys::items(id, owner, index)..keys::items(id, owner, u32::MAX);
        let (key, mut page) =
            tx.snapshot_range(pages, 1, Direction::Forward).await?.pop().ok_or_else(broken)?;
        let ((_, last), mut secrets) = (keys::parse_numbered(&key).ok_or_else(broken)?, Vec::new());
        if page.is_empty() {
            let chunks = Sealed::items(id, owner, last).chunks();
            let found = encryption::sealed::unseal(&self.inputs.keyring, tx, chunks, |_| "its item".into());
            let (_, sealed) = found.await?.pop().ok_or_else(broken)?;
            (page, secrets) = (sealed.json, sealed.secrets);
        }
        let items = serde_json::from_slice::<Vec<&RawValue>>(&page).unwrap_or_default();
        let item = items.into_iter().nth_back((last - index) as usize);
        let value = item.and_then(|item| serde_json::from_str(item.get()).ok()).ok_or_else(broken)?;
        Ok(Some((Item { index, value }, secrets)))
    }

    pub async fn whole(&self, records: &[(u32, record::Task)]) -> Result<Option<Ancestors>> {
        let bytes = records.iter().map(|(_, record)| Detail::Results.bytes(record)).sum();
        if bytes > self.limit {
            return Ok(None);
        }
        let mut read = Ancestors { bytes, ..Ancestors::default() };
        for ((task, record), outputs) in records.iter().zip(self.outputs(records).await?) {
            let (name, state) = (self.plan.name(*task).into_owned(), record.state());
            let results = match &record.items {
                Some(items) => Some(self.results(*task, 0..items.count).await?.0),
                None => None,
            };
            let all = || results.iter().flatten().chain([&outputs]);
            read.secrets.extend(all().flat_map(|decrypted| decrypted.secrets.clone()));
            if all().any(|decrypted| decrypted.is_lost) {
                let results = results.as_ref().map(|all| {
                    let results = Results::new(all.len() as u32);
                    results.extend((0..).zip(all.iter().map(Decrypted::prepare)));
                    Arc::new(results)
                });
                read.prepared.push(Ancestor {
                    name: name.clone(),
                    state,
                    outputs: outputs.prepare(),
                    results,
                });
            }
            let results =
                results.map(|all| all.into_iter().map(|decrypted| decrypted.object.into()).collect());
            read.whole.push(TaskFacts { name, state, outputs: outputs.object, results });
        }
        Ok(Some(read))
    }

    /// Adds to `read` as much of `records`, and of the tasks that are named above, as `expressions` look at, given the
    /// task's `own` inputs. Those of up to `small_bytes` are read whole.
    pub async fn as_needed(
        &self,
        (mut read, records): (Ancestors, &[(u32, record::Task)]),
        small_bytes: u64,
        expressions: impl FnOnce() -> Expressions,
        own: &TaskInputs,
    ) -> Result<Option<Ancestors>> {
        let (mut large, above) =
            (Vec::new(), self.above.iter().map(|above| (self.of(above), &above.named[..])));
        for (reader, records) in Vec::from_iter([(*self, records)].into_iter().chain(above)) {
            let is_small = |(_, record): &(u32, record::Task)| Detail::Results.bytes(record) <= small_bytes;
            let small = Vec::from_iter(records.iter().filter(|it| is_small(it)).cloned());
            let Some(whole) = reader.whole(&small).await? else { return Ok(None) };
            read.extend(whole);
            large.extend(records.iter().filter(|it| !is_small(it)).map(|named| (reader, named)));
        }
        // Those that are cached count too, so that no answer depends on the cache.
        let own_bytes: u64 = large.iter().map(|(_, (_, record))| Detail::Unmasked.bytes(record)).sum();
        let Some(limit) = self.limit.checked_sub(read.bytes + own_bytes) else { return Ok(None) };
        let mut loops = Vec::new();
        for (reader, named @ (task, record)) in large {
            let outputs = reader.cached_outputs(named, &mut read).await?;
            let results = record.items.as_ref().map(|items| Arc::new(Results::new(items.count)));
            loops.extend(results.clone().map(|results| ((reader, named), results)));
            let name = reader.plan.name(*task).into_owned();
            read.prepared.push(Ancestor { name, state: record.state(), outputs, results });
        }
        if loops.is_empty() {
            return Ok(Some(read));
        }
        let (expressions, limit) = (expressions(), read.bytes + limit);
        for round in 1.. {
            expressions.values(&own.scope(self.plan, &read));
            let missed = loops.iter().map(|(named, results)| (*named, results, results.take_missed()));
            let missed = Vec::from_iter(missed.filter(|(.., indexes)| !indexes.is_empty()));
            if missed.is_empty() {
                break;
            }
            for ((reader, (task, record)), results, indexes) in missed {
                let count = record.items.as_ref().map_or(0, |items| items.count);
                let mut ranges = Vec::from_iter(indexes.into_iter().map(|index| index..index + 1));
                if round > MAX_ROUNDS || ranges.len() > MAX_ROUNDS * 8 {
                    read.bytes += Detail::Results.bytes(record);
                    ranges = Vec::from_iter(std::iter::once(0..count));
                }
                for range in ranges {
                    if read.bytes > limit {
                        return Ok(None);
                    }
                    let (decrypted, bytes) = reader.results(*task, range.clone()).await?;
                    read.bytes += if range.len() == 1 { bytes } else { 0 };
                    results.extend(range.zip(decrypted.iter().map(Decrypted::prepare)));
                    read.secrets.extend(decrypted.into_iter().flat_map(|decrypted| decrypted.secrets));
                }
            }
        }
        Ok(Some(read))
    }

    async fn cached_outputs(&self, named: &(u32, record::Task), read: &mut Ancestors) -> Result<Outputs> {
        let key = cache::key(self.id, named);
        let entry = match self.inputs.cache.outputs.get(&key) {
            Some((entry, _)) => entry,
            None => {
                let decrypted = self.outputs(std::slice::from_ref(named)).await?.remove(0);
                read.bytes += Detail::Unmasked.bytes(&named.1);
                let bytes = cache::weight(&decrypted.object, &decrypted.secrets);
                let entry = Arc::new((decrypted.prepare(), decrypted.secrets));
                self.inputs.cache.outputs.insert(key, (entry.clone(), bytes));
                entry
            }
        };
        let (outputs, secrets) = &*entry;
        read.secrets.extend(secrets.iter().cloned());
        Ok(outputs.clone())
    }

    async fn outputs(&self, records: &[(u32, record::Task)]) -> Result<Vec<Decrypted>> {
        let sealed =
            records.iter().filter(|(_, record)| record.sealed_bytes > 0).map(|(task, _)| async move {
                let found = self.unseal(*task..task + 1).await?.remove(task);
                found
                    .map(|it| (*task, it))
                    .ok_or_else(|| damaged("the encrypted outputs of a task are missing"))
            });
        let (masked, sealed) =
            tokio::try_join!(read_outputs(self.tx, self.id, records), try_join_all(sealed))?;
        let mut sealed = BTreeMap::from_iter(sealed);
        records.iter().zip(masked).map(|((task, _), masked)| self.open(masked, sealed.remove(task))).collect()
    }

    /// Also gives their size.
    async fn results(&self, task: u32, indexes: Range<u32>) -> Result<(Vec<Decrypted>, u64)> {
        let items = self.plan.item_id(task, indexes.start)..self.plan.item_id(task, indexes.end);
        let masked =
            self.tx.snapshot_range(keys::outputs_of(self.id, items.clone()), usize::MAX, Direction::Forward);
        let (chunks, mut sealed) = tokio::try_join!(async { Ok(masked.await?) }, self.unseal(items.clone()))?;
        let mut masked = vec![Vec::new(); items.len()];
        for (key, chunk) in chunks {
            let (item, _) = keys::parse_numbered(&key).ok_or_else(|| damaged("the key of an output"))?;
            masked[(item - items.start) as usize].extend(chunk);
        }
        let bytes: usize = masked.iter().chain(sealed.values().map(|it| &it.json)).map(Vec::len).sum();
        let decrypted =
            items.zip(masked).map(|(item, json)| self.open(parse_object(&json)?, sealed.remove(&item)));
        Ok((decrypted.collect::<Result<_, _>>()?, bytes as u64))
    }

    async fn unseal(&self, tasks: Range<u32>) -> Result<BTreeMap<u32, Unmasked>> {
        let range = Sealed::outputs(self.id, tasks.start).until(Sealed::outputs(self.id, tasks.end));
        let what = |task| format!("an output of task {:?}", self.plan.name(task));
        encryption::sealed::unseal(&self.inputs.keyring, self.tx, range, what).await.map(BTreeMap::from_iter)
    }

    fn may_hold_secrets(&self) -> bool {
        let mut scripts = self.plan.workflow.every_task().filter_map(|task| task.body.script());
        self.run.parent.is_some() || scripts.any(|script| !script.secrets.is_empty())
    }

    fn open(&self, masked: Map<String, Value>, sealed: Option<Unmasked>) -> Result<Decrypted> {
        Ok(match sealed {
            Some(Unmasked { json, secrets, is_lost: false }) => {
                Decrypted { object: parse_object(&json)?, secrets, is_lost: false }
            }
            // Where no secret can have come in, the stars are the task's own.
            lost => {
                let is_lost = lost.is_some() && self.may_hold_secrets();
                Decrypted { object: masked, secrets: Vec::new(), is_lost }
            }
        })
    }
}
