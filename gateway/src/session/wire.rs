//! What a worker sends, checked and turned into the engine's types.

use std::{collections::BTreeSet, time::Duration};

use porpoise_engine::{Now, Report};
use porpoise_proto as proto;
use porpoise_schema::record::{self, Outcome};
use porpoise_schema::{AttemptId, Project, SessionId, name, resources::Usage};
use serde_json::{Map, Value};
use tonic::Status;

use crate::{auth::Caller, file_list};

const MAX_LABEL_BYTES: usize = 255;
const MAX_TASK_TYPES: usize = 64;
const MAX_CALLS: usize = 16;

pub(crate) fn invalid(why: impl ToString) -> Status {
    Status::invalid_argument(why.to_string())
}

pub(super) fn truncated(mut reason: String) -> String {
    reason.truncate(reason.floor_char_boundary(proto::MAX_REASON_BYTES));
    reason
}

/// Those of its token, but only `default` for a worker that could not keep them apart.
fn served_projects(hello: &proto::Hello, caller: &Caller) -> Result<Vec<String>, Status> {
    let (projects, default) = (caller.served_projects(), Project::default());
    if proto::keeps_projects_apart(hello.revision) {
        Ok(projects)
    } else if projects.is_empty() || default.is_among(&projects) {
        Ok(vec![default.to_string()])
    } else {
        Err(Status::failed_precondition(format!(
            "upgrade the worker: its version {:?} can serve only the project default, and its token is for others",
            hello.version
        )))
    }
}

pub(super) fn worker(
    hello: &proto::Hello,
    caller: &Caller,
    epoch: u64,
    shard: u32,
    now: Now,
) -> Result<(SessionId, record::Worker), Status> {
    // First, since another revision may mean something else by the rest.
    proto::check_pair(
        (proto::VERSION, Some(proto::REVISION)),
        (&truncated(hello.version.clone()), hello.revision),
    )
    .map_err(Status::failed_precondition)?;
    let session = hello.session.as_slice().try_into().map_err(invalid)?;
    if !(1..=proto::MAX_SLOTS).contains(&hello.slots) {
        return Err(invalid(format!("a worker has from 1 to {} slots", proto::MAX_SLOTS)));
    }
    if !proto::LEASES.contains(&Duration::from_millis(hello.lease_ms)) {
        let (shortest, longest) = proto::LEASES.into_inner();
        return Err(invalid(format!("a lease is from {shortest:?} to {longest:?}")));
    }
    if !(1..=proto::MAX_GROUPS).contains(&hello.groups.len()) || hello.task_types.len() > MAX_TASK_TYPES {
        return Err(invalid(format!(
            "a worker serves from 1 to {} groups, and at most {MAX_TASK_TYPES} task types",
            proto::MAX_GROUPS
        )));
    }
    let labels = [&hello.name, &hello.host, &hello.version];
    if labels.into_iter().chain(&hello.task_types).any(|it| it.len() > MAX_LABEL_BYTES) {
        return Err(invalid(format!(
            "a worker's name, host, version and task types are at most {MAX_LABEL_BYTES} bytes each"
        )));
    }
    let check = |it: &String| name::check(it).map_err(|error| invalid(format!("group {it:?}: {error}")));
    let groups = hello.groups.iter().map(check).collect::<Result<_, _>>()?;
    let worker = record::Worker {
        name: hello.name.clone(),
        host: hello.host.clone(),
        version: hello.version.clone(),
        owner: caller.actor.name.clone(),
        projects: served_projects(hello, caller)?,
        token: caller.secret.0.to_vec(),
        groups: caller.allowed_groups(groups, hello.resume).map_err(Status::permission_denied)?,
        task_types: hello.task_types.clone(),
        slots: hello.slots,
        lease_ms: hello.lease_ms,
        started_at: now.wall,
        epoch,
        shard,
        ended: false,
        beats: 0,
        greetings: 0,
        drain: None,
        resources: hello.resources.map(Into::into),
        enforces_resources: hello.enforces_resources,
        status: status(&hello.heartbeat.clone().unwrap_or_default(), hello.slots, now),
    };
    Ok((session, worker))
}

pub(super) fn status(heartbeat: &proto::Heartbeat, slots: u32, now: Now) -> record::Status {
    let (load, credit) = (heartbeat.load.unwrap_or_default(), heartbeat.credit.clone().unwrap_or_default());
    // JSON has no way to write the others.
    let finite = |figure: f32| if figure.is_finite() { figure } else { 0.0 };
    record::Status {
        at: now.wall,
        capacity: credit.capacity.min(slots),
        limited_by: truncated(credit.limited_by),
        cores: load.cores,
        cpu_percent: finite(load.cpu_percent),
        load_average: finite(load.load_average),
        memory_total: load.memory_total,
        memory_available: load.memory_available,
    }
}

