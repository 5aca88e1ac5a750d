//! `porpoise login`.

mod answer;

use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use porpoise_schema::api::{BeginLogin, FinishLogin, Login, Logout, SignIn};
use reqwest::{Method, Url};
use tokio::net::TcpListener;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::{Connection, parse};
use crate::local::{self, sign_ins};
use crate::terminal::{caller, output, text};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// Sign in with a browser on another machine, and paste what it shows
    #[arg(long, env = "PORPOISE_LOGIN_NO_BROWSER", value_parser = parse::switch())]
    no_browser: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(Args { no_browser, connection }: Args, json: bool) -> Result<()> {
    let url = &local::url(connection.url.as_deref(), &connection.access)?;
    let client = |token: &str| Client::new(url, token, connection.access.ca_cert.as_deref());
    let listener = match no_browser {
        true => None,
        false => {
            Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen for the browser")?)
        }
    };
    let port = listener.as_ref().and_then(|it| it.local_addr().ok()).map(|address| address.port());
    let anonymous = client("")?;
    let Login { url: link, verifier } =
        anonymous.post(&["login"], &BeginLogin { command: true, port }).await?;

    output::note(format_args!("To sign in, open this in a browser:\n\n  {}\n", text::clean(&link)));
    if no_browser {
        output::note("Then paste here what it shows you.");
    } else {
        output::note(
            "If that browser is on another machine, paste here the address that it then fails to load.",
        );
        open(&link);
    }
    let state = Url::parse(&link).ok().as_ref().and_then(answer::state);
    let state = state.ok_or_else(|| Error::Failed(format!("the link from {url} has no state")))?;
    let late = |_| Error::Failed("no one has signed in within 10 minutes".into());
    let (answer, browser) =
        tokio::time::timeout(PATIENCE, answer::receive(listener, &state)).await.map_err(late)??;
    let finished: Result<SignIn> =
        anonymous.post(&["login", "finish"], &FinishLogin { verifier, answer }).await;
    if let Some(browser) = browser {
        answer::reply(browser, &finished).await;
    }

    let secret = finished?.token.unwrap_or_default();
    let earlier = local::sign_in(url, &connection.access).ok().flatten();
    let kept = sign_ins::Kept { secret, folder: local::own_folder(url, &connection.access) };
    sign_ins::write(url, &kept)?;
    if let Some(Ok(earlier)) = earlier.as_deref().map(client) {
        // It may have ended already.
        let _ = earlier.send(earlier.request(Method::POST, &["logout"]).json(&Logout::default())).await;
    }
    caller::show(&client(&kept.secret)?.get(&["me"]).await?, json)?;
    if connection.access.token.is_some() {
        output::note(
            "warning: commands use PORPOISE_TOKEN or --token, and not this sign-in, while one is given",
        );
    } else if local::target(std::slice::from_ref(url), &connection.access).is_ok() {
        output::note(
            "Until `porpoise logout`, your commands use this sign-in and not the gateway's admin token.",
        );
    }
    Ok(())
}

/// The link has been printed, so it is no error if there is no browser.
fn open(link: &str) {
    // Such programs also open files, and the link is the gateway's word.
    if link.starts_with("https://") || link.starts_with("http://") {
        let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or("xdg-open".into()));
        let _ = browser
            .arg(link)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
    }
}
