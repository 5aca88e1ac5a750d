//! `porpoise project`.

use porpoise_schema::Project;
use porpoise_schema::api::{self, NewProject};
use reqwest::Method;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a project, or change one. What is not given stays as it is
    Set {
        name: Project,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        connection: Connection,
    },
    /// List your projects
    List(Connection),
    /// Delete a project that has no workflow, secret, pool, token or run under way
    Delete {
        name: Project,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct Changes {
    /// A worker group to claim: its workers then run only the tasks of projects that list it. May repeat, and replaces the list
    #[arg(long = "group", env = "PORPOISE_PROJECT_SET_GROUP", value_name = "GROUP", value_delimiter = ',')]
    groups: Vec<String>,
    /// Claim no group
    #[arg(long, env = "PORPOISE_PROJECT_SET_NO_GROUPS", value_parser = parse::switch(), conflicts_with = "groups")]
    no_groups: bool,
    /// The most of its tasks that run at once. 0 holds them all back [default: no limit]
    #[arg(long, env = "PORPOISE_PROJECT_SET_LIMIT", value_name = "N")]
    limit: Option<u32>,
    /// Take its limit away
    #[arg(long, env = "PORPOISE_PROJECT_SET_NO_LIMIT", value_parser = parse::switch(), conflicts_with = "limit")]
    no_limit: bool,
    /// Its share of shared workers' slots, from 1 to 1000 [default: 1]
    #[arg(long, env = "PORPOISE_PROJECT_SET_WEIGHT", value_name = "N")]
    weight: Option<u32>,
}

impl Changes {
    fn applied_to(self, earlier: Option<api::Project>) -> NewProject {
        let earlier =
            earlier.map(|it| NewProject { groups: it.groups, limit: it.limit, weight: Some(it.weight) });
        let NewProject { groups, limit, weight } = earlier.unwrap_or_default();
        NewProject {
            groups: if self.groups.is_empty() && !self.no_groups { groups } else { self.groups },
            limit: self.limit.or(limit).filter(|_| !self.no_limit),
            weight: self.weight.or(weight),
        }
    }
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { name, changes, connection } => {
            set(&Client::connect(&connection)?, &name, changes, json).await
        }
        Command::List(connection) => {
            let projects = Client::connect(&connection)?.all(&["projects"]).await?;
            if json { output::json(&projects) } else { table(&projects) }
        }
        Command::Delete { name, connection } => {
            Client::connect(&connection)?.delete(&["projects", name.as_str()]).await?;
            report::done(json, name.as_str(), "deleted")
        }
    }
}

async fn set(client: &Client, name: &Project, changes: Changes, json: bool) -> Result<()> {
    let path = ["projects", name.as_str()];
    let earlier: Option<api::Project> = match client.get(&path).await {
        Err(Error::Refused(problem)) if matches!(problem.status, 403 | 404) => None,
        found => Some(found?),
    };
    let earlier_groups = earlier.as_ref().map(|it| it.groups.clone()).unwrap_or_default();
    let project: api::Project =
        client.json(client.request(Method::PUT, &path).json(&changes.applied_to(earlier))).await?;
    note_groups(&project, earlier_groups);
    output::note(format_args!(
        "Tasks of projects that share a worker can read each other's files and secrets, unless that worker has --project-user {}=USER.",
        text::clean(&project.name)
    ));
    if json { output::json(&project) } else { table(&[project]) }
}

/// Says what a list of groups does that may not have been meant.
fn note_groups(project: &api::Project, mut dropped: Vec<String>) {
    let name = text::clean(&project.name);
    dropped.retain(|group| !project.groups.contains(group));
    if !dropped.is_empty() {
        output::note(format_args!(
            "Project {name} no longer claims {}. A group that no project claims is open to all. --group replaces the list, so repeat it for each group to keep.",
            text::list(&dropped)
        ));
    }
    if project.groups.iter().any(|group| group == "default") {
        output::note(format_args!(
            "Project {name} claims the group default, which every worker has unless it is started with --exclusive. Those workers run no task of any project that does not list default too."
        ));
    }
}

fn table(projects: &[api::Project]) -> Result<()> {
    let row = |project: &api::Project| {
        let limit = project.limit.map_or("-".into(), |limit| limit.to_string());
        let (running, queued) = (project.running.to_string(), project.queued.to_string());
        [
            text::clean(&project.name),
            project.weight.to_string(),
            limit,
            running,
            queued,
            text::list(&project.groups),
        ]
    };
    output::table(
        ["PROJECT", "WEIGHT", "LIMIT", "RUNNING", "QUEUED", "GROUPS"],
        projects.iter().map(row).collect(),
        "No projects.",
    )
}
