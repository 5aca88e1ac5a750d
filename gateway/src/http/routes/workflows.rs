use axum::body::{Body, Bytes};
use axum::{Json, http::StatusCode};
use porpoise_engine::{Applied, Engine};
use porpoise_schema::api::{self, Checked, MAX_FILES, Page, Rollback, Workflow};
use porpoise_schema::workflow::{self, Diagnostics, MAX_SOURCE_BYTES};
use porpoise_schema::{Digest, Project, record};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};
use utoipa::IntoParams;

use crate::file_list;
use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply, faults};

const MAX_PATH_BYTES: usize = 1024;
/// Enough for the most files, with the longest paths, in which every byte is escaped.
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// A file takes up to a hundred times its size from when it is parsed until it is stored, and the largest a core
/// for seconds. So few are parsed at once, and small ones do not wait for large ones.
const SMALL_BYTES: usize = 256 << 10;
static SMALL: Semaphore = Semaphore::const_new(2);
static LARGE: Semaphore = Semaphore::const_new(1);

pub(super) async fn turn_to_parse(bytes: usize) -> SemaphorePermit<'static> {
    if bytes > SMALL_BYTES { &LARGE } else { &SMALL }.acquire().await.expect("neither is ever closed")
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    /// For a workflow with `files`: the SHA-256 of an uploaded JSON list of `File`.
    files: Option<String>,
    /// The version that this is an edit of, or 0 for a new workflow. It keeps that version's files, and gets 409 if another is the latest.
    base: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Version {
    /// The latest by default.
    version: Option<u32>,
}

/// Applies a workflow file, in YAML or JSON. A change makes a new version.
#[utoipa::path(
    put, path = "/v1/workflows/{name}", operation_id = "apply_workflow", params(("name" = String, Path), Manifest),
    request_body(content((String = "application/yaml"), (Object = "application/json"))),
    responses(
        (status = 201, description = "A new version", body = Workflow),
        (status = 200, description = "The latest version was already the same", body = Workflow),
    ),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    Query(manifest): Query<Manifest>,
    body: Body,
) -> Result<(StatusCode, Json<Workflow>), Problem> {
    let name = extract::name("workflow", &name)?;
    let (parsed, source, _permit) = parse(body).await?;
    let parsed = parsed?;
    if parsed.name != name {
        let detail = format!("the file names workflow {:?}, and the path {name:?}", parsed.name);
        return Err(Problem::invalid(detail));
    }
    let (workflows, by, now) = (&cx.engine.workflows, &caller.actor, cx.clock.now());
    let files = match (manifest.files, parsed.files.is_empty()) {
        (None, _) if let Some(base) = manifest.base => {
            return Ok(answer(workflows.edit(&project, parsed, &source, base, by, now).await?));
        }
        _ if manifest.base.is_some() => return Err(Problem::invalid("give `base` or `files`, and not both")),
        (None, true) => Vec::new(),
        (Some(digest), false) => {
            read_manifest(&cx.engine, &project, digest.parse().map_err(Problem::invalid)?).await?
        }
        (Some(_), true) => {
            return Err(Problem::invalid("a manifest was given, but the workflow has no `files`"));
        }
        (None, false) => {
            return Err(Problem::invalid(
                "the workflow has `files`: use `porpoise apply`, or upload them and name their manifest in ?files=",
            ));
        }
    };
    Ok(answer(workflows.apply(&project, parsed, &source, files, by, now).await?))
}

fn answer(applied: Applied) -> (StatusCode, Json<Workflow>) {
    (if applied.created { StatusCode::CREATED } else { StatusCode::OK }, Json(applied.workflow))
}

/// With the source, and the permit to keep while either is in use.
async fn parse(
    body: Body,
) -> Result<(Result<workflow::Workflow, Diagnostics>, Bytes, SemaphorePermit<'static>), Problem> {
    let source = extract::bytes(body, "the workflow file", MAX_SOURCE_BYTES).await?;
    let permit = turn_to_parse(source.len()).await;
    // The permit goes with the work, which does not stop if the client goes away.
    let parsing = tokio::task::spawn_blocking(move || (workflow::parse(&source), source, permit));
    parsing.await.map_err(Problem::internal)
}

