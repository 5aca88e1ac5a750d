//! `porpoise deliveries`.

use porpoise_schema::api::Delivery;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The workflow that has the webhook
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let deliveries: Vec<Delivery> = client.all(&["workflows", &args.workflow, "deliveries"]).await?;
    let row = |it: &Delivery| {
        let [event, id, detail] = [&it.event, &it.id, &it.run.clone().or(it.reason.clone())]
            .map(|it| text::clean(it.as_deref().unwrap_or("-")));
        [report::time(it.at), event, id, text::clean(&it.outcome), detail]
    };
    let header = ["TIME", "EVENT", "ID", "OUTCOME", "RUN OR REASON"];
    output::list(json, &deliveries, header, row, "No deliveries.")
}
