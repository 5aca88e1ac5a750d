//! A workflow's `concurrency`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checker::Checker;
use super::is_default;
use super::syntax::{At, Report, Text, choices, form, keys};
use crate::expr::{Error, Evaluator, Position, Scope};

/// The largest `concurrency.limit`.
pub const MAX_CONCURRENCY: u32 = 1_000_000;
/// The largest with `when_full: replace`, which looks at every run that is under way.
pub const MAX_REPLACED: u32 = 100;
/// The size of a run's concurrency key.
pub const MAX_KEY_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concurrency {
    pub limit: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_full: WhenFull,
}

/// What a new run does when the limit is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// It waits its turn.
    #[default]
    Wait,
    /// It ends as skipped.
    Skip,
    /// It cancels the oldest run, and begins when that has ended.
    Replace,
    /// It waits, and older runs that wait end as skipped.
    Latest,
}

impl Concurrency {
    pub fn key(&self, scope: &Scope) -> Result<String, Error> {
        let why = |cause| Error(format!("the `key` of `concurrency`: {cause}"));
        match Evaluator::new().text(&self.key, Position::Data, scope).map_err(|error| why(error.0))? {
            key if key.len() > MAX_KEY_BYTES => {
                Err(why(format!("it is over the limit of {MAX_KEY_BYTES} bytes")))
            }
            key => Ok(key),
        }
    }
}

keys! {
    #[schemars(rename = "Concurrency")]
    ConcurrencyKeys {
        /// How many runs with the same key may be under way at once. The default is 1.
        limit: At<u32>,
        /// May hold expressions about `params` and `run`. By default all runs have the same.
        key: At<Text>,
        when_full: WhenFull,
    }
}

form!(ConcurrencyForm { Full(ConcurrencyKeys), Limit(At<u32>) });
choices!(WhenFull: "wait" => Wait, "skip" => Skip, "replace" => Replace, "latest" => Latest);

pub(super) fn check(form: &ConcurrencyForm, params: &[Text], report: &mut Report) -> Option<Concurrency> {
    let (limit, keys) = match form {
        ConcurrencyForm::Limit(limit) => (Some(limit), &Default::default()),
        ConcurrencyForm::Full(keys) => (keys.limit.as_ref(), keys),
    };
    let key = keys.key.as_ref().map(|text| Checker::new(params, None).string(text, report));
    let when_full = keys.when_full.unwrap_or_default();
    let most = if when_full == WhenFull::Replace { MAX_REPLACED } else { MAX_CONCURRENCY };
    if let Some(limit) = limit.filter(|limit| !(1..=most).contains(&limit.value)) {
        let help = "leave `concurrency` out for no limit";
        return report.refuse(limit.place, format!("`limit` is from 1 to {most} here"), help);
    }
    Some(Concurrency { limit: limit.map_or(1, |limit| limit.value), key: key.unwrap_or_default(), when_full })
}
