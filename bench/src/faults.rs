//! The fault run: real processes are killed, paused and cut off under load, and the ledger that their tasks
//! write is then judged. `docs/faults.md` has the method.

mod fleet;
mod graph;
mod judge;
mod ledger;
mod load;
mod plan;
mod proxy;
mod summary;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::time::{sleep, timeout};

use crate::system::{Store, scratch_folder};
use crate::{Result, binary};
use fleet::Member;
use plan::{Fault, Role};

const CLIENTS: u64 = 3;
/// The longest that any one stage may take, such as a wave of faults or the recovery from it.
const PATIENCE: Duration = Duration::from_secs(120);
/// The attempts that must start after a wave, so that the next one strikes a system at work.
const ATTEMPTS_BETWEEN_WAVES: usize = 30;
const VIOLATIONS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The store. FoundationDB gets three gateways
    #[arg(long, default_value = "embedded")]
    store: Store,
    /// How many faults to cause
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=2000))]
    faults: u16,
    /// Decides the faults and the load [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The `porpoise` to try [default: a release build of this workspace]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Where to keep the store, the logs and the ledger [default: beside this program]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub async fn execute(args: Args) -> Result<()> {
    let binary = match &args.binary {
        Some(path) => path.clone(),
        None => binary::build(args.store).await?,
    };
    let folder = scratch_folder(args.scratch.as_deref())?;
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("seed {seed}");
    let outcome = run(&args, &binary, seed, folder.path()).await;
    outcome.map_err(|error| {
        format!("{error}\nthe ledger and the logs are in {}", folder.keep().display()).into()
    })
}

async fn run(args: &Args, binary: &Path, seed: u64, folder: &Path) -> Result<()> {
    let began = Instant::now();
    fs::create_dir(folder.join("locks"))?;
    let mut ledger_file = File::create_new(folder.join("ledger"))?;
    let (mut members, api) = patiently("starting", fleet::start(binary, args.store, folder)).await?;
    patiently("applying the workflow", api.apply(&graph::file(folder))).await?;

    let stop = Arc::new(AtomicBool::new(false));
    let clients = try_join_all((0..CLIENTS).map(|client| api.clone().start_runs(seed, client, stop.clone())));
    let mut clients = std::pin::pin!(clients);
    let mut text = String::new();
    let struck = tokio::select! {
        struck = strike(&mut members, seed, args.faults.into(), &mut ledger_file, &mut text) => struck?,
        outcome = &mut clients => return Err(outcome.err().expect("clients go on until they are stopped")),
    };
    stop.store(true, Relaxed);
    let receipts: Vec<_> = patiently("the last starts", clients).await?.into_iter().flatten().collect();

    // Runs that never end are judged with the rest, which says more than a timeout does.
    let settled = patiently("ending every run and freeing every slot", api.settle()).await;
    let accounts = patiently("reading the runs", api.accounts()).await?;
    for member in members.iter_mut().rev() {
        member.check_alive()?;
        member.kill().await?;
    }
    ledger_file.read_to_string(&mut text)?;
    let ledger = ledger::parse(&text)?;
    let mut violations = judge::violations(&receipts, &ledger, &accounts);
    violations.extend(settled.err().map(|error| error.to_string()));

    summary::print_faults(&struck);
    summary::print_work(&ledger, &accounts);
    println!("{:>7} violations, in {} s", violations.len(), began.elapsed().as_secs());
    for violation in violations.iter().take(VIOLATIONS_SHOWN) {
        println!("{violation}");
    }
    if violations.is_empty() { Ok(()) } else { Err("promises were broken".into()) }
}

/// Causes the faults, a wave at a time, and returns those that it caused.
async fn strike(
    members: &mut [Member],
    seed: u64,
    count: usize,
    ledger: &mut File,
    text: &mut String,
) -> Result<Vec<(Role, Fault)>> {
    let roles: Vec<_> = members.iter().map(|member| member.role).collect();
    let mut struck = Vec::new();
    patiently("starting the first tasks", work_goes_on(ledger, text)).await?;
    for wave in plan::waves(seed, count, &roles) {
        let mut faults = Vec::new();
        for (place, member) in members.iter_mut().enumerate() {
            let Some(&fault) = wave.iter().find(|fault| fault.target == place) else { continue };
            struck.push((member.role, fault));
            let (number, line) = (struck.len(), text.lines().count());
            eprintln!(
                "{number:>4} {:?} {} for {:.1?}, after ledger line {line}",
                fault.kind, member.name, fault.lasts
            );
            faults.push(member.suffer(fault));
        }
        patiently("restarting after a fault", try_join_all(faults)).await?;
        let resumed = patiently("resuming work after a fault", work_goes_on(ledger, text)).await;
        members.iter_mut().try_for_each(Member::check_alive)?;
        resumed?;
    }
    Ok(struck)
}

/// Reads the ledger into `text` until enough new attempts have started.
async fn work_goes_on(ledger: &mut File, text: &mut String) -> Result<()> {
    ledger.read_to_string(text)?;
    let old = text.len();
    while text[old..].matches("start ").count() < ATTEMPTS_BETWEEN_WAVES {
        sleep(Duration::from_millis(50)).await;
        ledger.read_to_string(text)?;
    }
    Ok(())
}

async fn patiently<T>(stage: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| format!("{stage} took over {PATIENCE:?}"))?
}
