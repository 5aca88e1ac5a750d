//! `porpoise logout`.

use porpoise_schema::api::Logout;
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Access, Connection, parse};
use crate::local::{self, sign_ins};
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Also end your sign-ins in browsers and on other machines
    #[arg(long, env = "PORPOISE_LOGOUT_EVERYWHERE", value_parser = parse::switch())]
    everywhere: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(Args { everywhere, connection }: Args, json: bool) -> Result<()> {
    let url = &local::last_url(connection.url.as_deref(), &connection.access)?;
    sign_ins::read(url)?.ok_or_else(|| Error::Failed(format!("you are not signed in to {url}")))?;
    let revoked = revoke(url, &connection.access, everywhere).await;
    sign_ins::remove(url)?;
    if let Err(error) = &revoked {
        if everywhere {
            return Err(Error::Failed(format!("the sign-in is deleted here, but none is revoked: {error}")));
        }
        output::note(format_args!(
            "warning: the sign-in is deleted here but not revoked, so a copy would work until it expires: {}",
            text::clean(&error.to_string())
        ));
    }
    let done = json!({ "url": url, "signed_out": true, "revoked": revoked.is_ok() });
    output::either(json, &done, format_args!("Signed out of {url}"))
}

async fn revoke(url: &str, access: &Access, everywhere: bool) -> Result<()> {
    let gone = || Error::Failed(format!("its gateway is not running at {url}"));
    let client =
        Client::new(url, &local::sign_in(url, access)?.ok_or_else(gone)?, access.ca_cert.as_deref())?;
    match client.send(client.request(Method::POST, &["logout"]).json(&Logout { everywhere })).await {
        // It has ended already.
        Err(Error::Refused(problem)) if problem.status == 401 && !everywhere => Ok(()),
        sent => sent.map(drop),
    }
}
