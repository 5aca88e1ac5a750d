//! `porpoise assets`.

use std::collections::BTreeSet;

use porpoise_schema::api::{Asset, AssetUpdate, NewAssetUpdate, Trigger};
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

const UPDATES_SHOWN: usize = 20;
const CONSUMERS_SHOWN: usize = 100;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show an asset's latest updates, and where the workflows stand that it triggers
    Show(Named),
    /// Record an update from outside, which starts what the asset triggers
    Touch {
        #[command(flatten)]
        named: Named,
        /// Tell those runs something, as NAME=TEXT or NAME:=JSON. May repeat
        #[arg(long = "set", env = "PORPOISE_ASSETS_SET", value_name = "NAME=VALUE", value_parser = parse::typed_assignment)]
        values: Vec<(String, Value)>,
        /// A repeat with the same key records nothing more
        #[arg(long, env = "PORPOISE_ASSETS_KEY")]
        key: Option<String>,
    },
    /// Delete an asset that no workflow names, with its updates
    Delete(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The asset's name
    #[arg(value_parser = parse::segment)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    match args.command {
        None => list(&Client::connect(&args.connection)?, json).await,
        Some(Command::Show(Named { name, connection })) => {
            show(&Client::connect(&connection)?, &name, json).await
        }
        Some(Command::Touch { named: Named { name, connection }, values, key }) => {
            let client = Client::connect(&connection)?;
            let request = client.request(Method::POST, &["assets", &name, "events"]);
            let request = key.iter().fold(request, |request, key| request.header("Idempotency-Key", key));
            let update: AssetUpdate =
                client.json(request.json(&NewAssetUpdate { data: values.into_iter().collect() })).await?;
            output::either(json, &update, format_args!("{}: update {}", text::clean(&name), update.number))
        }
        Some(Command::Delete(Named { name, connection })) => {
            Client::connect(&connection)?.delete(&["assets", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let assets: Vec<Asset> = client.all(&["assets"]).await?;
    let row = |it: &Asset| {
        let last = it.last.as_ref().map_or("-".into(), |update| report::time(update.at));
        [
            text::clean(&it.name),
            it.updates.to_string(),
            last,
            text::list(&it.producers),
            text::list(&it.consumers),
        ]
    };
    output::list(json, &assets, ["ASSET", "UPDATES", "LAST", "PRODUCED BY", "TRIGGERS"], row, "No assets.")?;
    if json { Ok(()) } else { print_reasons(&triggers(client, &assets).await?) }
}

async fn show(client: &Client, name: &str, json: bool) -> Result<()> {
    let asset: Asset = client.get(&["assets", name]).await?;
    let updates = client.list::<AssetUpdate>(&["assets", name, "events"], &[], UPDATES_SHOWN).await?.items;
    let triggers = triggers(client, std::slice::from_ref(&asset)).await?;
    if json {
        return output::json(&json!({"asset": asset, "updates": updates, "triggers": triggers}));
    }
    let row = |it: &AssetUpdate| {
        let run = text::clean(it.run.as_deref().unwrap_or("-"));
        [it.number.to_string(), report::time(it.at), text::clean(&it.by), run, text::pairs(&it.data)]
    };
    output::table(
        ["UPDATE", "AT", "BY", "RUN", "DATA"],
        updates.iter().map(row).collect(),
        "It has had no update.",
    )?;
    print_reasons(&triggers)
}

async fn triggers(client: &Client, assets: &[Asset]) -> Result<Vec<Trigger>> {
    let mut all = Vec::new();
    for workflow in
        BTreeSet::from_iter(assets.iter().flat_map(|it| &it.consumers)).into_iter().take(CONSUMERS_SHOWN)
    {
        all.extend(client.find(&["workflows", workflow, "trigger"]).await?);
    }
    Ok(all)
}

fn print_reasons(triggers: &[Trigger]) -> Result<()> {
    let lines =
        triggers.iter().map(|it| format!("\n{}: {}", text::clean(&it.workflow), text::clean(&it.reason)));
    if triggers.is_empty() { Ok(()) } else { output::line(String::from_iter(lines)) }
}
