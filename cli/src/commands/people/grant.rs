//! `porpoise grant`.

use porpoise_schema::api::{Grant, NewGrant};
use porpoise_schema::{ALL_PROJECTS, Role};
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// viewer (reads), runner (also starts, controls and approves runs), operator (also applies and sets secrets) or admin
    #[arg(required = true)]
    role: Option<Role>,
    #[command(flatten)]
    to: Grantee,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a project's grants, or with --all-projects every grant
    List(Place),
    /// Take a grant back
    Revoke {
        #[command(flatten)]
        to: Grantee,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
struct Grantee {
    /// A person, by the name that `porpoise whoami` shows them
    #[arg(long, env = "PORPOISE_GRANT_USER", required_unless_present = "group", conflicts_with = "group")]
    user: Option<String>,
    /// Everyone whom the provider puts in this group
    #[arg(long, env = "PORPOISE_GRANT_GROUP")]
    group: Option<String>,
}

#[derive(clap::Args)]
struct Place {
    /// All projects, and later ones too, in place of one. An admin of all is an admin of the install
    #[arg(long, env = "PORPOISE_GRANT_ALL_PROJECTS", value_parser = parse::switch())]
    all_projects: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Place {
    fn open(&self) -> Result<(Client, &'static [&'static str])> {
        Ok((
            Client::connect(&self.connection)?,
            if self.all_projects { &["grants", "all"] } else { &["grants"] },
        ))
    }
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    match args.command {
        None => set(args.role.expect("clap requires a role"), args.to, &args.place, json).await,
        Some(Command::List(place)) => list(&place, json).await,
        Some(Command::Revoke { to, place }) => revoke(to, &place, json).await,
    }
}

async fn set(role: Role, Grantee { user, group }: Grantee, place: &Place, json: bool) -> Result<()> {
    let (client, path) = place.open()?;
    let grant: Grant =
        client.json(client.request(Method::PUT, path).json(&NewGrant { role, user, group })).await?;
    let project =
        if grant.project == ALL_PROJECTS { "all projects".into() } else { text::clean(&grant.project) };
    output::either(json, &grant, format_args!("{}: {role} in {project}", name(&grant.user, &grant.group)))
}

async fn list(place: &Place, json: bool) -> Result<()> {
    let (client, path) = place.open()?;
    let row = |it: &Grant| {
        let (by, at) = (text::clean(&it.created_by), report::time(it.created_at));
        [text::clean(&it.project), name(&it.user, &it.group), it.role.to_string(), by, at]
    };
    let none = "No grants. Make one with `porpoise grant ROLE --user NAME`.";
    output::list(json, &client.all(path).await?, ["PROJECT", "TO", "ROLE", "BY", "GRANTED"], row, none)
}

async fn revoke(Grantee { user, group }: Grantee, place: &Place, json: bool) -> Result<()> {
    let (client, path) = place.open()?;
    client.send(client.request(Method::DELETE, path).query(&[("user", &user), ("group", &group)])).await?;
    let done = json!({ "user": user, "group": group, "revoked": true });
    output::either(json, &done, format_args!("{}: revoked", name(&user, &group)))
}

fn name(user: &Option<String>, group: &Option<String>) -> String {
    text::clean(
        &user.clone().or_else(|| group.as_ref().map(|group| format!("group:{group}"))).unwrap_or_default(),
    )
}
