//! Recording the changes that are refused to known callers.

use std::borrow::Cow;

use axum::extract::{MatchedPath, Request};
use axum::http::Uri;
use percent_encoding::percent_decode_str;
use porpoise_engine::{Change, Refusal};
use porpoise_schema::{Project, RunId};

use super::extract;
use crate::auth::{Caller, Rule};
use crate::context::Context;

/// Each route that a token can change something through, and the action that its own entry would have had.
const ACTIONS: &[(&str, &str, &str)] = &[
    ("PUT", "/v1/workflows/{name}", "workflow.apply"),
    ("DELETE", "/v1/workflows/{name}", "workflow.delete"),
    ("POST", "/v1/apply", "workflow.apply"),
    ("POST", "/v1/workflows/{name}/rollback", "workflow.rollback"),
    ("PUT", "/v1/vars/{name}", "var.set"),
    ("DELETE", "/v1/vars/{name}", "var.delete"),
    ("PATCH", "/v1/workflows/{name}/state", "state.set"),
    ("PUT", "/v1/calendars/{name}", "calendar.set"),
    ("DELETE", "/v1/calendars/{name}", "calendar.delete"),
    ("POST", "/v1/assets/{name}/events", "asset.touch"),
    ("DELETE", "/v1/assets/{name}", "asset.delete"),
    ("PUT", "/v1/channels/{name}", "channel.set"),
    ("DELETE", "/v1/channels/{name}", "channel.delete"),
    ("POST", "/v1/channels/{name}/test", "channel.test"),
    ("PUT", "/v1/alerts/{name}", "alert.set"),
    ("DELETE", "/v1/alerts/{name}", "alert.delete"),
    ("POST", "/v1/workers/{name}/drain", "worker.drain"),
    ("POST", "/v1/workers/{name}/resume", "worker.resume"),
    ("PUT", "/v1/blobs/{sha256}", "file.upload"),
    ("POST", "/v1/workflows/{name}/schedule/on", "schedule.on"),
    ("POST", "/v1/workflows/{name}/schedule/off", "schedule.off"),
    ("POST", "/v1/workflows/{name}/backfills", "backfill.start"),
    ("POST", "/v1/backfills/{id}/cancel", "backfill.cancel"),
    ("POST", "/v1/workflows/{name}/runs", "run.start"),
    ("POST", "/v1/runs/{id}/cancel", "run.cancel"),
    ("POST", "/v1/runs/{id}/pause", "run.pause"),
    ("POST", "/v1/runs/{id}/resume", "run.resume"),
    ("POST", "/v1/runs/{id}/retry", "run.retry"),
    ("POST", "/v1/runs/{id}/tasks/{name}/mark", "task.mark"),
    ("POST", "/v1/runs/{id}/tasks/{name}/approve", "task.approve"),
    ("POST", "/v1/runs/{id}/tasks/{name}/reject", "task.reject"),
    ("PUT", "/v1/pools/{name}", "pool.set"),
    ("DELETE", "/v1/pools/{name}", "pool.delete"),
    ("PUT", "/v1/secrets/{name}", "secret.set"),
    ("DELETE", "/v1/secrets/{name}", "secret.delete"),
    ("POST", "/v1/rekey", "secret.rekey"),
    ("PUT", "/v1/projects/{name}", "project.set"),
    ("DELETE", "/v1/projects/{name}", "project.delete"),
    ("POST", "/v1/tokens", "token.create"),
    ("DELETE", "/v1/tokens/{name}", "token.revoke"),
    ("PUT", "/v1/grants", "grant.set"),
    ("PUT", "/v1/grants/all", "grant.set"),
    ("DELETE", "/v1/grants", "grant.revoke"),
    ("DELETE", "/v1/grants/all", "grant.revoke"),
    ("DELETE", "/v1/people/{name}", "person.forget"),
    ("DELETE", "/v1/people/{name}/sign-ins", "sign_in.revoke"),
    ("DELETE", "/v1/sign-ins/{id}", "sign_in.revoke"),
    ("GET", "/v1/backup", "store.backup"),
    ("POST", "/v1/restore", "store.restore"),
    ("POST", "/v1/upgrade/finish", "store.upgrade"),
];

/// What is kept of a request to change something, in case it is refused.
pub(super) struct Attempt {
    route: &'static str,
    action: &'static str,
    uri: Uri,
    rule: Rule,
    caller: Caller,
    /// The run or the backfill, once the guard has found it. The path may have only the end of its id.
    pub id: Option<RunId>,
}

impl Attempt {
    pub fn of(request: &Request, rule: Rule, caller: &Caller) -> Option<Self> {
        let route = (request.method().as_str(), request.extensions().get::<MatchedPath>()?.as_str());
        let &(_, route, action) = ACTIONS.iter().find(|&&(method, path, _)| (method, path) == route)?;
        Some(Self { route, action, uri: request.uri().clone(), rule, caller: caller.clone(), id: None })
    }

    /// The caller's answer does not depend on the entry.
    pub async fn record_refusal(self, cx: &Context, why: &str) {
        let (project, caller) = (Box::pin(self.project(cx)).await, &self.caller);
        // What is refused across projects may name any of them.
        let is_member = !matches!(self.rule, Rule::Across(_))
            && project.as_ref().is_some_and(|project| caller.roles.in_project(project).is_some());
        let change = Change::new(self.action, project.as_ref(), self.target()).with(why);
        let refusal = Refusal { by: caller.actor.clone(), at: cx.clock.now(), change, is_member };
        record(cx, &refusal).await;
    }

    fn parameters(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let given =
            self.route.split('/').zip(self.uri.path().split('/')).filter(|(part, _)| part.starts_with('{'));
        given.map(|(_, text)| percent_decode_str(text).decode_utf8_lossy())
    }

    /// The name, the id or the `RUN/TASK` in its path, or else all of that.
    fn target(&self) -> String {
        let mut parts = Vec::from_iter(self.parameters());
        match (parts.first_mut(), self.id) {
            (None, _) => return self.route.into(),
            (Some(first), Some(id)) => *first = id.to_string().into(),
            (Some(_), None) => {}
        }
        parts.join("/")
    }

    /// The one that it was aimed at. The guard may have refused it without finding that out.
    async fn project(&self, cx: &Context) -> Option<Project> {
        let named = extract::named_project(&self.uri).ok()?;
        let id = self.id.or_else(|| self.parameters().next()?.parse().ok());
        match self.rule {
            Rule::InProject(_) => Some(named.unwrap_or_default()),
            Rule::OfRun(_) => cx.engine.runs.project(id?).await.ok(),
            Rule::OfBackfill(_) => cx.engine.backfills.project(id?).await.ok(),
            _ => named,
        }
    }
}

/// Within the limit of whoever it is by.
pub(super) async fn record(cx: &Context, refusal: &Refusal) {
    if cx.refusal_limits.admit(refusal)
        && let Err(error) = Box::pin(cx.engine.audit.record_refusal(refusal)).await
    {
        tracing::warn!(%error, by = refusal.by.name, action = refusal.change.action, "cannot record a refusal");
    }
}
