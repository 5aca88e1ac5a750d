//! `spark`, `flink` and `mr`: a launcher, and the jobs that it submits, which may outlive it.

mod command;
mod control;
mod jobs;
mod scanner;
mod settings;

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    process::ExitStatus,
    time::Duration,
};

use porpoise_proto::ClusterJob;
use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::Receiver,
    process::Child,
    time::{Instant, sleep, timeout, timeout_at},
};

pub(super) use self::command::Engine;
pub(crate) use self::command::Launcher;
use self::{
    command::{Call, Submission},
    jobs::{Control, Kind, State},
    scanner::{Event, Scanner},
};
use super::{Failure, Result, fail, stop_signal, tell};
use crate::supervisor::{exit, wire::News};

/// How long a launcher that was told to stop has to name a job that it has just submitted.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);
/// How long an attempt that has failed tries to kill its jobs. The next attempt tries for longer.
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(100);
/// How long what a launcher left behind may go on printing.
const LINGER: Duration = Duration::from_millis(500);
/// A launcher names its job at the level INFO, which a site's logging often hides. These are Spark's own defaults.
const SPARK_AT_INFO: &str = "-Dlog4j2.configurationFile=org/apache/spark/log4j2-defaults.properties";
const SPARK_OPTIONS: &str = "SPARK_SUBMIT_OPTS";

pub(super) async fn run(engine: Engine, job: &ClusterJob, sql_file: &Path) -> Result<Value> {
    let mut submission = Submission::new(engine, job);
    let call = submission.launch(&sql_file.to_string_lossy())?;
    for id in &job.earlier_jobs {
        make_sure_of_the_end(&submission, id, false).await.map_err(|failure| {
            failure.during(&format!("job {id} of an earlier attempt may still be running"))
        })?;
    }
    if !job.sql.is_empty() {
        fs::write(sql_file, command::sql_script(&job.sql))?;
    }
    let (mut stop, mut was_stopped) = (stop_signal()?, false);
    let mut launch = Launch::start(&submission, &call, Scanner::new(engine, !job.sql.is_empty()))?;
    let ended = tokio::select! {
        ended = async {
            let status = launch.follow().await?;
            submission.rest_master = launch.scanner.rest_master.clone();
            judge(&submission, status, &mut launch.scanner).await
        } => ended,
        _ = stop.recv() => {
            // The supervisor has signalled the launcher too.
            let _ = timeout(LAUNCHER_GRACE, launch.follow()).await;
            let _ = launch.child.kill().await;
            (submission.rest_master, was_stopped) = (launch.scanner.rest_master.clone(), true);
            fail("stopped")
        }
    };
    if ended.is_err() {
        let deadline = Instant::now() + CLEAN_UP_PATIENCE;
        for id in launch.scanner.jobs.iter().rev().filter(|job| job.end.is_none()).map(|job| &job.id) {
            let killed = timeout_at(deadline, make_sure_of_the_end(&submission, id, was_stopped)).await;
            if let Err(Failure(why)) =
                killed.unwrap_or_else(|_| fail("its cluster does not say that it has ended"))
            {
                println!("[porpoise: job {id} may still be running: {why}]");
            }
        }
    }
    ended.map(|()| json!({"job_id": launch.scanner.jobs.last().map(|job| &job.id)}))
}

/// For a job whose launcher has gone.
async fn make_sure_of_the_end(submission: &Submission<'_>, id: &str, is_running: bool) -> Result<()> {
    // Executors do nothing without their driver, and YARN then ends the application by itself.
    let lost_its_driver = submission.engine == Engine::Spark
        && jobs::kind(id) == Some(Kind::Yarn)
        && !submission.runs_in_the_cluster();
    if submission.has_yarn || !lost_its_driver {
        control::kill(submission, id, is_running).await?;
    }
    Ok(report(Event::Ended(id.into()))?)
}

fn report(event: Event) -> io::Result<()> {
    tell(match event {
        Event::Submitted(id) => News::JobId(id),
        Event::Ended(id) => News::JobEnded(id),
    })
}

struct Launch {
    child: Child,
    output: Receiver,
    scanner: Scanner,
}

impl Launch {
    fn start(submission: &Submission, call: &Call, scanner: Scanner) -> Result<Self> {
        println!("[porpoise: {} {:?}]", call.launcher.name, call.arguments);
        let mut command = call.command()?;
        if submission.engine == Engine::Spark && !jobs::exit_code_tells(submission, None) {
            command.env(
                SPARK_OPTIONS,
                format!("{SPARK_AT_INFO} {}", env::var(SPARK_OPTIONS).unwrap_or_default()),
            );
        }
        let (child, output) = command::spawn(command)?;
        Ok(Self { child, output, scanner })
    }

    /// Logs what the launcher prints, and reports each job's id and end at once, until it exits. Safe to cancel.
    async fn follow(&mut self) -> Result<ExitStatus> {
        let Self { child, output, scanner } = self;
        let reading = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = output.read(&mut buffer).await?;
                scanner
                    .push(if length == 0 { b"\n" } else { &buffer[..length] })
                    .into_iter()
                    .try_for_each(report)?;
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
async fn judge(submission: &Submission<'_>, status: ExitStatus, scanner: &mut Scanner) -> Result<()> {
    let launcher = match (&scanner.error, status.code()) {
        (Some(line), _) => return fail(line),
        (None, Some(0)) => Ok(()),
        (None, Some(code)) => fail(format!("the launcher's exit code is {}", exit::explain(code))),
        (None, None) => fail(format!("the launcher was ended by {status}")),
    };
    check_ends(scanner)?;
    if launcher.is_err() && !submission.is_sent_to_the_cluster() {
        return launcher;
    }
    let open = Vec::from_iter(scanner.jobs.iter().filter(|job| job.end.is_none()).map(|job| job.id.clone()));
    for id in open {
        if let Some(state) = control::final_state(submission, &id).await? {
            scanner.end(&id, state).into_iter().try_for_each(report)?;
            check_ends(scanner)?;
        }
    }
    if scanner.jobs.is_empty() && !jobs::exit_code_tells(submission, None) {
        return launcher.and(fail(
            "nothing says how the job ended, and it may still be running: the launcher named no job, so have it \
             log at the level INFO",
        ));
    }
    // A job in a cluster that was started for it ends as that cluster does.
    let has_own_cluster = scanner.jobs.iter().any(|job| jobs::kind(&job.id) == Some(Kind::Yarn));
    let is_covered = |id: &str| has_own_cluster && Control::all(submission, id).is_empty();
    let mut unknown = scanner
        .jobs
        .iter()
        .filter(|job| job.end != Some(State::Succeeded) && !is_covered(&job.id))
        .peekable();
    if !scanner.jobs.is_empty() && unknown.peek().is_none() {
        return Ok(());
    }
    launcher?;
    let Some(job) = unknown.find(|job| !jobs::exit_code_tells(submission, Some(&job.id))) else {
        return Ok(());
    };
    let status = Control::all(submission, &job.id).into_iter().find_map(|control| control.status);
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
