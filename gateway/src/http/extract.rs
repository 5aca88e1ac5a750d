//! Reading a request's parts, with a problem document for whatever is wrong.

use std::{borrow::Cow, str::FromStr, sync::Arc, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{self, FromRequestParts};
use axum::http::{StatusCode, Uri, request::Parts};
use futures::StreamExt;
use jiff::{Timestamp, civil};
use porpoise_schema::api::{MAX_COMMENT_BYTES, MAX_PAGE};
use porpoise_schema::{Project, RunId, footprint, name, units};
use serde::{Deserialize, de::DeserializeOwned};
use url::form_urlencoded;
use utoipa::IntoParams;

use super::problem::Problem;
use crate::memory::{self, Reservation};
use crate::{auth, context::Context};

pub(super) type Cx = extract::State<Arc<Context>>;
pub(super) type Caller = axum::Extension<auth::Caller>;

/// What the guard has allowed a request to act on, by its route's [`Rule`](auth::Rule). No handler finds these for itself.
pub(super) type InProject = axum::Extension<Project>;
pub(super) type Id = axum::Extension<RunId>;
pub(super) type Across = axum::Extension<auth::Projects>;

/// The query parameter that every route takes.
pub(super) const PROJECT: &str = "project";
pub(super) const MAX_JSON_BYTES: usize = 256 << 10;
pub(super) const BODY: &str = "the request's body";
const BODY_WITHIN: Duration = Duration::from_secs(300);
const MAX_WAIT: Duration = Duration::from_secs(600);
const DEFAULT_PAGE: usize = 100;
const MAX_CURSOR_BYTES: usize = 1024;
const BAD_CURSOR: &str = "cursor is not the `next` of a page of this list";

pub(super) struct Path<T>(pub T);
pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&*without_project(&parts.uri)?);
        query.map(|query| Self(query.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

pub(super) fn pairs(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

/// The guard has read `?project=`, and a route's own parameters refuse any that they do not know.
fn without_project(uri: &Uri) -> Result<Cow<'_, Uri>, Problem> {
    if pairs(uri).all(|(key, _)| key != PROJECT) {
        return Ok(Cow::Borrowed(uri));
    }
    let mut own = form_urlencoded::Serializer::for_suffix(String::from("/?"), 2);
    let own = own.extend_pairs(pairs(uri).filter(|(key, _)| key != PROJECT)).finish();
    own.parse().map(Cow::Owned).map_err(Problem::invalid)
}

/// The one that `?project=` names.
pub(super) fn named_project(uri: &Uri) -> Result<Option<Project>, Problem> {
    let mut given = pairs(uri).filter(|(key, value)| key == PROJECT && !value.is_empty());
    match (given.next(), given.next()) {
        (_, Some(_)) => Err(Problem::invalid("project is given twice")),
        (first, None) => first.map(|(_, name)| project(&name)).transpose(),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TaskPath {
    #[expect(dead_code, reason = "the guard reads it, and the OpenAPI document lists it")]
    id: String,
    pub name: String,
}

impl TaskPath {
    pub async fn find(&self, cx: &Context, axum::Extension(run): Id) -> Result<(RunId, u32), Problem> {
        Ok((run, cx.engine.tasks.find(run, &self.name).await?))
    }
}

/// The whole body. One that announces too great a length is refused unread.
pub(super) async fn bytes(body: Body, what: &str, limit: usize) -> Result<Bytes, Problem> {
    bytes_within(body, what, limit, BODY_WITHIN).await
}

pub(super) async fn bytes_within(
    body: Body,
    what: &str,
    limit: usize,
    time: Duration,
) -> Result<Bytes, Problem> {
    let too_large = || {
        let detail = format!("{what} is over the limit of {}", units::format_size(limit as u64));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let longest = body.size_hint().upper().map_or(limit, |stated| limit.min(stated as usize));
    let collect = async {
        let (mut whole, mut pieces) = (Collected::default(), body.into_data_stream());
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|error| Problem::invalid(format!("{what} was cut off: {error}")))?;
            let length = whole.bytes.len() + piece.len();
            if length > limit {
                return Err(too_large());
            }
            // Memory is reserved as the bytes arrive, so that announcing a body reserves nothing.
            if length > whole.bytes.capacity() {
                let capacity = (2 * length).min(longest).max(length);
                whole.reserved.grow_to(capacity).await?;
                whole.bytes.reserve_exact(capacity - whole.bytes.len());
            }
            whole.bytes.extend_from_slice(&piece);
        }
        Ok(Bytes::from_owner(whole))
    };
    let slow =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", format!("{what} took too long to arrive"));
    tokio::time::timeout(time, collect).await.map_err(slow)?
}

#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    reserved: Reservation,
}

impl AsRef<[u8]> for Collected {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A JSON body, whatever its declared type. An empty one is `{}`.
pub(super) async fn json<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let bytes = bytes(body, BODY, MAX_JSON_BYTES).await?;
    memory::reserve(footprint::of_json(&bytes)).await?.keep();
    parse(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(bytes: Bytes) -> Result<T, Problem> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    let parsed = serde_json::from_slice(if text.is_empty() { b"{}" } else { text });
    parsed.map_err(|error| Problem::invalid(format!("{BODY}: {error}")))
}

pub(super) fn name(what: &str, given: &str) -> Result<String, Problem> {
    name::check(given).map_err(|error| Problem::invalid(format!("the {what}'s name: {error}")))
}

/// The stored name of a project's workflow, secret or pool.
pub(super) fn stored_name(project: &Project, what: &str, given: &str) -> Result<String, Problem> {
    Ok(project.qualify(&name(what, given)?))
}

pub(super) fn project(given: &str) -> Result<Project, Problem> {
    given.parse().map_err(|error| Problem::invalid(format!("the project's name: {error}")))
}

pub(super) fn check_comment(comment: &str) -> Result<(), Problem> {
    if comment.len() > MAX_COMMENT_BYTES {
        let limit = units::format_size(MAX_COMMENT_BYTES as u64);
        return Err(Problem::invalid(format!("the comment is over the limit of {limit}")));
    }
    Ok(())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// From 1 to 1000; 100 by default.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub(super) fn limit(&self) -> Result<usize, Problem> {
        let limit = Some(self.limit.unwrap_or(DEFAULT_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
        limit.ok_or_else(|| Problem::invalid(format!("limit is from 1 to {MAX_PAGE}")))
    }

    /// The cursor of a list that is sorted by name.
    pub(super) fn after(&self) -> Result<Option<&str>, Problem> {
        match self.cursor.as_deref() {
            Some(text) if text.len() > MAX_CURSOR_BYTES => Err(Problem::invalid(BAD_CURSOR)),
            cursor => Ok(cursor.filter(|text| !text.is_empty())),
        }
    }

    pub(super) fn cursor<T: FromStr>(&self) -> Result<Option<T>, Problem> {
        self.after()?.map(str::parse).transpose().map_err(|_| Problem::invalid(BAD_CURSOR))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// Answers when the run ends or this much time has passed, such as `30s`. At most `10m`.
    wait: Option<String>,
}

impl Wait {
    /// How long to wait, if the request asks for that and the memory budget allows it.
    pub(super) async fn admit(&self) -> Result<Option<Duration>, Problem> {
        match self.wait.as_deref().map(units::parse_duration).transpose() {
            Err(error) => Err(Problem::invalid(format!("wait: {error}"))),
            Ok(Some(wait)) if wait > MAX_WAIT => {
                Err(Problem::invalid(format!("wait is at most {}", units::format_duration(MAX_WAIT))))
            }
            Ok(Some(wait)) => Ok(memory::admit_wait().await.map(|()| Some(wait))?),
            Ok(None) => Ok(None),
        }
    }
}

/// In microseconds since 1970, as `now` is.
pub(super) fn moment(key: &str, text: &str, now: i64) -> Result<i64, Problem> {
    if let Ok(ago) = units::parse_duration(text) {
        return Ok(now.saturating_sub(ago.as_micros().try_into().unwrap_or(i64::MAX)));
    }
    // jiff would drop the time of day from a longer text without a word.
    let date = text.parse::<civil::Date>().ok().filter(|date| date.to_string() == text);
    let time = text.parse().ok().or_else(|| Some(date?.in_tz("UTC").ok()?.timestamp()));
    time.map(Timestamp::as_microsecond).ok_or_else(|| {
        Problem::invalid(format!(
            "{key}: expected a duration such as 30d, 2026-03-01 or 2026-03-01T02:00:00Z"
        ))
    })
}
