//! `porpoise versions` and `porpoise rollback`.

use porpoise_schema::api::{Rollback, Workflow};
use reqwest::{Method, StatusCode};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::source::Applied;
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct ListArgs {
    /// The workflow's name
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// The workflow's name
    #[arg(value_parser = parse::segment)]
    workflow: String,
    /// The version whose file and files it gets [default: the one before the latest]
    #[arg(long, env = "PORPOISE_ROLLBACK_TO", value_name = "VERSION")]
    to: Option<u32>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn list(args: ListArgs, json: bool) -> Result<()> {
    let versions: Vec<Workflow> =
        Client::connect(&args.connection)?.all(&["workflows", &args.workflow, "versions"]).await?;
    let row = |it: &Workflow| {
        [
            it.version.to_string(),
            it.task_count.to_string(),
            report::time(it.created_at),
            text::clean(&it.created_by),
        ]
    };
    output::list(json, &versions, ["VERSION", "TASKS", "APPLIED", "BY"], row, "No versions.")
}

pub async fn rollback(args: RollbackArgs, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let request = client.request(Method::POST, &["workflows", &args.workflow, "rollback"]);
    let response = client.send(request.json(&Rollback { to: args.to, base: None })).await?;
    let applied =
        Applied { changed: response.status() == StatusCode::CREATED, workflow: client.read(response).await? };
    report::warnings(&applied.workflow.name, &applied.workflow.warnings);
    output::either(json, &applied, &applied)
}
