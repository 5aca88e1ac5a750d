//! `porpoise run`: a private gateway and worker, and their one client.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use porpoise_gateway::Gateway;
use porpoise_schema::api::{Run, StartRun, Task};
use porpoise_schema::workflow::DEFAULT_GROUP;
use porpoise_store::Store;
use reqwest::Method;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{apply, gateway, server, worker};
use crate::client::Client;
use crate::daemon::{self, Signals};
use crate::error::{Context, Error, Result};
use crate::inputs::Inputs;
use crate::report::{self, RunWithTasks};
use crate::source::Source;
use crate::watch::Watch;
use crate::{local, output};

#[derive(clap::Args)]
pub struct Args {
    /// A workflow file, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    tasks: worker::TaskFlags,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let source = Source::read_all(&[&args.file])?.remove(0);
    let request = args.inputs.request(&source.workflow.describe_params(), &source.workflow.timezone)?;
    daemon::prepare(Level::WARN)?;
    let signals = Signals::listen()?;

    let folder = tempfile::Builder::new().prefix("porpoise-run-").tempdir();
    let folder = folder.context("cannot create a temporary folder")?;
    let data = folder.path().join("data");
    local::create_private(&data)?;
    let store = Store::embedded(&data).context("cannot open the store")?;
    let token = porpoise_gateway::new_secret();
    let config = porpoise_gateway::Config {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        public_url: None,
        tls: None,
        plaintext: false,
        tokens: vec![gateway::admin(token.clone())],
    };
    let gateway = Gateway::bind(store, config).await.context("cannot start the gateway")?;
    let client = Client::new(&gateway.url(), &token, None)?;

    let groups = source.workflow.tasks.iter().map(|task| task.group.as_str());
    let groups: BTreeSet<_> = groups.chain([DEFAULT_GROUP]).collect();
    let settings = porpoise_worker::Config {
        groups: groups.into_iter().map(Into::into).collect(),
        max_load: Some(f64::INFINITY),
        reserve_memory: 0,
        work_dir: Some(folder.path().join("work")),
        ..args.tasks.settings()
    };
    // Draining and aborting are one: by then the run has ended, or can no longer be followed.
    let stop = CancellationToken::new();
    let serving = async {
        let _guard = stop.drop_guard_ref();
        server::serve(gateway, settings, stop.clone(), stop.clone()).await
    };
    let driving = async {
        let _guard = stop.drop_guard_ref();
        tokio::select! {
            ended = drive(client, source, request, &signals.first, json) => ended,
            () = stop.cancelled() => Err(Error::Failed("the gateway stopped".into())),
        }
    };
    // A second signal does not wait for the worker: its tasks' processes die with this one.
    let both = signals.second.run_until_cancelled(futures::future::join(serving, driving)).await;
    let (served, ended) = both.ok_or_else(|| Error::Failed("interrupted".into()))?;
    served?;
    let (run, tasks) = ended?;
    if json {
        output::json(&RunWithTasks { run: &run, tasks: &tasks })?;
    } else {
        output::line(format_args!("\n{}", report::ending(&run, &tasks)))?;
    }
    report::outcome(&run)
}

/// Applies the workflow, starts it and follows it to its end, which an interrupt hastens.
async fn drive(
    client: Client,
    source: Source,
    request: StartRun,
    interrupt: &CancellationToken,
    json: bool,
) -> Result<(Run, Vec<Task>)> {
    let name = source.workflow.name.clone();
    let applied = interrupt.run_until_cancelled(apply::apply(&client, source)).await;
    applied.ok_or_else(|| Error::Failed("interrupted".into()))??;
    let run: Run =
        client.json(client.request(Method::POST, &["workflows", &name, "runs"]).json(&request)).await?;

    let following = async {
        if json {
            Ok((client.wait(&run.id).await?, client.tasks(&run.id).await?))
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
