//! Finding runs, and lines of their logs.

use axum::{Extension, Json, http::Uri};
use jiff::Timestamp;
use porpoise_engine::RunFilter;
use porpoise_schema::api::{LogMatch, Page, Run};
use porpoise_schema::workflow::{MAX_TAGS, check_tag};
use porpoise_schema::{AttemptId, RunState, name};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{self, Cx, Id, InProject, Paging, Query};
use crate::http::problem::{Problem, Reply};

/// How often `param`, or `tag`, may be given.
const MAX_REPEATS: usize = MAX_TAGS;

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    workflow: Option<String>,
    /// Only workflows whose names hold this, in any letter case.
    name: Option<String>,
    #[param(value_type = Option<RunState>)]
    state: Option<String>,
    /// Only runs that are under way and hold a failure.
    #[param(value_type = Option<bool>)]
    failing: Option<String>,
    /// Only runs that are under way and past their deadline.
    #[param(value_type = Option<bool>)]
    late: Option<String>,
    /// Started this long ago or later, such as `30d`, or from a date in UTC or a time in RFC 3339.
    since: Option<String>,
    /// Started before that, in the same forms.
    until: Option<String>,
    /// The logical time: RFC 3339, or on each workflow's own clock a date, `DATE..DATE` or a date with a time.
    time: Option<String>,
    /// `NAME=VALUE`, where the value is a string itself or else JSON. May repeat.
    #[param(required = false)]
    param: Vec<String>,
    /// One that the run's version has. May repeat.
    #[param(required = false)]
    tag: Vec<String>,
    /// `manual`, `schedule`, `webhook`, `backfill`, `asset`, `workflow` or `group`.
    trigger: Option<String>,
    /// From 1 to 1000; 100 by default.
    #[param(value_type = Option<usize>)]
    limit: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl Filter {
    /// By hand, since two of them may repeat. An empty value counts as none.
    fn read(uri: &Uri) -> Result<Self, Problem> {
        let mut filter = Self::default();
        for (key, value) in extract::pairs(uri).filter(|(key, _)| key != extract::PROJECT) {
            let value = Some(name::normalize(&value)).filter(|value| !value.is_empty());
            let single = match &*key {
                "param" | "tag" => {
                    let list = if key == "tag" { &mut filter.tag } else { &mut filter.param };
                    list.extend(value);
                    if list.len() > MAX_REPEATS {
                        return Err(Problem::invalid(format!("{key} may be given {MAX_REPEATS} times")));
                    }
                    continue;
                }
                "workflow" => &mut filter.workflow,
                "name" => &mut filter.name,
                "state" => &mut filter.state,
                "failing" => &mut filter.failing,
                "late" => &mut filter.late,
                "since" => &mut filter.since,
                "until" => &mut filter.until,
                "time" => &mut filter.time,
                "trigger" => &mut filter.trigger,
                "limit" => &mut filter.limit,
                "cursor" => &mut filter.cursor,
                _ => {
                    return Err(Problem::invalid(format!(
                        "query: unknown field `{key}`; /openapi.json lists those that it takes"
                    )));
                }
            };
            if std::mem::replace(single, value).is_some() {
                return Err(Problem::invalid(format!("{key} is given twice")));
            }
        }
        Ok(filter)
    }

    fn check(self, now: i64) -> Result<(RunFilter, Paging), Problem> {
        let moment = |key, text: Option<String>| {
            let micros = text.map(|text| extract::moment(key, &text, now)).transpose()?;
            Ok::<_, Problem>(
                micros.map(|micros| Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MIN)),
            )
        };
        let param = |text: &String| {
            let (name, value) =
                text.split_once('=').ok_or_else(|| Problem::invalid("param: expected NAME=VALUE"))?;
            Ok((name.into(), value.into()))
        };
        let trigger = self.trigger.map(|text| text.to_lowercase());
        if trigger.as_ref().is_some_and(|it| !TRIGGERS.contains(&it.as_str())) {
            return Err(Problem::invalid(format!("trigger: expected one of {}", TRIGGERS.join(", "))));
        }
        let filter = RunFilter {
            workflow: self.workflow.map(|name| extract::name("workflow", &name)).transpose()?,
            name: self.name.map(|part| part.to_lowercase()),
            state: parsed("state", self.state)?,
            failing: parsed("failing", self.failing)?.unwrap_or(false),
            late: parsed("late", self.late)?.unwrap_or(false),
            since: moment("since", self.since)?,
            until: moment("until", self.until)?,
            time: parsed("time", self.time)?,
            params: self.param.iter().map(param).collect::<Result<_, Problem>>()?,
            tags: self
                .tag
                .iter()
                .map(|tag| check_tag(tag))
                .collect::<Result<_, _>>()
                .map_err(Problem::invalid)?,
            trigger,
        };
        Ok((filter, Paging { limit: parsed("limit", self.limit)?, cursor: self.cursor }))
    }
}

const TRIGGERS: [&str; 7] = ["manual", "schedule", "webhook", "backfill", "asset", "workflow", "group"];

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
    key: &str,
    text: Option<String>,
) -> Result<Option<T>, Problem> {
    text.map(|text| text.parse()).transpose().map_err(|why| Problem::invalid(format!("{key}: {why}")))
}

/// Lists the runs that fit all that is given, newest first. A page may be short, or empty, and still have a `next`.
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(Filter), responses((status = 200, body = Page<Run>)))]
pub(super) async fn runs(cx: Cx, project: InProject, uri: Uri) -> Reply<Page<Run>> {
    let (filter, paging) = Filter::read(&uri)?.check(cx.clock.now().wall)?;
    Ok(Json(cx.engine.runs.search(&project, &filter, paging.cursor()?, paging.limit()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    /// Plain text, in its exact letter case.
    grep: String,
    /// Only the logs of this task or item.
    task: Option<String>,
    /// Only this attempt of that.
    attempt: Option<u32>,
    /// From 1 to 1000; 100 by default.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// Lists the lines of a run's logs that hold a text, in every attempt. A page may be short, or empty, and still have a `next`.
#[utoipa::path(
    get, path = "/v1/runs/{id}/logs", operation_id = "search_logs", params(("id" = String, Path), Grep),
    responses((status = 200, body = Page<LogMatch>)),
)]
pub(super) async fn logs(cx: Cx, Extension(id): Id, Query(query): Query<Grep>) -> Reply<Page<LogMatch>> {
    let paging = Paging { limit: query.limit, cursor: query.cursor };
    let task = match query.task {
        Some(name) => Some(cx.engine.tasks.find(id, &name).await?),
        None => None,
    };
    let (search, text, cursor, limit) =
        (&cx.engine.log_search, &query.grep, paging.cursor()?, paging.limit()?);
    Ok(Json(match (task, query.attempt) {
        (_, None) => search.find((id, task), text, cursor, limit).await?,
        (Some(task), Some(number)) => {
            search.find_in(AttemptId { run: id, task, number }, text, cursor, limit).await?
        }
        (None, Some(_)) => return Err(Problem::invalid("`attempt` needs `task`")),
    }))
}
