//! The `approval` type.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::traits::WaitType;
use crate::expr::{Error, Evaluator, Position, Scope, has_expression};
use crate::name::{normalize, quote};
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::param::{self, Param, ParamForm};
use crate::workflow::syntax::{At, Named, Report, Text, keys};
use crate::{Actor, api, person::Grantee};

/// The most names and groups in `approvers`.
pub const MAX_APPROVERS: usize = 100;
/// The largest `required`.
pub const MAX_REQUIRED: u32 = 20;
const GROUP: &str = "group:";

keys! {
    /// Waits for `porpoise approve` or `porpoise reject`. Its outputs are `by` and `comment`. With any key but
    /// `message` they are also `approvers` and `inputs`, and it can be neither skipped nor marked.
    #[schemars(rename = "Approval")]
    Keys {
        /// What the person is asked.
        message: At<Text>,
        /// Who may answer: names of people or tokens, and `group:NAME`. The default is anyone who may control the run.
        approvers: At<Vec<At<Text>>>,
        /// How many different people must approve. The default is 1.
        required: At<u32>,
        /// If true, whoever started or retried the run may not answer.
        not_starter: bool,
        /// The values that come with an approval, declared as params are.
        inputs: Named<ParamForm>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    #[serde(default, skip_serializing_if = "is_default")]
    message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Vec<u32>,
    /// Empty for anyone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvers: Vec<String>,
    /// Only if it is more than 1.
    #[serde(default, skip_serializing_if = "is_default")]
    required: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_starter: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    inputs: Vec<Param>,
}

impl Approval {
    pub fn message(&self, scope: &Scope) -> Result<String, Error> {
        Evaluator::new().text(&self.message, Position::Data, scope)
    }

    /// Whether it asks for more than one answer from anyone.
    pub fn is_restricted(&self) -> bool {
        !self.approvers.is_empty() || self.required.is_some() || self.not_starter || !self.inputs.is_empty()
    }

    pub fn required(&self) -> u32 {
        self.required.unwrap_or(1)
    }

    /// Whether `approvers` lets someone answer. No name passes for a group, however it is spelled.
    pub fn admits(&self, actor: &Actor) -> bool {
        let matches = |approver: &String| match approver.strip_prefix(GROUP) {
            Some(group) => actor.groups.iter().any(|own| normalize(own) == group),
            None => normalize(&actor.name) == *approver,
        };
        self.approvers.is_empty() || self.approvers.iter().any(matches)
    }

    /// The approvers that are not groups.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.approvers.iter().map(String::as_str).filter(|approver| !approver.starts_with(GROUP))
    }

    /// Whether only its [`names`](Self::names) may answer.
    pub fn has_only_names(&self) -> bool {
        !self.approvers.is_empty() && self.names().count() == self.approvers.len()
    }

    /// Whether answers that meet it would always meet `other` too.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        let has_no_others =
            !self.approvers.is_empty() && self.approvers.iter().all(|it| other.approvers.contains(it));
        (other.approvers.is_empty() || has_no_others)
            && self.required() >= other.required()
            && (self.not_starter || !other.not_starter)
            && other.inputs.iter().all(|input| self.inputs.contains(input))
    }

    pub fn describe_inputs(&self) -> Vec<api::Param> {
        self.inputs.iter().map(Param::describe).collect()
    }

    /// The value of every input for one answer, or what is wrong with those that it gives.
    pub fn resolve_inputs(&self, given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        param::resolve_inputs(&self.inputs, given)
    }
}

impl WaitType for Approval {
    type Keys = Keys;

    const FITS_A_HANDLER: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Self {
        let message = keys.message.as_ref().map(|text| checker.string(text, report)).unwrap_or_default();
        let approval = Self {
            message,
            reads: checker.take_reads(keys.place, report),
            approvers: keys.approvers.as_ref().and_then(|list| approvers(list, report)).unwrap_or_default(),
            required: keys.required.as_deref().copied().filter(|&required| required != 1),
            not_starter: keys.not_starter.unwrap_or(false),
            inputs: param::check_inputs(keys.inputs.as_ref().map_or(&[], |inputs| &inputs.0), report),
        };
        if let Some(required) = &keys.required {
            approval.check_quorum(required, report);
        }
        approval
    }

    fn reads(&self) -> &[u32] {
        &self.reads
    }

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.reads)
    }
}

impl Approval {
    fn check_quorum(&self, &At { value: required, place }: &At<u32>, report: &mut Report) {
        let named = self.approvers.len();
        if !(1..=MAX_REQUIRED).contains(&required) {
            report.advise(place, format!("`required` is from 1 to {MAX_REQUIRED}"), "leave it out for 1");
        } else if self.has_only_names() && required as usize > named {
            let message = format!("{required} different people can never approve: `approvers` names {named}");
            report.advise(place, message, "name more people or a group, or lower `required`");
        }
    }
}

fn approvers(list: &At<Vec<At<Text>>>, report: &mut Report) -> Option<Vec<String>> {
    if list.is_empty() {
        let help = "name someone, or leave it out for anyone";
        return report.refuse(list.place, "`approvers` is empty, so nobody could approve", help);
    }
    if let Some(extra) = list.get(MAX_APPROVERS) {
        let message = format!("`approvers` is limited to {MAX_APPROVERS} names");
        return report.refuse(extra.place, message, "name a group, as in `group:finance`");
    }
    let mut approvers = Vec::new();
    for text in list.iter() {
        let fault = match approver(text) {
            Ok(approver) if !approvers.contains(&approver) => {
                approvers.push(approver);
                continue;
            }
            Ok(_) => "it is in the list twice, and would count once".into(),
            Err(fault) => fault,
        };
        return report.refuse(text.place, format!("bad approver {}", quote(text)), fault);
    }
    Some(approvers)
}

/// In the form in which a sign-in has it.
fn approver(text: &str) -> Result<String, String> {
    let group = text.strip_prefix(GROUP);
    let name = group.unwrap_or(text);
    if has_expression(name) {
        return Err("who may approve is fixed by the file, so it cannot be an expression".into());
    } else if name != name.trim() {
        return Err("write NAME or group:NAME, with no space around the name".into());
    }
    Grantee::either(group.is_none().then_some(name), group).map(|whom| whom.to_string())
}
