use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{AlertRule, NewAlertRule, Page};

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes or replaces a rule that sends alerts to a channel.
#[utoipa::path(
    put, path = "/v1/alerts/{name}", operation_id = "put_alert_rule", params(("name" = String, Path)),
    request_body = NewAlertRule, responses((status = 200, body = AlertRule)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<AlertRule> {
    let (name, new) = (extract::stored_name(&project, "alert rule", &name)?, extract::json(body).await?);
    Ok(Json(cx.engine.alert_rules.set(&name, &new, &caller.actor, cx.clock.now()).await?))
}

/// Lists the alert rules by name.
#[utoipa::path(get, path = "/v1/alerts", operation_id = "list_alert_rules", params(Paging), responses((status = 200, body = Page<AlertRule>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<AlertRule>> {
    Ok(Json(cx.engine.alert_rules.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Gets an alert rule.
#[utoipa::path(get, path = "/v1/alerts/{name}", operation_id = "get_alert_rule", params(("name" = String, Path)), responses((status = 200, body = AlertRule)))]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<AlertRule> {
    Ok(Json(cx.engine.alert_rules.get(&extract::stored_name(&project, "alert rule", &name)?).await?))
}

/// Deletes an alert rule. Alerts that it has raised are still sent.
#[utoipa::path(
    delete, path = "/v1/alerts/{name}", operation_id = "delete_alert_rule", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::stored_name(&project, "alert rule", &name)?;
    cx.engine.alert_rules.delete(&name, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
