//! What every transaction obeys: whether a copy is being taken, or part of the store is fenced off.
//!
//! The mode is one key. It is read beside a transaction's first read, so it costs no round trip, and
//! every commit conflicts on it, so none that began under one mode lands under another.

use std::sync::OnceLock;

use async_trait::async_trait;

use crate::{
    Commit, Direction, Error, Key, KeyRange, Pair, Snapshot, Store, Transaction, Value, Write, counter,
    journal,
};

/// Keys from this byte on are the store's own.
pub(crate) const RESERVED: u8 = 0xfe;
const MODE: &[u8] = &[RESERVED, 0];
/// Counts the commits of the mode's holder. Each conflicts on it, so they land in order or not at all.
const TURN: &[u8] = &[RESERVED, 1];

/// A holder is named by a number that it chooses at random.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// Every commit also records what it wrote, for a [`Copier`](crate::Copier).
    Journal {
        holder: u64,
    },
    /// Only the holder may read or write `closed`.
    Fence {
        holder: u64,
        closed: Vec<KeyRange>,
    },
}

impl Mode {
    pub async fn read(tx: &Transaction) -> Result<Self, Error> {
        Self::decode(tx.get(MODE).await?)
    }

    /// How many commits the holder has made, which stands still once it has gone.
    pub async fn turns(tx: &Transaction) -> Result<i64, Error> {
        Ok(counter(tx.get(TURN).await?.as_deref()))
    }

    /// Replaces the mode, and drops all that the one before had recorded.
    pub fn write(&self, tx: &Transaction) {
        tx.clear_range(vec![RESERVED]..vec![RESERVED + 1]);
        let closed = match self {
            Self::Fence { closed, .. } => &closed[..],
            _ => &[],
        };
        if let Some(holder) = self.holder() {
            let mut value = holder.to_be_bytes().to_vec();
            closed.iter().for_each(|range| journal::pack(&mut value, &range.start, &range.end));
            tx.set(MODE.to_vec(), value);
        }
    }

    fn decode(value: Option<Value>) -> Result<Self, Error> {
        let Some(value) = value else { return Ok(Self::Plain) };
        let (holder, closed) = value.split_first_chunk().ok_or_else(journal::damaged)?;
        let (holder, closed) = (u64::from_be_bytes(*holder), journal::unpack(closed)?);
        Ok(if closed.is_empty() { Self::Journal { holder } } else { Self::Fence { holder, closed } })
    }

    pub fn holder(&self) -> Option<u64> {
        match self {
            Self::Plain => None,
            Self::Journal { holder } | Self::Fence { holder, .. } => Some(*holder),
        }
    }

    /// Whether `caller` may go on with an operation that `touches` some ranges.
    fn admit(&self, caller: Option<u64>, touches: impl Fn(&KeyRange) -> bool) -> Result<(), Error> {
        let refusal = match (self, caller) {
            (_, Some(_)) if caller != self.holder() => "this backup or restore was given up or taken over",
            (Self::Fence { closed, .. }, None) if closed.iter().any(touches) => {
                "a restore is under way, or was cut short and must be run again"
            }
            _ => return Ok(()),
        };
        Err(Error::Unavailable(refusal.into()))
    }
}

impl Store {
    /// Returns to [`Mode::Plain`] if `holder` has the mode, and says whether the store is now plain.
    pub async fn release(&self, holder: u64) -> Result<bool, Error> {
        self.transact(|tx| async move {
            let current = Mode::read(&tx).await?.holder();
            if current == Some(holder) {
                Mode::Plain.write(&tx);
            }
            Ok(current.is_none_or(|current| current == holder))
        })
        .await
    }
}

/// Commits nothing but the proof that the holder is still there.
pub(crate) fn take_turn(tx: &Transaction) {
    tx.add(TURN.to_vec(), 1);
}

/// A backend's snapshot, made to obey the mode.
pub(crate) struct Obeying {
    inner: Box<dyn Snapshot>,
    caller: Option<u64>,
    mode: OnceLock<Mode>,
}

impl Obeying {
    pub(crate) fn new(inner: Box<dyn Snapshot>, caller: Option<u64>) -> Self {
        Self { inner, caller, mode: OnceLock::new() }
    }

    async fn mode(&self) -> Result<&Mode, Error> {
        match self.mode.get() {
            Some(mode) => Ok(mode),
            None => self.learn(self.inner.get(&[MODE]).await?.pop().flatten()),
        }
    }

    fn learn(&self, value: Option<Value>) -> Result<&Mode, Error> {
        let mode = Mode::decode(value)?;
        Ok(self.mode.get_or_init(|| mode))
    }
}

#[async_trait]
impl Snapshot for Obeying {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let (mode, values) = match self.mode.get() {
            Some(mode) => (mode, self.inner.get(keys).await?),
            None => {
                let mut values = self.inner.get(&[keys, &[MODE]].concat()).await?;
                (self.learn(values.pop().flatten())?, values)
            }
        };
        let holds = |range: &KeyRange, key: &[u8]| *range.start <= *key && *key < *range.end;
        mode.admit(self.caller, |closed| keys.iter().any(|key| holds(closed, key)))?;
        Ok(values)
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        let (mode, pairs) =
            futures::future::try_join(self.mode(), self.inner.range(range, limit, direction)).await?;
        mode.admit(self.caller, |closed| closed.start < range.end && range.start < closed.end)?;
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, mut commit: Commit) -> Result<(), Error> {
        let mode = self.mode().await?;
        mode.admit(self.caller, |closed| commit.writes.touches(closed))?;
        commit.read_keys.push(Key::from(MODE));
        if self.caller.is_some() {
            commit.read_keys.push(Key::from(TURN));
            commit.writes.push(Key::from(TURN), Write::Add(1));
        } else if matches!(mode, Mode::Journal { .. }) {
            journal::record(&mut commit.writes);
        }
        self.inner.commit(commit).await
    }
}
