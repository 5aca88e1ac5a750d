//! Runs a launcher, decides how its jobs ended, and kills those that it leaves behind.

use std::io::{self, Write};
use std::{fs, process::ExitStatus, time::Duration};

use porpoise_proto::ClusterJob;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, process::Child};

use super::jobs::{self, Kind, State};
use super::launcher::{self, Invocation, Launcher};
use super::{commands, control, reattach, scanner::Scanner, submission::Submission};
use crate::executors::contract::RunnerOptions;
use crate::runner::{Context, Failure, Result, fail, send, stop_signal};
use crate::supervisor::{Event, explain_exit_code};

pub(in crate::executors) const RUNNER_OPTIONS: RunnerOptions = RunnerOptions {
    // They tell a launcher where and who it is.
    variables: &["JAVA_HOME", "SPARK_", "PYSPARK_", "FLINK_", "HADOOP_", "YARN_", "KRB5"],
    // Killing a job takes several starts of a Java program.
    least_grace: Duration::from_secs(120),
    shared_by: None,
};

/// How long a launcher that was told to stop has to name a job that it has just submitted.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);
/// How long an attempt that has failed tries to kill its jobs. The next attempt tries for longer.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(100);
/// How long what a launcher left behind may go on printing.
const LINGER: Duration = Duration::from_millis(500);

pub(crate) async fn run(
    mut submission: impl Submission,
    job: &ClusterJob,
    context: &Context,
) -> Result<Value> {
    let submission: &mut dyn Submission = &mut submission;
    let sql_file = context.private_folder.join("request.sql");
    let call = submission.launcher(&sql_file.to_string_lossy())?;
    let (mut stop, mut was_stopped) = (stop_signal()?, false);
    if let Some(id) = Some(&job.resumable_job).filter(|id| reattach::is_possible(submission, id)) {
        send(Event::JobDetachable(true))?;
        tokio::select! {
            has_succeeded = reattach::follow(submission, id) => if has_succeeded? {
                return Ok(json!({"job_id": id}));
            },
            _ = stop.recv() => {
                kill_or_tell(submission, id, true, Instant::now() + CLEAN_UP_TIMEOUT).await;
                return fail("stopped");
            }
        }
    }
    send(Event::JobDetachable(false))?;
    for id in &job.earlier_jobs {
        let ended = tokio::select! {
            ended = ensure_ended(submission, id, false) => ended,
            _ = stop.recv() => fail("stopped"),
        };
        ended.map_err(|failure| {
            failure.during(&format!("job {id} of an earlier attempt may still be running"))
        })?;
    }
    if !job.sql.is_empty() {
        fs::write(sql_file, sql_script(&job.sql))?;
    }
    let mut launched = Launched::start(submission, &call)?;
    let ended = tokio::select! {
        ended = async {
            let status = launched.follow(submission).await?;
            conclude(submission, status, &mut launched.scanner).await
        } => ended,
        _ = stop.recv() => {
            // The supervisor has signalled the launcher too.
            let _ = timeout(LAUNCHER_GRACE, launched.follow(submission)).await;
            let _ = launched.child.kill().await;
            was_stopped = true;
            fail("stopped")
        }
    };
    if ended.is_err() {
        let deadline = Instant::now() + CLEAN_UP_TIMEOUT;
        for id in launched.scanner.jobs.iter().rev().filter(|job| job.end.is_none()).map(|job| &job.id) {
            kill_or_tell(submission, id, was_stopped, deadline).await;
        }
    }
    ended.map(|()| json!({"job_id": launched.scanner.jobs.last().map(|job| &job.id)}))
}

async fn kill_or_tell(submission: &dyn Submission, id: &str, is_running: bool, deadline: Instant) {
    let killed = timeout_at(deadline, ensure_ended(submission, id, is_running)).await;
    if let Err(Failure(why)) = killed.unwrap_or_else(|_| fail("its cluster does not say that it has ended")) {
        println!("[porpoise: job {id} may still be running: {why}]");
    }
}

/// Tells the worker what a launcher has said of a job, and what follows from that. `jobs` counts those so far.
fn announce(submission: &dyn Submission, event: Event, jobs: usize) -> io::Result<()> {
    let Event::JobSubmitted(id) = event.clone() else {
        return send(Event::JobDetachable(false)).and_then(|()| send(event));
    };
    send(event)?;
    send(Event::JobDetachable(jobs == 1 && reattach::is_possible(submission, &id)))?;
    // It cannot outlive its attempt, so nobody need look for it.
    if commands::for_job(submission, &id).is_empty() { send(Event::JobEnded(id)) } else { Ok(()) }
}

