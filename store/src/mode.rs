//! What every transaction checks: whether a copy is being taken, or part of the store is fenced off.
//!
//! The mode is one key. It is read beside a transaction's first read, so it costs no round trip, and
//! every commit conflicts on it, so none that began under one mode lands under another.

mod fenced;
pub(crate) mod journal;

pub(crate) use self::fenced::FencedSnapshot;
use crate::{
    error::Error,
    keys::{KeyRange, Value, pack},
    transaction::Transaction,
    writes::counter,
};

/// Keys from this byte on are the store's own.
pub(crate) const RESERVED: u8 = 0xfe;
const MODE: &[u8] = &[RESERVED, 0];
/// Counts the commits of the mode's holder. Each conflicts on it, so they land in order or not at all.
pub(crate) const HOLDER_COMMITS: &[u8] = &[RESERVED, 1];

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
    pub async fn holder_commits(tx: &Transaction) -> Result<i64, Error> {
        Ok(counter(tx.get(HOLDER_COMMITS).await?.as_deref()))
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
            closed.iter().for_each(|range| pack(&mut value, &range.start, &range.end));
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
