//! `porpoise run`: a private gateway and worker, and their one client.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use porpoise_gateway::{Gateway, Keyring};
use porpoise_schema::api::{MAX_POOL_LIMIT, NewCalendar, Run, StartRun, Task};
use porpoise_schema::resources::Resources;
use porpoise_schema::workflow::{self, Body, DEFAULT_GROUP};
use porpoise_store::Store;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::trial::Trial;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::{Inputs, Python, secret};
use crate::host::{self, LogFormat, Logging, Signals, gateway, worker};
use crate::local::{self, Announcement};
use crate::parts;
use crate::source::{self, Contents, Source};
use crate::terminal::report::{self, RunWithTasks};
use crate::terminal::{output, text};
use crate::watch::Watch;

/// No other worker will come, so an unfit one ends the command after this long.
const UNFIT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A workflow file, in YAML, JSON or Python. FILE.py:NAME chooses one of several workflows
    file: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Give the run a secret, from a file or as NAME=VALUE. May repeat
    #[arg(long = "secret", env = "PORPOISE_SECRET", hide_env_values = true, value_name = "NAME=@FILE")]
    secrets: Vec<String>,
    /// Store this workflow too, for `workflow` tasks to start. May repeat
    #[arg(long, env = "PORPOISE_WITH", value_name = "FILE")]
    with: Vec<PathBuf>,
    #[command(flatten)]
    trial: Trial,
    #[command(flatten)]
    pub python: Python,
    #[command(flatten)]
    tasks: worker::TaskFlags,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let mut files = Contents::read_all(&[args.with, vec![args.file.clone()]].concat())?;
    let own = files.pop().expect("the file itself is last").only_one(&args.file)?;
    let sources = Vec::from_iter(files.into_iter().chain([own]).flat_map(Contents::with_children));
    let workflow = &sources.last().expect("the workflow itself is last").workflow;
    let request =
        args.trial.added_to(args.inputs.request(&workflow.describe_params(), &workflow.timezone)?)?;
    let vars = args.trial.vars(&sources)?;
    let calendars = args.trial.calendars(&sources)?;
    let secrets = args.secrets.iter().map(|text| secret::assignment(text)).collect::<Result<_>>()?;
    host::prepare(&Logging { log_level: Level::WARN, log_format: LogFormat::Text })?;
    let signals = Signals::listen()?;

    let folder = tempfile::Builder::new().prefix("porpoise-run-").tempdir();
    let folder = folder.context("cannot create a temporary folder")?;
    let data = folder.path().join("data");
    local::create_private(&data)?;
    let store = Store::embedded(&data).context("cannot open the store")?;
    let tasks = || sources.iter().flat_map(|source| source.workflow.every_task());
    // Another command can answer an approval only if it can read the token.
    let has_approvals = tasks().any(|task| matches!(task.body, Body::Approval(_)));
    let token = if has_approvals { local::admin_token(&data)? } else { porpoise_gateway::new_secret() };
    let config = porpoise_gateway::Config {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        hooks_listen: None,
        public_url: None,
        tls: None,
        plaintext: false,
        tokens: vec![gateway::admin(token.clone())],
    };
    let gateway = Gateway::bind(store, config).await.map_err(gateway::failure)?;
    let gateway = gateway
        .private()
        .without_schedules()
        .with_keyring(Keyring::generate().parse().expect("a new key is valid"));
    let client = Client::new(&gateway.url(), &token, None)?;
    let _announcement =
        has_approvals.then(|| Announcement::unlisted(&data, &gateway.url(), true)).transpose()?;

    let groups = tasks().map(|task| task.group.as_str());
    let allowed = tasks().filter_map(|task| {
        if let Body::Workflow(child) = &task.body { Some(&child.allow.groups) } else { None }
    });
    let groups: BTreeSet<_> =
        groups.chain(allowed.flatten().map(String::as_str)).chain([DEFAULT_GROUP]).collect();
    let settings = porpoise_worker::Config {
        groups: groups.into_iter().map(Into::into).collect(),
        every_type: true,
        accepts: tasks().fold(Resources::NONE, |most, task| match &task.body {
            Body::Workflow(child) if child.is_graph() => Resources::MOST,
            _ => task.demand().or_more(most),
        }),
        unfit_timeout: Some(UNFIT_TIMEOUT),
        max_load: Some(f64::INFINITY),
        reserve_memory: 0,
        // With no `work_dir` of its own, it finds the environments that earlier runs built.
        ..args.tasks.settings()
    };
    let submission = Submission {
        sources,
        secrets,
        vars,
        calendars,
        request,
        approvals_at: has_approvals.then_some(data),
    };
    // One token both drains and aborts: by then the run has ended, or can no longer be followed.
    let stop = CancellationToken::new();
    let serving = async {
        let _guard = stop.drop_guard_ref();
        host::serve(gateway, settings, stop.clone(), stop.clone()).await
    };
    let driving = async {
        let _guard = stop.drop_guard_ref();
        tokio::select! {
            ended = drive(client, submission, &signals.first, json) => ended,
            () = stop.cancelled() => Err(Error::Failed("the gateway stopped".into())),
        }
    };
    // A second signal does not wait for the worker: its tasks' processes die with this one.
    let both = signals.second.run_until_cancelled(futures::future::join(serving, driving)).await;
    let (served, ended) = both.ok_or_else(|| Error::Failed("interrupted".into()))?;
    served?;
    let (run, tasks) = ended?;
    let summary = format!("\n{}", report::summary(&run, &tasks));
    output::either(json, &RunWithTasks { run: &run, tasks: &tasks }, summary)?;
    report::outcome(&run)
}

