//! Workflow files, and the files that they name: reading them, showing their faults, and storing them in a gateway.

mod apply;
mod faults;
mod modules;
mod python;
mod read;
mod uploads;
mod warnings;

pub use self::apply::apply;
pub use self::read::{Contents, Source, read_limited};
pub use self::uploads::digest;
pub use self::warnings::warnings;
