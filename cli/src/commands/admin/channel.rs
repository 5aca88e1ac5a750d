//! `porpoise channel`.

use console::style;
use porpoise_schema::ChannelKind;
use porpoise_schema::api::{Alert, Channel, NewChannel};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse, secret};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a channel, or change where it leads. It takes an admin
    Set {
        /// What alert rules call it
        #[arg(value_parser = parse::segment)]
        name: String,
        /// @FILE, - for standard input, or the address itself, which other users can read in a command line
        #[arg(id = "address", value_name = "URL")]
        url: String,
        /// email, slack, teams, dingtalk, feishu, wecom, pagerduty or webhook [default: by the address]
        #[arg(long, env = "PORPOISE_CHANNEL_KIND")]
        kind: Option<ChannelKind>,
        /// @FILE or the value: a signing key, PagerDuty's routing key, or the mail server's password
        #[arg(long, env = "PORPOISE_CHANNEL_SECRET", hide_env_values = true, value_name = "@FILE")]
        secret: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the channels, with the alerts that wait and why
    List(Connection),
    /// Send a message to a channel now, and say why if that fails
    Test(Named),
    /// Delete a channel that no rule names, and the alerts that wait for it
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The channel's name
    #[arg(value_parser = parse::segment)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { name, url, kind, secret, connection } => {
            let secret = secret.map(|given| secret::value("the secret", Some(&given))).transpose()?;
            let new = NewChannel { url: secret::value("the address", Some(&url))?, kind, secret };
            let channel: Channel = Client::connect(&connection)?.put(&["channels", &name], &new).await?;
            output::either(
                json,
                &channel,
                text::clean(&format!("{name}: {} at {}", channel.kind, channel.host)),
            )
        }
        Command::List(connection) => {
            let channels: Vec<Channel> = Client::connect(&connection)?.all(&["channels"]).await?;
            let header = ["CHANNEL", "KIND", "HOST", "SENT", "WAITING", "STATE"];
            output::list(
                json,
                &channels,
                header,
                row,
                "No channels. An admin makes one with `porpoise channel set`.",
            )
        }
        Command::Test(Named { name, connection }) => {
            let sent: Alert = Client::connect(&connection)?.act(&["channels", &name, "test"]).await?;
            output::either(json, &sent, format_args!("{}: sent", text::clean(&name)))
        }
        Command::Delete(Named { name, connection }) => {
            Client::connect(&connection)?.delete(&["channels", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}

fn row(channel: &Channel) -> [String; 6] {
    let state = match (channel.failing_since.zip(channel.error.as_ref()), channel.refused) {
        (Some((since, error)), _) => {
            style(format!("failing since {}: {}", report::time(since), text::clean(error))).red()
        }
        (None, 0) => style("ok".to_owned()).green(),
        (None, refused) => {
            style(format!("ok, but it has refused {}", text::count(refused as usize, "message"))).yellow()
        }
    };
    let Channel { name, kind, host, sent, waiting, .. } = channel;
    [
        text::clean(name),
        kind.to_string(),
        text::clean(host),
        sent.to_string(),
        waiting.to_string(),
        state.to_string(),
    ]
}
