//! Workflow files, and the files that they name: reading them, showing their faults, and storing them in a gateway.

mod apply;
mod diff;
mod faults;
mod folder;
mod modules;
mod python;
mod read;
mod repository;
mod uploads;
mod warnings;

pub use self::apply::{Applied, apply, upload_all};
pub use self::diff::diff;
pub use self::folder::{Found, find};
pub use self::read::{Contents, Source, read_limited};
pub use self::repository::origin;
pub use self::uploads::digest;
pub use self::warnings::warnings;
