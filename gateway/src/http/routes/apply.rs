//! Applying many workflows at once.

use std::collections::HashMap;

use axum::{Json, body::Body, http::StatusCode};
use porpoise_engine::ParsedFile;
use porpoise_schema::api::{AppliedWorkflows, Apply, MAX_APPLIED, MAX_APPLY_BYTES, WorkflowFile};
use porpoise_schema::workflow::{self, MAX_DIAGNOSTICS};
use porpoise_schema::{footprint, units::format_size};

use super::workflows::{check_manifest, turn_to_parse};
use crate::http::extract::{self, Caller, Cx, InProject};
use crate::http::problem::{Problem, Reply};
use crate::memory;

/// The longest path of a file, and part of an origin.
const MAX_TEXT_BYTES: usize = 1024;
/// What all the workflows may take in memory once they are parsed, which aliases make more than their files.
const MAX_PARSED_BYTES: usize = 256 << 20;

/// Applies many workflows in one commit: all of them, or none. It may delete the others of their set.
#[utoipa::path(post, path = "/v1/apply", operation_id = "apply_workflows", request_body = Apply, responses((status = 200, body = AppliedWorkflows)))]
pub(super) async fn apply(cx: Cx, project: InProject, caller: Caller, body: Body) -> Reply<AppliedWorkflows> {
    let body = extract::bytes(body, extract::BODY, MAX_APPLY_BYTES).await?;
    let (_reserved, permit) =
        (memory::reserve(footprint::of_json(&body)).await?, turn_to_parse(body.len()).await);
    // The permit goes with the work, which does not stop if the client goes away.
    let parsing = tokio::task::spawn_blocking(move || (extract::parse(body).and_then(check), permit));
    let (checked, _permit) = parsing.await.map_err(Problem::internal)?;
    let (request, parsed) = checked?;
    Ok(Json(cx.engine.sets.apply(&project, &request, parsed, &caller.actor, cx.clock.now()).await?))
}

fn check(mut request: Apply) -> Result<(Apply, Vec<ParsedFile>), Problem> {
    request.set = request.set.map(|set| extract::name("set", &set)).transpose()?;
    let origin =
        request.origin.iter().flat_map(|it| it.remote.iter().chain(&it.first_commit).chain([&it.folder]));
    let why = if request.workflows.is_empty() {
        "an apply needs at least one workflow".into()
    } else if request.workflows.len() > MAX_APPLIED {
        format!("an apply is limited to {MAX_APPLIED} workflows")
    } else if request.prune && request.set.is_none() {
        "`prune` needs a `set`".into()
    } else if origin
        .chain(request.workflows.iter().map(|it| &it.file))
        .any(|text| text.len() > MAX_TEXT_BYTES)
    {
        format!("a `file`, and each part of `origin`, is limited to {MAX_TEXT_BYTES} bytes")
    } else {
        let parsed = parse_all(std::mem::take(&mut request.workflows))?;
        return Ok((request, parsed));
    };
    Err(Problem::invalid(why))
}

/// The error names the first problem of each file that has one.
fn parse_all(written: Vec<WorkflowFile>) -> Result<Vec<ParsedFile>, Problem> {
    let (mut parsed, mut problems, mut names, mut bytes) = (Vec::new(), Vec::new(), HashMap::new(), 0);
    for WorkflowFile { file, source, files } in written {
        let checked = workflow::parse(source.as_bytes()).map_err(|faults| faults.0[0].to_string()).and_then(
            |workflow| {
                if let Some(other) = names.insert(workflow.name.clone(), file.clone()) {
                    return Err(format!(" {other} defines the workflow {:?} too", workflow.name));
                } else if workflow.files.is_empty() && !files.is_empty() {
                    return Err(" files were given, but the workflow has no `files`".into());
                }
                Ok((workflow, check_manifest(files).map_err(|why| format!(" its files: {why}"))?))
            },
        );
        match checked {
            Ok((workflow, files)) => {
                bytes += footprint::of(&workflow) + workflow.tasks.len() * size_of::<workflow::Task>();
                parsed.push(ParsedFile { file, source, workflow, files });
            }
            Err(why) => problems.push(format!("{file}:{why}")),
        }
        if bytes > MAX_PARSED_BYTES {
            let limit = format_size(MAX_PARSED_BYTES as u64);
            return Err(Problem::invalid(format!(
                "the workflows of one apply are limited to {limit} in memory"
            )));
        } else if problems.len() == MAX_DIAGNOSTICS {
            break;
        }
    }
    if problems.is_empty() {
        return Ok(parsed);
    }
    Err(Problem::new(StatusCode::BAD_REQUEST, "invalid_workflow", problems.join("; ")))
}
