//! A workflow's `webhook`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::checker::Checker;
use super::condition::Condition;
use super::literals::legal_name;
use super::param::Param;
use super::syntax::{At, Node, Pairs, Report, Text, choices, keys};
use crate::expr::{self, Error, Evaluator, Scope};
use crate::name::{quote, suggest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub verify: Sender,
    /// The name of a secret.
    pub secret: String,
    condition: Option<Condition>,
    params: Vec<(String, Value)>,
}

/// Whose rules a delivery is authenticated by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    Github,
    Gitlab,
    Stripe,
    Slack,
    /// Standard Webhooks.
    Standard,
    /// The secret itself, as a bearer token.
    Token,
}

impl Webhook {
    /// The params for the scope's event, or why it is filtered out. A sender has many kinds of event, so one
    /// that lacks what `if` asks about does not match, and is no error.
    pub fn admit(&self, scope: &Scope) -> Result<Result<Map<String, Value>, String>, Error> {
        let mut evaluator = Evaluator::new();
        if let Some(condition) = &self.condition {
            match condition.evaluate_with(&mut evaluator, scope) {
                Ok(true) => {}
                Ok(false) => return Ok(Err(format!("its `if` is false: {}", condition.source()))),
                Err(error) if error.is_absence() => {
                    return Ok(Err(format!(
                        "it lacks something that its `if` names: {}",
                        condition.source()
                    )));
                }
                Err(error) => return Err(error),
            }
        }
        evaluator.named(&self.params, scope).map(Ok)
    }
}

keys! {
    /// Starts a run for each delivery to /hooks/NAME.
    #[schemars(rename = "Webhook", extend("required" = ["verify", "secret"]))]
    WebhookKeys {
        verify: Sender,
        /// The name of the stored secret that the sender signs with.
        secret: At<Text>,
        /// An expression about `event`. A delivery for which it is false starts no run.
        r#if: At<Text>,
        /// Values for the workflow's params, which may use `event`.
        params: Pairs<Node>,
    }
}

choices! {
    Sender: "github" => Github, "gitlab" => Gitlab, "stripe" => Stripe, "slack" => Slack, "standard" => Standard,
    "token" => Token,
}

pub(super) fn check(keys: &At<WebhookKeys>, params: &[Param], report: &mut Report) -> Option<Webhook> {
    let given = keys.params.as_ref().map_or(&[][..], |it| &it.0);
    let names = params.iter().map(|param| param.name.as_str());
    for (name, _) in given.iter().filter(|(name, _)| names.clone().all(|declared| declared != &***name)) {
        report.advise(name.place, format!("unknown param {}", quote(name)), suggest(name, names.clone()));
    }
    let unset =
        params.iter().find(|param| param.required && given.iter().all(|(name, _)| ***name != *param.name));
    if let Some(param) = unset.filter(|_| report.is_clean()) {
        let message = format!("a delivery has no value for the required param {}", quote(&param.name));
        report.advise(keys.place, message, "give it one under the `params` of `webhook`");
    }
    let mut checker = Checker::new(&[], None);
    checker.has_event = true;
    let condition = keys.r#if.as_ref().and_then(|text| Condition::check(text, &mut checker, report));
    let params = checker.values(keys.params.as_ref(), report);
    let verify = report.required(keys.verify, "verify", keys.place)?;
    let secret = report.required(keys.secret.as_ref(), "secret", keys.place)?;
    if expr::has_expression(secret) {
        let help = "remove the `${{ secrets. }}` around it";
        return report.refuse(secret.place, "`secret` is the plain name of a secret", help);
    }
    Some(Webhook { verify, secret: legal_name(secret, report)?, condition, params })
}
