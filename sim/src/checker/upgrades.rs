//! Whether the older release stops writing when a migration begins.

use porpoise_schema::keys::{self, FORMAT_VERSION};
use porpoise_schema::record::Format;
use porpoise_store::{Landed, Write};
use prost::Message;

use crate::violation::CheckResult;

/// Every commit of the older release writes this, and nothing reads it.
pub(crate) const OLD_RELEASE_KEY: &[u8] = &[0xfd];

#[derive(Default)]
pub(super) struct Upgrade {
    has_begun: bool,
}

impl Upgrade {
    pub fn check(&mut self, Landed { version, writes, .. }: &Landed) -> CheckResult {
        let is_old = writes.keys.contains_key(OLD_RELEASE_KEY);
        ensure!(
            !(is_old && self.has_begun),
            Fence,
            "commit {version} is of the older release, after the migration began"
        );
        if let Some(Write::Set(stored)) = writes.keys.get(&keys::format()) {
            self.has_begun = Format::decode(&**stored).is_ok_and(|format| format.version > FORMAT_VERSION);
        }
        Ok(())
    }
}
