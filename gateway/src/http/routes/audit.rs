//! Reading the audit log.

use axum::Json;
use porpoise_engine::AuditFilter;
use porpoise_schema::api::{AuditEntry, AuditOutcome, Page};
use porpoise_schema::name;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::auth::Projects;
use crate::http::extract::{self, Across, Cx, Paging, Query};
use crate::http::problem::Reply;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    /// From this long ago, such as `30d`, or from a date in UTC or a time in RFC 3339.
    since: Option<String>,
    /// Only what came before that, in the same forms.
    until: Option<String>,
    /// The name of a person or of a token.
    by: Option<String>,
    /// Such as `secret.set`, or `secret` for all of that kind.
    action: Option<String>,
    /// A name or an id. A run's id also finds what was done to its tasks.
    target: Option<String>,
    #[param(inline)]
    outcome: Option<AuditOutcome>,
    /// From 1 to 1000; 100 by default.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// Lists the audit log, newest first: that of the project that is named, or else all that the caller administers.
/// A page that is short or empty may still have a `next`.
#[utoipa::path(
    get, path = "/v1/audit", operation_id = "list_audit", params(Filter),
    responses((status = 200, body = Page<AuditEntry>)),
)]
pub(super) async fn list(cx: Cx, projects: Across, Query(query): Query<Filter>) -> Reply<Page<AuditEntry>> {
    let (paging, now) = (Paging { limit: query.limit, cursor: query.cursor }, cx.clock.now().wall);
    let normalized = |text: Option<String>| text.as_deref().map(name::normalize);
    let filter = AuditFilter {
        projects: match projects.0 {
            Projects::All => None,
            Projects::Only(projects) => Some(projects.into_iter().collect()),
        },
        since: query.since.map(|text| extract::moment("since", &text, now)).transpose()?,
        until: query.until.map(|text| extract::moment("until", &text, now)).transpose()?,
        by: normalized(query.by),
        action: query.action,
        target: normalized(query.target),
        outcome: query.outcome,
    };
    Ok(Json(cx.engine.audit.list(&filter, paging.cursor()?, paging.limit()?).await?))
}
