//! Checks a workflow's `webhook`.

use super::bodies::{required, values};
use super::expressions::Checker;
use super::legal_name;
use crate::expr;
use crate::name::{quote, suggest};
use crate::workflow::Webhook;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::triggers::WebhookKeys;
use crate::workflow::param::Param;
use crate::workflow::read::At;

pub(super) fn build(keys: &At<WebhookKeys>, params: &[Param], report: &mut Report) -> Option<Webhook> {
    let (declared, given) = (
        Vec::from_iter(params.iter().map(Param::describe)),
        keys.params.as_ref().map_or(&[][..], |it| &it.0),
    );
    let names = declared.iter().map(|param| param.name.as_str());
    for (name, _) in given.iter().filter(|(name, _)| names.clone().all(|declared| declared != &***name)) {
        report.advise(name.place, format!("unknown param {}", quote(name)), suggest(name, names.clone()));
    }
    let unset =
        declared.iter().find(|param| param.required && given.iter().all(|(name, _)| ***name != *param.name));
    if let Some(param) = unset.filter(|_| report.is_clean()) {
        let message = format!("a delivery has no value for the required param {}", quote(&param.name));
        report.advise(keys.place, message, "give it one under the `params` of `webhook`");
    }
    let mut checker = Checker::new(&[], None);
    checker.has_event = true;
    let condition = keys.r#if.as_ref().and_then(|text| checker.condition(text, report));
    let params = values(keys.params.as_ref(), &mut checker, report);
    let verify = required(keys.verify, "verify", keys.place, report)?;
    let secret = required(keys.secret.as_ref(), "secret", keys.place, report)?;
    if expr::has_expression(secret) {
        return report.refuse(
            secret.place,
            "`secret` is the plain name of a secret",
            "remove the `${{ secrets. }}` around it",
        );
    }
    Some(Webhook { verify, secret: legal_name(secret, report)?, condition, params })
}
