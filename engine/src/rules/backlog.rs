//! Keeping a project in the backlog, which is the index by which claims find the projects that have queued tasks.
//!
//! Gateways change it without conflicts. Each clears only entries that it has seen, and whoever queues a task writes a
//! new one. So a project whose tasks may run always has an entry. It may have one too many, which goes when it is met.

use porpoise_schema::record::ListingEntry;

use super::{scope, share::Share};

/// What a transaction knows of a project's tasks of one group and type.
#[derive(Default)]
pub(crate) struct Listed {
    /// The entries that its listing names, if it has one.
    pub stored: Option<Vec<ListingEntry>>,
    /// Other entries, which were met in the backlog.
    pub strays: Vec<ListingEntry>,
    /// None of the tasks that were stored is left.
    pub is_drained: bool,
    /// The transaction stores more.
    pub has_grown: bool,
}

impl Listed {
    pub fn entries(&self) -> impl Iterator<Item = &ListingEntry> {
        self.stored.iter().flatten().chain(&self.strays)
    }

    /// The entries that it should have, or `None` if it has no tasks. `new` makes one for a class and a time.
    pub fn wanted(
        &self,
        share: &Share,
        group: &str,
        new: impl Fn(&str, u64) -> ListingEntry,
    ) -> Option<Vec<ListingEntry>> {
        let entry = |class: &str| {
            let due = share.turn(class, group).due.at;
            let mut known = self.entries().filter(|entry| entry.class == class);
            match (known.next(), known.next()) {
                // Of several, any may be gone already, so none can stand for the rest.
                (Some(only), None) if only.due == due && !self.has_grown => only.clone(),
                _ => new(class, due),
            }
        };
        let classes = scope::classes(&share.settings).filter(|_| share.room() > 0);
        (self.has_grown || !self.is_drained).then(|| classes.map(entry).collect())
    }
}
