//! `spark`, `flink` and `mr`: a launcher, and the jobs that it submits, which may outlive it.

mod command;
mod jobs;

use std::{
    fs,
    io::{self, Write},
    os::fd::OwnedFd,
    path::Path,
    process::{ExitStatus, Stdio},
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
    jobs::{Control, Scanner, State},
};
use super::{Failure, Result, fail, stop_signal, tell};
use crate::keeper::wire::News;

/// The pause between two questions about a job starts short and doubles, since each starts a JVM.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long a question or a kill may take before it is tried again.
const CALL_PATIENCE: Duration = Duration::from_secs(60);
/// How long a launcher that was told to stop has to name a job that it has just submitted.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);
/// How long an attempt that has failed tries to kill its jobs. The next attempt tries without end.
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(100);
/// How long what a launcher left behind may go on printing.
const LINGER: Duration = Duration::from_millis(500);

pub(super) async fn run(engine: Engine, job: &ClusterJob, sql_file: &Path) -> Result<Value> {
    let submission = Submission { engine, job };
    let call = submission.launch(&sql_file.to_string_lossy())?;
    for id in &job.earlier_jobs {
        kill(&submission, id).await.map_err(|failure| {
            failure.during(&format!("job {id} of an earlier attempt may still be running"))
        })?;
    }
    if !job.sql.is_empty() {
        fs::write(sql_file, command::sql_script(&job.sql))?;
    }
    let mut stop = stop_signal()?;
    let mut launch = Launch::start(&call, Scanner::new(engine, !job.sql.is_empty()))?;
    let ended = tokio::select! {
        ended = async {
            let status = launch.follow().await?;
            judge(&submission, status, &launch.scanner).await
        } => ended,
        _ = stop.recv() => {
            // The keeper has signalled the launcher too.
            let _ = timeout(LAUNCHER_GRACE, launch.follow()).await;
            let _ = launch.child.kill().await;
            fail("stopped")
        }
    };
    if ended.is_err() {
        let deadline = Instant::now() + CLEAN_UP_PATIENCE;
        for id in launch.scanner.ids.iter().rev() {
            let killed = timeout_at(deadline, kill(&submission, id)).await;
            if let Err(Failure(why)) =
                killed.unwrap_or_else(|_| fail("its cluster does not say that it has ended"))
            {
                println!("[porpoise: job {id} may still be running: {why}]");
            }
        }
    }
    ended.map(|()| json!({"job_id": launch.scanner.ids.last()}))
}

struct Launch {
    child: Child,
    output: Receiver,
    scanner: Scanner,
}

impl Launch {
    fn start(call: &Call, scanner: Scanner) -> Result<Self> {
        println!("[porpoise: {} {:?}]", call.launcher.name, call.arguments);
        let (reader, writer) = io::pipe()?;
        let child = call.command()?.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self { child, output: Receiver::from_owned_fd(OwnedFd::from(reader))?, scanner })
    }

    /// Logs what the launcher prints, and reports each id at once, until it exits. Safe to cancel.
    async fn follow(&mut self) -> Result<ExitStatus> {
        let Self { child, output, scanner } = self;
        let reading = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = output.read(&mut buffer).await?;
                scanner
                    .push(if length == 0 { b"\n" } else { &buffer[..length] })
                    .into_iter()
                    .try_for_each(|id| tell(News::JobId(id)))?;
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

/// Where the program runs in the launcher, it can fail outside its jobs, so both must succeed.
async fn judge(submission: &Submission<'_>, status: ExitStatus, scanner: &Scanner) -> Result<()> {
    let launcher = match (&scanner.error, status.code()) {
        (Some(line), _) => fail(line),
        (None, Some(0)) => Ok(()),
        (None, Some(code)) => fail(format!("the launcher's exit code is {code}")),
        (None, None) => fail(format!("the launcher was ended by {status}")),
    };
    if launcher.is_err() && !submission.runs_in_the_cluster() {
        return launcher;
    }
    let mut is_known = false;
    for id in &scanner.ids {
        let state = match (scanner.told(id), Control::of(submission, id).and_then(|control| control.status)) {
            (Some(state), _) => state,
            (None, Some(call)) => final_state(&call, id).await,
            (None, None) => State::Forgotten,
        };
        match state {
            State::Failed(word) => return fail(format!("job {id} ended as {word}")),
            state => is_known |= state == State::Succeeded,
        }
    }
    match is_known {
        true => Ok(()),
        false if submission.never_waits() => launcher.and(fail("nothing says how the job ended")),
        false => launcher,
    }
}

/// Asks until the job has ended. No answer is no failure: only the task's timeout ends the wait.
async fn final_state(call: &Call, id: &str) -> State {
    let (mut pause, mut was_running) = (FIRST_PAUSE, false);
    loop {
        match ask(call, id).await {
            Err(Failure(why)) => {
                println!("[porpoise: cannot ask about job {id}: {why}]");
                return State::Forgotten;
            }
            Ok(Some(State::Running)) => was_running = true,
            Ok(Some(State::Forgotten)) if was_running => return State::Failed("lost by its cluster".into()),
            Ok(Some(state)) => return state,
            Ok(None) => {}
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Returns once the job is known not to be running.
async fn kill(submission: &Submission<'_>, id: &str) -> Result<()> {
    let Some(Control { kill, status }) = Control::of(submission, id) else { return Ok(()) };
    let mut pause = FIRST_PAUSE;
    loop {
        println!("[porpoise: making sure that job {id} has ended]");
        let answer = output(&kill).await?;
        let state = match &status {
            Some(status) => ask(status, id).await?,
            None => jobs::state(id, &answer.1, answer.0),
        };
        if state.is_some_and(|state| state != State::Running) {
            return Ok(());
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// An error means that it is no use asking again.
async fn ask(call: &Call, id: &str) -> Result<Option<State>> {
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

/// Whether it succeeded, and all that it printed.
async fn output(call: &Call) -> Result<(bool, String)> {
    let mut command = call.command()?;
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let Ok(ended) = timeout(CALL_PATIENCE, child.wait_with_output()).await else {
        return Ok((false, String::new()));
    };
    let ended = ended?;
    Ok((ended.status.success(), String::from_utf8_lossy(&[ended.stdout, ended.stderr].join(&b'\n')).into()))
}
