//! Moving a store to a newer format, while gateways of two releases serve it.
//!
//! Each gateway keeps a [`Registration`] of the formats that it can serve. The first to find that all can serve the next,
//! or that an operator will wait no longer, raises the store's fence. From that commit on the store refuses older builds.
//! The migration then changes the records in pages, beside the gateways' other transactions.
//!
//! To change the format:
//! 1. Raise `FORMAT_VERSION`, and start [`SERVED_FORMATS`] at the last release's format.
//! 2. Write what is new only if [`format_in_force`](crate::format_in_force) allows it, since an older gateway drops the
//!    fields that it does not know. Refuse a feature that needs it with [`require_format`](crate::require_format).
//! 3. If stored records must change, add a step to `steps`. It may meet a record that is already in the new format,
//!    and must leave that as it is.
//! 4. Save a store of the new format beside the others in this crate's `tests/saved`.

mod pages;
mod registration;
mod steps;
mod upgrades;

pub(crate) use self::pages::migrate;
pub use self::registration::Registration;
pub use self::upgrades::{SERVED_FORMATS, Upgrades};
