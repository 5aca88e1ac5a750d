//! What is kept so that projects get their shares of workers.

use prost::Message;

/// It exists while there are projects. Every commit that finds it counts the attempts that it begins and ends.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sharing {
    /// The attempts that were running before it have been counted too.
    #[prost(bool, tag = "1")]
    pub is_complete: bool,
}

/// Where a running attempt is counted. One that has none is `default`'s, with an empty class and group.
#[derive(Clone, PartialEq, Message)]
pub struct Charge {
    /// Empty for `default`.
    #[prost(string, tag = "1")]
    pub project: String,
    #[prost(string, tag = "2")]
    pub class: String,
    #[prost(string, tag = "3")]
    pub group: String,
    /// When it was claimed, on the steady clock, if projects were competing for slots.
    #[prost(int64, optional, tag = "4")]
    pub contested_at: Option<i64>,
}

/// When a project is next due a slot.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Due {
    /// On the [`ShareClock`] of its class and group.
    #[prost(uint64, tag = "1")]
    pub at: u64,
    /// Its last attempt to end was over at once.
    #[prost(bool, tag = "2")]
    pub is_quick: bool,
    /// It took its last slot as one of several at one turn.
    #[prost(bool, tag = "3")]
    pub is_batched: bool,
}

/// The virtual time of a class of workers, or of one group in it. It moves as the projects that compete take their turns.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct ShareClock {
    #[prost(uint64, tag = "1")]
    pub now: u64,
    /// The longest of the recent attempts, in microseconds. One that long costs a whole turn.
    #[prost(uint64, tag = "2")]
    pub longest: u64,
    /// When that is no longer recent, on this clock.
    #[prost(uint64, tag = "3")]
    pub longest_until: u64,
    /// How far a group's clock was behind that of its class when it was last moved.
    #[prost(uint64, tag = "4")]
    pub behind: u64,
}

/// The [`Backlog`](crate::keys::Backlog) entries that were last written for a project's tasks of one group and type.
/// There is none while the project is at its limit.
#[derive(Clone, PartialEq, Message)]
pub struct Listing {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<ListingEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListingEntry {
    #[prost(string, tag = "1")]
    pub class: String,
    #[prost(uint64, tag = "2")]
    pub due: u64,
    #[prost(uint32, tag = "3")]
    pub shard: u32,
    #[prost(uint64, tag = "4")]
    pub serial: u64,
}