struct Submission {
    /// The last is the one to start.
    sources: Vec<Source>,
    secrets: Vec<(String, String)>,
    vars: Vec<(String, Value)>,
    calendars: Vec<(String, NewCalendar)>,
    request: StartRun,
    /// The data folder, if there are approvals to answer.
    approvals_at: Option<PathBuf>,
}

/// Applies the workflow, starts it and follows it to its end. An interrupt cancels it.
async fn drive(
    client: Client,
    Submission { sources, secrets, vars, calendars, request, approvals_at }: Submission,
    interrupt: &CancellationToken,
    json: bool,
) -> Result<(Run, Vec<Task>)> {
    let storing = async {
        for (name, value) in secrets {
            client.set_secret(&name, value).await?;
        }
        for (name, value) in vars {
            client.set_var(&name, value).await?;
        }
        for (name, days) in calendars {
            client.put::<Value>(&["calendars", &name], &days).await?;
        }
        let mut name = String::new();
        // Nothing else runs here for a pool to be shared with.
        let tasks = sources.iter().flat_map(|source| source.workflow.every_task());
        for pool in BTreeSet::from_iter(tasks.filter_map(|task| task.pool.as_ref())) {
            client.set_pool(pool, MAX_POOL_LIMIT).await?;
        }
        for source in &sources {
            name = source::apply(&client, source).await?.workflow.name;
        }
        Ok::<_, Error>(name)
    };
    let name =
        interrupt.run_until_cancelled(storing).await.ok_or_else(|| Error::Failed("interrupted".into()))??;
    let run: Run = client.post(&["workflows", &name, "runs"], &request).await?;
    if let Some(data) = approvals_at {
        let data = text::clean(&data.display().to_string());
        output::note(format_args!("To answer an approval: porpoise approve --data {data} {}", run.id));
        let tasks = sources.iter().flat_map(|source| source.workflow.every_task());
        tasks.filter_map(|task| how_to_approve(task, &data, &run.id)).for_each(output::note);
    }

    let following = async {
        if json {
            Ok((
                client.wait(&run.id).await?,
                parts::tasks(&client, &run.id, parts::MAX_LISTED, |_| true).await?,
            ))
        } else {
            Watch::new(&client, &run).until_ended().await
        }
    };
    tokio::pin!(following);
    tokio::select! {
        ended = &mut following => return ended,
        () = interrupt.cancelled() => {}
    }
    output::note("\nCancelling the run. Interrupt again to kill its tasks at once.");
    match client.cancel(&run.id).await {
        Err(Error::Refused(problem)) if problem.status == 409 => {}
        cancelled => drop(cancelled?),
    }
    following.await
}

/// For an approval that the run's own token cannot give alone. Whoever has the data folder can make a token of any name.
fn how_to_approve(task: &workflow::Task, data: &str, run: &str) -> Option<String> {
    let Body::Approval(approval) = &task.body else { return None };
    let (name, required) = (text::clean(&task.name), approval.required() as usize);
    if approval.approvers.is_empty() && required == 1 && !approval.not_starter {
        return None;
    }
    let names = Vec::from_iter(approval.names().map(text::clean));
    if !approval.approvers.is_empty() && names.len() < required {
        return Some(format!(
            "{name} cannot be approved here: it needs members of a group, and only people who sign in to a `porpoise server` have groups"
        ));
    }
    let among =
        if names.is_empty() { "any name".into() } else { format!("a NAME among {}", names.join(", ")) };
    Some(format!(
        "{name} needs {}. For each, with {among}:\n  porpoise token create NAME --role runner --data {data}\n  porpoise approve --data {data} --token TOKEN {run}",
        text::count(required, "approval")
    ))
}
