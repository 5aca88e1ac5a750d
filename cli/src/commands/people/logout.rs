//! `porpoise logout`.

use porpoise_schema::api::Logout;
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, parse};
use crate::local::{self, sign_ins};
use crate::terminal::output;

#[derive(clap::Args)]
pub struct Args {
    /// Also end your sign-ins in browsers and on other machines
    #[arg(long, env = "PORPOISE_LOGOUT_EVERYWHERE", value_parser = parse::switch())]
    everywhere: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(Args { everywhere, connection }: Args, json: bool) -> Result<()> {
    let url = &local::url(connection.url.as_deref(), &connection.access)?;
    let secret =
        sign_ins::read(url)?.ok_or_else(|| Error::Failed(format!("you are not signed in to {url}")))?;
    let client = Client::new(url, &secret, connection.access.ca_cert.as_deref())?;
    match client.send(client.request(Method::POST, &["logout"]).json(&Logout { everywhere })).await {
        // It has ended already.
        Err(Error::Refused(problem)) if problem.status == 401 && !everywhere => {}
        sent => drop(sent?),
    }
    sign_ins::remove(url)?;
    output::either(json, &json!({ "url": url, "signed_out": true }), format_args!("Signed out of {url}"))
}
