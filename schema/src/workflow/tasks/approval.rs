//! The `approval` type.

use serde::{Deserialize, Serialize};

use super::traits::WaitType;
use crate::expr::{Error, Evaluator, Position, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::syntax::{At, Report, Text, keys};

keys! {
    /// Waits for `porpoise approve` or `porpoise reject`. Its outputs are `by` and `comment`.
    #[schemars(rename = "Approval")]
    Keys {
        /// What the person is asked.
        message: At<Text>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    #[serde(default, skip_serializing_if = "is_default")]
    message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Vec<u32>,
}

impl Approval {
    pub fn message(&self, scope: &Scope) -> Result<String, Error> {
        Evaluator::new().text(&self.message, Position::Data, scope)
    }
}

impl WaitType for Approval {
    type Keys = Keys;

    const FITS_A_HANDLER: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Self {
        let message = keys.message.as_ref().map(|text| checker.string(text, report)).unwrap_or_default();
        Self { message, reads: checker.take_reads(keys.place, report) }
    }

    fn reads(&self) -> &[u32] {
        &self.reads
    }

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.reads)
    }
}