/// For a job whose launcher has gone.
async fn ensure_ended(submission: &dyn Submission, id: &str, is_running: bool) -> Result<()> {
    if !submission.ends_without_launcher(jobs::kind(id)) || Launcher::YARN.find().is_some() {
        control::kill(submission, id, is_running).await?;
    }
    Ok(send(Event::JobEnded(id.into()))?)
}

/// Flink's client passes over a last statement that has no semicolon.
fn sql_script(sql: &str) -> String {
    let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let last = sql.lines().map(str::trim).rfind(|line| !line.is_empty() && !line.starts_with("--"));
    format!("{sql}\n{}", if last.is_some_and(|line| line.ends_with(';')) { "" } else { ";\n" })
}

/// A launcher's process.
struct Launched {
    child: Child,
    output: Receiver,
    scanner: Scanner,
}

impl Launched {
    fn start(submission: &mut dyn Submission, call: &Invocation) -> Result<Self> {
        println!("[porpoise: {} {:?}]", call.launcher.name, call.arguments);
        let mut command = call.command()?;
        submission.handle_start(&mut command);
        let (child, output) = launcher::spawn(command)?;
        Ok(Self { child, output, scanner: Scanner::default() })
    }

    /// Logs what the launcher prints, and reports each job's id and end at once, until it exits. Safe to cancel.
    async fn follow(&mut self, submission: &mut dyn Submission) -> Result<ExitStatus> {
        let Self { child, output, scanner } = self;
        let reading = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = output.read(&mut buffer).await?;
                let text = if length == 0 { b"\n" } else { &buffer[..length] };
                for event in scanner.push(submission, text) {
                    announce(submission, event, scanner.jobs.len())?;
                }
                io::stdout().write_all(&buffer[..length])?;
                if length == 0 {
                    return io::stdout().flush();
                }
            }
        };
        tokio::select! {
            read = reading => read?,
            _ = async { (child.wait().await, sleep(LINGER).await) } => {}
        }
        Ok(child.wait().await?)
    }
}

/// Succeeds only if every job is known to have. Where the program runs in the launcher, it can fail outside
/// its jobs, so that must succeed too.
async fn conclude(submission: &dyn Submission, status: ExitStatus, scanner: &mut Scanner) -> Result<()> {
    let launcher = match (&scanner.error, status.code()) {
        (Some(line), _) => return fail(line),
        (None, Some(0)) => Ok(()),
        (None, Some(code)) => fail(format!("the launcher's exit code is {}", explain_exit_code(code))),
        (None, None) => fail(format!("the launcher was ended by {status}")),
    };
    check_ends(scanner)?;
    if launcher.is_err() && !submission.is_sent_to_the_cluster() {
        return launcher;
    }
    let open = Vec::from_iter(scanner.jobs.iter().filter(|job| job.end.is_none()).map(|job| job.id.clone()));
    for id in open {
        if let Some(state) = control::final_state(submission, &id).await? {
            scanner.end(&id, state).into_iter().try_for_each(send)?;
            check_ends(scanner)?;
        }
    }
    if scanner.jobs.is_empty() && !submission.exit_code_decides(None) {
        return launcher.and(fail(
            "nothing says how the job ended, and it may still be running: the launcher named no job, so have it \
             log at the level INFO",
        ));
    }
    // A job in a cluster that was started for it ends as that cluster does.
    let has_own_cluster = scanner.jobs.iter().any(|job| jobs::kind(&job.id) == Some(Kind::Yarn));
    let is_covered = |id: &str| has_own_cluster && commands::for_job(submission, id).is_empty();
    let unproven = scanner.jobs.iter().filter(|job| job.end != Some(State::Succeeded));
    let mut unknown = unproven.filter(|job| !is_covered(&job.id)).peekable();
    if !scanner.jobs.is_empty() && unknown.peek().is_none() {
        return Ok(());
    }
    launcher?;
    let is_decided = |kind| kind == Some(Kind::Attached) || submission.exit_code_decides(kind);
    let Some(job) = unknown.find(|job| !is_decided(jobs::kind(&job.id))) else { return Ok(()) };
    let status = commands::for_job(submission, &job.id).into_iter().find_map(|commands| commands.status);
    let why = match (&job.end, status) {
        (Some(_), _) => "its cluster does not know it".into(),
        (None, Some(call)) => format!("there is no `{}` command to ask with", call.launcher.name),
        (None, None) => "the launcher did not wait for it".into(),
    };
    fail(format!("nothing says how job {} ended: {why}", job.id))
}

fn check_ends(scanner: &Scanner) -> Result<()> {
    scanner.jobs.iter().try_for_each(|job| match &job.end {
        Some(State::Failed(word)) => fail(format!("job {} ended as {word}", job.id)),
        _ => Ok(()),
    })
}
