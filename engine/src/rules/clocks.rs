//! The virtual times by which projects take turns.
//!
//! Each group has a clock in each class, so that what happens in one group does not upset the turns in another. The class
//! has one too, by which groups take turns at the workers that they have in common. A group's clock follows that of its
//! class, but never passes the project that is furthest behind in the group.

use std::collections::BTreeMap;

use porpoise_schema::record::ShareClock;

/// In place of a group, for the clock of the class itself.
pub(crate) const WHOLE_CLASS: &str = "";

/// By class and group.
#[derive(Clone, Default)]
pub(crate) struct Clocks(BTreeMap<String, BTreeMap<String, ShareClock>>);

impl Clocks {
    pub fn get(&self, class: &str, group: &str) -> Option<ShareClock> {
        self.0.get(class)?.get(group).copied()
    }

    /// One that is not here stands at zero.
    pub fn of(&self, class: &str, group: &str) -> ShareClock {
        self.get(class, group).unwrap_or_default()
    }

    pub fn entry(&mut self, class: &str, group: &str) -> &mut ShareClock {
        self.0.entry(class.into()).or_default().entry(group.into()).or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, ShareClock)> {
        self.0
            .iter()
            .flat_map(|(class, groups)| groups.iter().map(move |(group, it)| (&**class, &**group, *it)))
    }

    /// Moves a class on to the group that is furthest behind. `progress` has that of the last project in each group that
    /// wants a slot.
    pub fn advance(&mut self, class: &str, progress: &BTreeMap<&str, u64>) {
        let in_class = progress.iter().map(|(group, &progress)| {
            let clock = self.of(class, group);
            progress.max(clock.now) + clock.behind
        });
        let time = in_class.min().unwrap_or_default().max(self.of(class, WHOLE_CLASS).now);
        self.entry(class, WHOLE_CLASS).now = time;
        for (group, &progress) in progress {
            let clock = self.entry(class, group);
            clock.now = time.saturating_sub(clock.behind).min(progress).max(clock.now);
            clock.behind = time.saturating_sub(clock.now);
        }
    }
}
