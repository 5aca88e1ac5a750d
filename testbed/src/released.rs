//! Released names of items that are called something else.

pub use crate::collector::Mode as Mood;
use crate::collector::{Collector, Mode};

impl Collector {
    #[deprecated(note = "use `set_mode`")]
    pub fn set_mood(&self, mode: Mode) {
        self.set_mode(mode);
    }
}
