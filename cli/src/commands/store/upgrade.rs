//! `porpoise upgrade`.

use porpoise_schema::api::{Gateway, Upgrade, UpgradeState};
use reqwest::Method;

use crate::client::Client;
use crate::error::Result;
use crate::flags::Connection;
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Without this, it changes nothing
    action: Option<Action>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, clap::ValueEnum)]
enum Action {
    /// Migrate without waiting for older gateways, which then exit. It cannot be undone
    Finish,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let request = match args.action {
        None => client.request(Method::GET, &["upgrade"]),
        Some(Action::Finish) => client.request(Method::POST, &["upgrade", "finish"]),
    };
    let upgrade: Upgrade = client.json(request).await?;
    if json {
        return output::json(&upgrade);
    }
    output::line(summary(&upgrade))?;
    let rows = upgrade.gateways.iter().map(row).collect();
    let none = "No gateways are listed: the embedded store has one, which migrates it as it starts.";
    output::table(["HOST", "URL", "VERSION", "FORMATS"], rows, none)
}

fn summary(Upgrade { format, state, .. }: &Upgrade) -> String {
    let next = format + 1;
    match state {
        UpgradeState::Current => {
            format!("The store is in format {format}, and no gateway knows a newer one.")
        }
        UpgradeState::Waiting => format!(
            "The store is in format {format}. It moves to {next} when the gateways that lack that have stopped, or at `porpoise upgrade finish`."
        ),
        UpgradeState::Starting => format!(
            "The store is in format {format}. It moves to {next} within seconds, or when a backup or restore has ended."
        ),
        UpgradeState::Migrating => format!("The store is being migrated to format {format}."),
    }
}

fn row(gateway: &Gateway) -> [String; 4] {
    let formats = match (gateway.oldest_format, gateway.newest_format) {
        (oldest, newest) if oldest == newest => newest.to_string(),
        (oldest, newest) => format!("{oldest} to {newest}"),
    };
    [text::clean(&gateway.host), text::clean(&gateway.url), text::clean(&gateway.version), formats]
}