pub(super) fn tokens(tokens: &[Vec<u8>]) -> Result<BTreeSet<AttemptId>, Status> {
    tokens.iter().map(|token| AttemptId::from_token(token).map_err(invalid)).collect()
}

pub(super) fn report(session: SessionId, report: proto::Report) -> Result<Report, Status> {
    let attempt = AttemptId::from_token(&report.token).map_err(invalid)?;
    let outcome = match report.outcome() {
        proto::Outcome::Succeeded => Outcome::Succeeded,
        proto::Outcome::Failed => Outcome::Failed,
        proto::Outcome::Cancelled => Outcome::Cancelled,
        proto::Outcome::Interrupted => Outcome::Lost,
        proto::Outcome::Returned if report.may_not_fit => Outcome::NoRoom,
        proto::Outcome::Returned => Outcome::Returned,
        proto::Outcome::Unspecified => return Err(invalid("a report needs an outcome")),
    };
    if report.log_tail.len() > proto::MAX_LOG_TAIL_BYTES || report.log_offset > proto::MAX_LOG_BYTES {
        return Err(invalid("a report's log is over the limit"));
    }
    // Bad outputs fail the attempt, not the stream, or the worker would send them for ever.
    let checked = check_outputs(&report.outputs_json)
        .and_then(|()| Ok((unmasked(&report.outputs_json, report.unmasked)?, artifacts(report.artifacts)?)));
    let (outcome, reason, outputs, (unmasked, artifacts)) = match checked {
        Err(why) if outcome == Outcome::Succeeded => (Outcome::Failed, why, Vec::new(), Default::default()),
        Err(_) => (outcome, report.reason, Vec::new(), Default::default()),
        Ok(checked) => (outcome, report.reason, report.outputs_json, checked),
    };
    let proto::Report { exit_code, usage, log_offset, log_tail, started_us, ended_us, calls, .. } = report;
    let calls = calls.into_iter().take(MAX_CALLS).map(call).collect();
    let work =
        (started_us != 0).then_some(record::Work { started_at: started_us, ended_at: ended_us, calls });
    Ok(Report {
        session,
        attempt,
        outcome,
        reason: truncated(reason),
        exit_code,
        usage: usage.map(|proto::Usage { cpu_us, peak_memory }| Usage { cpu_us, peak_memory }),
        outputs,
        unmasked,
        artifacts,
        log_offset,
        log_tail,
        work,
    })
}

fn call(proto::Call { started_us, ended_us, name, origin, status, failed }: proto::Call) -> record::Call {
    let [name, origin] =
        [name, origin].map(|text| if text.len() > MAX_LABEL_BYTES { String::new() } else { text });
    record::Call { started_at: started_us, ended_at: ended_us, name, origin, status, failed }
}

fn artifacts(sent: Vec<proto::File>) -> Result<Vec<record::File>, String> {
    let files = sent.into_iter().map(|proto::File { path, sha256: digest, size, executable }| record::File {
        path,
        digest,
        size,
        executable,
    });
    file_list::check(files.collect(), proto::MAX_ARTIFACTS, proto::MAX_ARTIFACT_PATH_BYTES)
        .map_err(|why| format!("its list of artifacts: {why}"))
}

fn unmasked(masked: &[u8], sent: Option<proto::Unmasked>) -> Result<Option<Box<record::Unmasked>>, String> {
    let Some(proto::Unmasked { outputs_json: json, secrets }) = sent else {
        let is_lost = str::from_utf8(masked).is_ok_and(|json| json.contains(proto::MASK));
        return Ok(is_lost.then(|| record::Unmasked { is_lost, ..Default::default() }.into()));
    };
    check_outputs(&json)?;
    if secrets.iter().map(String::len).sum::<usize>() > proto::MAX_OUTPUTS_BYTES {
        return Err(format!("the secrets in its outputs are over {} bytes", proto::MAX_OUTPUTS_BYTES));
    }
    Ok((!json.is_empty()).then(|| record::Unmasked { json, secrets, is_lost: false }.into()))
}

fn check_outputs(json: &[u8]) -> Result<(), String> {
    match json.len() {
        0 => Ok(()),
        size if size > proto::MAX_OUTPUTS_BYTES => {
            Err(format!("its outputs are {size} bytes; the limit is {}", proto::MAX_OUTPUTS_BYTES))
        }
        _ => match serde_json::from_slice::<Map<String, Value>>(json) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("its outputs are not a JSON object: {error}")),
        },
    }
}
