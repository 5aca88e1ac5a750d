//! Asks about jobs and kills them, with their engines' own commands. Every wait here has an end.

use std::{io, time::Duration};

use futures::TryFutureExt;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use super::commands::{self, Commands};
use super::jobs::{self, Kind, REDIRECTED, State};
use super::launcher::{Invocation, spawn};
use super::submission::Submission;
use crate::runner::{Result, fail};

/// The pause between two questions about a job starts short and doubles, since each starts a JVM.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long a question or a kill may take before it is tried again.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a cluster may give no answer, or leave a job running that it was told to kill.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

/// The command that asks about a job, if there is one and this worker has it.
pub(super) fn question(submission: &dyn Submission, id: &str) -> Option<Invocation> {
    let call = commands::for_job(submission, id).into_iter().find_map(|commands| commands.status);
    call.filter(|call| call.launcher.find().is_some())
}

/// Asks until the job has ended. `None` if there is no command to ask with.
pub(super) async fn final_state(submission: &dyn Submission, id: &str) -> Result<Option<State>> {
    await_state(submission, id, false).await
}

/// The same until the first clear answer.
pub(super) async fn present_state(submission: &dyn Submission, id: &str) -> Result<Option<State>> {
    await_state(submission, id, true).await
}

async fn await_state(submission: &dyn Submission, id: &str, takes_running: bool) -> Result<Option<State>> {
    let Some(call) = question(submission, id) else { return Ok(None) };
    let (mut pause, mut answered, mut was_running) = (FIRST_PAUSE, Instant::now(), false);
    loop {
        match ask(submission, &call, id).await? {
            Some(State::Running) if !takes_running => (answered, was_running) = (Instant::now(), true),
            Some(State::Forgotten) if was_running => {
                return Ok(Some(State::Failed("lost by its cluster".into())));
            }
            Some(state) => return Ok(Some(state)),
            None if answered.elapsed() > CLUSTER_TIMEOUT => {
                return fail(format!("{} has said nothing of job {id} for an hour", call.launcher.name));
            }
            None => {}
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Returns once the job is known not to be running. Unless it `is_running`, a question comes before the first kill.
pub(super) async fn kill(submission: &dyn Submission, id: &str, mut is_running: bool) -> Result<()> {
    let (mut pause, began) = (FIRST_PAUSE, Instant::now());
    for Commands { kill, status } in commands::for_job(submission, id).iter().cycle() {
        println!("[porpoise: making sure that job {id} has ended]");
        let mut state = None;
        if is_running || status.is_none() {
            let (succeeded, text) = output(kill).await?;
            state = jobs::state(id, &text, succeeded).filter(|_| status.is_none());
        }
        if let Some(status) = status {
            state = ask(submission, status, id).await?;
        }
        if state.is_some_and(|state| state != State::Running) {
            break;
        }
        if began.elapsed() > CLUSTER_TIMEOUT {
            return fail("its cluster has not said that it has ended for an hour");
        }
        sleep(pause).await;
        (pause, is_running) = (LONGEST_PAUSE.min(pause * 2), true);
    }
    Ok(())
}

async fn ask(submission: &dyn Submission, call: &Invocation, id: &str) -> Result<Option<State>> {
    if jobs::kind(id) == Some(Kind::SparkDriver)
        && let Some(address) = submission.address(Kind::SparkDriver)
        && let Some(state) = ask_masters(&address.master, id).await?
    {
        return Ok(Some(state));
    }
    let (succeeded, text) = output(call).await?;
    let state = jobs::state(id, &text, succeeded);
    if state.is_none() {
        let cause = text.lines().rfind(|line| !line.is_empty() && !line.starts_with(char::is_whitespace));
        println!(
            "[porpoise: the state of job {id} is unknown, and will be asked for again: {}]",
            cause.unwrap_or("no answer")
        );
    }
    Ok(state)
}

/// Spark 4's `spark-submit --status` prints nothing of a driver that exists, so the same question is put without it.
async fn ask_masters(masters: &str, id: &str) -> Result<Option<State>> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CALL_TIMEOUT).build()?;
    for master in masters.strip_prefix("spark://").into_iter().flat_map(|list| list.split(',')) {
        let request =
            client.get(format!("http://{}/v1/submissions/status/{id}", master.trim_end_matches('/')));
        let Ok(answer) = request.send().and_then(|answer| answer.json::<Value>()).await else { continue };
        match (answer["driverState"].as_str(), answer["success"].as_bool()) {
            (Some(word), _) => return Ok(jobs::parse_state(word)),
            // One that stands by says so in a message.
            (None, Some(false)) if answer["message"].is_null() => return Ok(Some(State::Forgotten)),
            _ => {}
        }
    }
    Ok(None)
}

/// Whether it succeeded, and what it printed until it ended or was given up.
async fn output(call: &Invocation) -> Result<(bool, String)> {
    let mut command = call.command()?;
    command.process_group(0);
    let (child, output) = spawn(command)?;
    let (mut group, mut text) = (Group(child), Vec::new());
    let reading = async {
        let mut output = BufReader::new(output.take(MAX_ANSWER_BYTES));
        loop {
            let start = text.len();
            if output.read_until(b'\n', &mut text).await? == 0 {
                return io::Result::Ok(group.0.wait().await?.success());
            }
            if String::from_utf8_lossy(&text[start..]).contains(REDIRECTED) {
                return Ok(false);
            }
        }
    };
    let succeeded = timeout(CALL_TIMEOUT, reading).await.unwrap_or(Ok(false))?;
    Ok((succeeded, String::from_utf8_lossy(&text).into()))
}

/// The leader of a process group. These commands are scripts around a JVM, so all of it is killed on drop.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // There is an id only until the leader has been waited for, so it is not yet another's.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
