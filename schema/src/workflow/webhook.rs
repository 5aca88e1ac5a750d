//! A workflow's `webhook`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Condition;
use crate::expr::{Error, Evaluator, Scope};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub verify: Sender,
    /// The name of a secret.
    pub secret: String,
    pub(super) condition: Option<Condition>,
    pub(super) params: Vec<(String, Value)>,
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
                Ok(false) => return Ok(Err(format!("its `if` is false: {}", condition.source))),
                Err(error) if error.is_absence() => {
                    return Ok(Err(format!("it lacks something that its `if` names: {}", condition.source)));
                }
                Err(error) => return Err(error),
            }
        }
        let params =
            self.params.iter().map(|(name, value)| Ok((name.clone(), evaluator.json(value, scope)?)));
        params.collect::<Result<_, _>>().map(Ok)
    }
}
