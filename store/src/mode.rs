//! What every transaction checks: the store's format, and whether a copy is being taken or a restore has closed some keys.
//!
//! Both are in one key. It is read beside a transaction's first read, so it costs no round trip, and
//! every commit conflicts on it, so none that began under one format or mode lands under another.

mod fenced;
mod header;
pub(crate) mod journal;

pub(crate) use self::fenced::FencedSnapshot;
use self::header::Header;
use crate::data::{KeyRange, counter};
use crate::{error::Error, transaction::Transaction};

/// Keys from this byte on are the store's own.
pub(crate) const RESERVED: u8 = 0xfe;
const MODE: &[u8] = &[RESERVED, 0];
/// Counts the commits of the mode's holder. Each conflicts on it, so they land in order or not at all.
pub(crate) const HOLDER_COMMITS: &[u8] = &[RESERVED, 1];

/// Holds a mode whose holder has lost it.
const NOBODY: u64 = 0;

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
        Ok(Header::decode(tx.get(MODE).await?.as_deref())?.mode)
    }

    /// How many commits the holder has made, which stands still once it has gone.
    pub async fn holder_commits(tx: &Transaction) -> Result<i64, Error> {
        Ok(counter(tx.get(HOLDER_COMMITS).await?.as_deref()))
    }

    /// Replaces the mode, and drops all that the one before had recorded. The format stays.
    pub fn write(&self, tx: &Transaction) {
        tx.clear_range(vec![RESERVED]..vec![RESERVED + 1]);
        if let Some(value) = (Header { format: 0, mode: self.clone() }).encode() {
            tx.set(MODE.to_vec(), value);
        }
    }

    /// The store's format, or 0 if none has been set. It takes no round trip after the transaction's first read.
    pub async fn format(tx: &Transaction) -> Result<u32, Error> {
        Ok(Header::decode(tx.get_implied(MODE).await?.as_deref())?.format)
    }

    /// Raises the store's format to `format`, if it is lower. Nothing lowers it. From this commit on, no transaction of a
    /// handle [for an older format](crate::Store::up_to_format) commits, whenever it began.
    ///
    /// A copy or a restore would span two formats, so its holder loses the mode. What a restore has closed stays closed.
    pub async fn raise_format(tx: &Transaction, format: u32) -> Result<(), Error> {
        let current = Header::decode(tx.get(MODE).await?.as_deref())?;
        if current.format < format {
            let mode = match current.mode {
                Self::Fence { closed, .. } => Self::Fence { holder: NOBODY, closed },
                Self::Plain | Self::Journal { .. } => Self::Plain,
            };
            mode.write(tx);
            tx.set(MODE.to_vec(), Header { format, mode }.encode().unwrap_or_default());
        }
        Ok(())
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
