//! The fault run: real processes are killed, paused and cut off under load, and the ledger that their tasks
//! write is then checked. `docs/faults.md` has the method.

mod check;
mod clients;
mod fleet;
mod graph;
mod ledger;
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

use self::fleet::Member;
use self::plan::{Fault, Role};
use crate::binary;
use crate::error::Result;
use crate::system::{Store, scratch_folder};

const CLIENTS: u64 = 3;
/// The longest that any one stage may take, such as a wave of faults or the recovery from it.
const TIMEOUT: Duration = Duration::from_secs(120);
/// The attempts that must start after a wave, so that the next one hits a system at work.
const ATTEMPTS_BETWEEN_WAVES: usize = 30;
const VIOLATIONS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The store. FoundationDB gets three processes and three gateways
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
    let binary = binary::given_or_built(args.binary.as_deref(), args.store).await?;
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
    let (mut members, api) = with_timeout("starting", fleet::start(binary, args.store, folder)).await?;
    with_timeout("applying the workflows", api.apply(folder)).await?;

    let stop = Arc::new(AtomicBool::new(false));
    let clients = try_join_all((0..CLIENTS).map(|client| api.clone().start_runs(seed, client, stop.clone())));
    let mut clients = std::pin::pin!(clients);
    let mut text = String::new();
    let injected = tokio::select! {
        injected = inject(&mut members, seed, args.faults.into(), &mut ledger_file, &mut text) => injected?,
        outcome = &mut clients => return Err(outcome.err().expect("clients go on until they are stopped")),
    };
    stop.store(true, Relaxed);
    let receipts: Vec<_> = with_timeout("the last starts", clients).await?.into_iter().flatten().collect();

    // Runs that never end are reported with the rest, which says more than a timeout does.
    let drained = with_timeout("ending every run and freeing every slot", api.wait_until_idle()).await;
    let stored_runs = with_timeout("reading the runs", api.stored_runs()).await?;
    for member in members.iter_mut().rev() {
        member.check_alive()?;
        member.kill().await?;
    }
    ledger_file.read_to_string(&mut text)?;
    let ledger = ledger::parse(&text)?;
    let mut violations = check::violations(&receipts, &ledger, &stored_runs);
    violations.extend(drained.err().map(|error| error.to_string()));

    summary::print_faults(&injected);
    summary::print_work(&ledger, &stored_runs);
    println!("{:>7} violations, in {} s", violations.len(), began.elapsed().as_secs());
    for violation in violations.iter().take(VIOLATIONS_SHOWN) {
        println!("{violation}");
    }
    if violations.is_empty() { Ok(()) } else { Err("promises were broken".into()) }
}

/// Injects the faults, a wave at a time, and returns them.
async fn inject(
    members: &mut [Member],
    seed: u64,
    count: usize,
    ledger: &mut File,
    text: &mut String,
) -> Result<Vec<(Role, Fault)>> {
    let roles: Vec<_> = members.iter().map(|member| member.role).collect();
    let mut injected = Vec::new();
    with_timeout("starting the first tasks", wait_for_attempts(ledger, text)).await?;
    for wave in plan::waves(seed, count, &roles) {
        let mut faults = Vec::new();
        for (place, member) in members.iter_mut().enumerate() {
            let Some(&fault) = wave.iter().find(|fault| fault.target == place) else { continue };
            injected.push((member.role, fault));
            let (number, line) = (injected.len(), text.lines().count());
            eprintln!(
                "{number:>4} {:?} {} for {:.1?}, after ledger line {line}",
                fault.kind, member.name, fault.lasts
            );
            faults.push(member.inject(fault));
        }
        with_timeout("restarting after a fault", try_join_all(faults)).await?;
        let resumed = with_timeout("resuming work after a fault", wait_for_attempts(ledger, text)).await;
        members.iter_mut().try_for_each(Member::check_alive)?;
        resumed?;
    }
    Ok(injected)
}

/// Reads the ledger into `text` until enough new attempts have started.
async fn wait_for_attempts(ledger: &mut File, text: &mut String) -> Result<()> {
    ledger.read_to_string(text)?;
    let old = text.len();
    while text[old..].matches("start ").count() < ATTEMPTS_BETWEEN_WAVES {
        sleep(Duration::from_millis(50)).await;
        ledger.read_to_string(text)?;
    }
    Ok(())
}

async fn with_timeout<T>(stage: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(TIMEOUT, work).await.map_err(|_| format!("{stage} took over {TIMEOUT:?}"))?
}
