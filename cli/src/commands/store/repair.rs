//! `porpoise repair`.

use std::{collections::BTreeSet, fmt::Write, path::PathBuf};

use porpoise_gateway::{Clock, Losses};
use porpoise_schema::RunId;
use porpoise_store::{Repair, Store};
use serde_json::json;

use crate::error::{Context, Result};
use crate::flags::parse;
use crate::local;
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of the store [default: $XDG_DATA_HOME/porpoise, or ~/.local/share/porpoise]
    #[arg(long, env = "PORPOISE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Say what would be gone, and change nothing
    #[arg(long, env = "PORPOISE_REPAIR_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    const DOING: &str = "cannot repair the store, which is as it was";
    let data = local::data_folder(args.data)?;
    let Some(repair) = Repair::begin(&data).context(DOING)? else {
        let sound = format!(
            "The store in {} is sound. Nothing was changed.",
            text::clean(&data.display().to_string())
        );
        return if json { output::json(&json!({ "damage": null })) } else { output::line(sound) };
    };
    let losses = porpoise_gateway::repair(
        Store::embedded(&repair.draft()).context(DOING)?,
        &repair.loss,
        Clock::system().now(),
    )
    .await
    .context(DOING)?;
    let (damage, words) = (repair.damage.clone(), describe(&repair.damage, &losses));
    let name = format!("damaged-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
    let kept = (!args.dry_run)
        .then(|| repair.finish(&name, &words))
        .transpose()
        .context("cannot finish the repair")?;
    let kept = kept.map(|folder| folder.display().to_string());
    if json {
        let ids = |ids: &BTreeSet<RunId>| Vec::from_iter(ids.iter().map(RunId::to_string));
        let runs =
            losses.runs.iter().map(|(id, workflow)| json!({ "id": id.to_string(), "workflow": workflow }));
        return output::json(&json!({
            "damage": damage,
            "kept_in": kept,
            "lost_runs": Vec::from_iter(runs),
            "lost_workflows": losses.workflows,
            "lost_logs": ids(&losses.logs_of_runs),
            "lost_artifacts": ids(&losses.artifacts_of_runs),
            "cancelled_runs": ids(&losses.cancelled_runs),
            "set_back_runs": ids(&losses.set_back_runs),
            "other": losses.other,
        }));
    }
    output::line(match kept {
        Some(kept) => format!(
            "{words}\nThe store is repaired. The damaged files and this report are in {}.",
            text::clean(&kept)
        ),
        None => format!("{words}\nNothing was changed."),
    })
}

fn describe(damage: &str, losses: &Losses) -> String {
    let ids = |ids: &BTreeSet<RunId>| Vec::from_iter(ids.iter().map(RunId::to_string));
    let runs =
        losses.runs.iter().map(|(id, workflow)| format!("{id} {}", workflow.as_deref().unwrap_or_default()));
    let sections = [
        ("Runs that are gone", runs.collect()),
        ("Workflows that are gone, and must be applied again", Vec::from_iter(losses.workflows.clone())),
        (
            "Runs that were under way and are cancelled; `porpoise retry` carries them on",
            ids(&losses.cancelled_runs),
        ),
        ("Runs that are set back, so that some of their tasks run again", ids(&losses.set_back_runs)),
        ("Runs whose logs are gone", ids(&losses.logs_of_runs)),
        ("Runs that have lost artifacts", ids(&losses.artifacts_of_runs)),
        ("Other losses", losses.other.clone()),
    ];
    let mut words = format!("Damage: {}\n", text::clean(damage));
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        let _ = writeln!(words, "\n{title} ({}):", lines.len());
        words.extend(lines.iter().map(|line| format!("  {}\n", text::clean(line.trim_end()))));
    }
    if sections.iter().all(|(_, lines)| lines.is_empty()) {
        words.push_str("\nEverything could be saved: nothing is gone.\n");
    }
    words
}
