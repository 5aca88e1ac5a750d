//! A task's `produces`, and a workflow's `triggered_by`.

use serde::{Deserialize, Serialize};

use super::limits::MAX_ASSETS;
use super::literals::literal_name;
use super::param::Param;
use super::syntax::{At, OneOrMany, Report, Text, form, keys};
use crate::name::quote;

pub(super) type Assets = At<OneOrMany<At<Text>>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TriggeredBy {
    /// Whether a run needs an update of each, and not just of one.
    pub needs_all: bool,
    /// Ascending.
    pub assets: Vec<String>,
}

keys! {
    /// Starts a run when assets have been updated. It has one of these keys.
    #[schemars(rename = "TriggeredBy")]
    TriggerKeys {
        /// Each of these has had an update since the last such run.
        all: Assets,
        /// One of these has.
        any: Assets,
    }
}

form!(TriggerForm {
    Full(TriggerKeys),
    /// Short for `all`.
    All(Assets),
});

/// Ascending.
pub(super) fn names(written: &Assets, report: &mut Report) -> Vec<String> {
    if let Some(extra) = written.0.get(MAX_ASSETS) {
        report.add(extra.place, format!("a list of assets is limited to {MAX_ASSETS}"), None);
    }
    let mut names = Vec::from_iter(written.0.iter().filter_map(|name| literal_name("asset", name, report)));
    names.sort_unstable();
    names.dedup();
    names
}

/// `produced` are those of the workflow's own tasks.
pub(super) fn check_trigger(
    form: &At<TriggerForm>,
    params: &[Param],
    produced: &[&String],
    report: &mut Report,
) -> Option<TriggeredBy> {
    let (needs_all, written) = match &form.value {
        TriggerForm::All(assets) | TriggerForm::Full(TriggerKeys { all: Some(assets), any: None }) => {
            (true, assets)
        }
        TriggerForm::Full(TriggerKeys { all: None, any: Some(assets) }) => (false, assets),
        TriggerForm::Full(_) => {
            let help = "write one of them, as in `{all: [orders, rates]}`";
            return report.refuse(form.place, "`triggered_by` takes `all` or `any`", help);
        }
    };
    let assets = names(written, report);
    if written.0.is_empty() {
        report.advise(written.place, "`triggered_by` names no asset", "name one, or leave it out");
    } else if let Some(own) = assets.iter().find(|asset| produced.contains(asset)) {
        let message = format!("the workflow produces {}, so each run would trigger the next", quote(own));
        report.advise(written.place, message, "trigger it by what it reads, and produce what it writes");
    } else if let Some(param) = params.iter().find(|param| param.required) {
        let message = format!("a triggered run has no value for the required param {}", quote(&param.name));
        report.advise(form.place, message, "give it a `default` in place of `required`");
    }
    Some(TriggeredBy { needs_all, assets })
}