/// Checks a workflow file, and stores nothing.
#[utoipa::path(
    post, path = "/v1/check", operation_id = "check_workflow",
    request_body(content((String = "application/yaml"), (Object = "application/json"))), responses((status = 200, body = Checked)),
)]
pub(super) async fn check(body: Body) -> Reply<Checked> {
    Ok(Json(match parse(body).await?.0 {
        Ok(parsed) => {
            Checked { errors: Vec::new(), graph: Some(parsed.describe_graph()), name: Some(parsed.name) }
        }
        Err(found) => Checked { errors: faults(found), name: None, graph: None },
    }))
}

async fn read_manifest(
    engine: &Engine,
    project: &Project,
    digest: Digest,
) -> Result<Vec<record::File>, Problem> {
    let size = engine.blob_access.owned_size([project], digest).await?;
    let size =
        size.ok_or_else(|| Problem::invalid(format!("the manifest {digest} has not been uploaded")))?;
    if size > MAX_MANIFEST_BYTES {
        let detail = format!("the manifest is over the limit of {MAX_MANIFEST_BYTES} bytes");
        return Err(Problem::invalid(detail));
    }
    let files = serde_json::from_slice(&engine.blobs.read(digest).await?)
        .map_err(|error| error.to_string())
        .and_then(check_manifest);
    files.map_err(|why| Problem::invalid(format!("the manifest: {why}")))
}

pub(super) fn check_manifest(listed: Vec<api::File>) -> Result<Vec<record::File>, String> {
    let file = |api::File { path, sha256, size, executable }| {
        let digest: Digest = sha256.parse().map_err(|error| format!("{path:?}: {error}"))?;
        Ok(record::File { path, digest: digest.0.to_vec(), size, executable })
    };
    let files = listed.into_iter().map(file).collect::<Result<_, String>>()?;
    file_list::check(files, MAX_FILES, MAX_PATH_BYTES)
}

/// Gets a version of a workflow, with its source.
#[utoipa::path(
    get, path = "/v1/workflows/{name}", operation_id = "get_workflow", params(("name" = String, Path), Version),
    responses((status = 200, body = Workflow)),
)]
pub(super) async fn get(
    cx: Cx,
    project: InProject,
    Path(name): Path<String>,
    Query(query): Query<Version>,
) -> Reply<Workflow> {
    Ok(Json(
        cx.engine.workflows.get(&extract::stored_name(&project, "workflow", &name)?, query.version).await?,
    ))
}

/// Lists the versions of a workflow that are kept, newest first.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/versions", operation_id = "list_versions", params(("name" = String, Path), Paging),
    responses((status = 200, body = Page<Workflow>)),
)]
pub(super) async fn versions(
    cx: Cx,
    project: InProject,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Workflow>> {
    let name = extract::stored_name(&project, "workflow", &name)?;
    Ok(Json(cx.engine.workflows.versions(&name, paging.cursor()?, paging.limit()?).await?))
}

/// Makes a new version that has the file and the files of an earlier one.
#[utoipa::path(
    post, path = "/v1/workflows/{name}/rollback", operation_id = "roll_back_workflow", params(("name" = String, Path)),
    request_body = Option<Rollback>,
    responses(
        (status = 201, description = "A new version", body = Workflow),
        (status = 200, description = "The latest version was already the same", body = Workflow),
    ),
)]
pub(super) async fn rollback(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<Workflow>), Problem> {
    let (name, Rollback { to, base }) =
        (extract::stored_name(&project, "workflow", &name)?, extract::json(body).await?);
    Ok(answer(cx.engine.workflows.rollback_from(&name, base, to, &caller.actor, cx.clock.now()).await?))
}

/// Lists the latest version of each workflow, by name.
#[utoipa::path(get, path = "/v1/workflows", operation_id = "list_workflows", params(Paging), responses((status = 200, body = Page<Workflow>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Workflow>> {
    Ok(Json(cx.engine.workflows.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Deletes a workflow. Its runs go on, and keep their versions.
#[utoipa::path(
    delete, path = "/v1/workflows/{name}", operation_id = "delete_workflow", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    cx.engine
        .workflows
        .delete(&extract::stored_name(&project, "workflow", &name)?, &caller.actor, cx.clock.now())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
