//! `porpoise workflows` and `porpoise delete`.

use porpoise_schema::api::{Param, Workflow};
use porpoise_schema::workflow::check_tag;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Show this workflow with its params; with --json, its files and source too
    #[arg(value_parser = parse::segment)]
    workflow: Option<String>,
    /// Only workflows with this tag. May repeat
    #[arg(long = "tag", env = "PORPOISE_WORKFLOWS_TAG", value_name = "TAG", value_parser = check_tag)]
    tags: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// The workflow's name. Runs that have started go on
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn list(args: ListArgs, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let Some(name) = &args.workflow else {
        let mut workflows: Vec<Workflow> = client.all(&["workflows"]).await?;
        workflows.retain(|workflow| args.tags.iter().all(|tag| workflow.tags.contains(tag)));
        return if json { output::json(&workflows) } else { table(&workflows) };
    };
    let workflow: Workflow = client.get(&["workflows", name]).await?;
    if json {
        return output::json(&workflow);
    }
    let params = workflow.params.iter().flatten().map(param_row).collect();
    table(&[workflow])?;
    output::line("")?;
    output::table(["PARAM", "TYPE", "DEFAULT", "DESCRIPTION"], params, "It has no params.")
}

pub async fn delete(args: DeleteArgs, json: bool) -> Result<()> {
    Client::connect(&args.connection)?.delete(&["workflows", &args.workflow]).await?;
    report::done(json, &args.workflow, "deleted")
}

fn table(workflows: &[Workflow]) -> Result<()> {
    let row = |workflow: &Workflow| {
        [
            text::clean(&workflow.name),
            workflow.version.to_string(),
            workflow.task_count.to_string(),
            report::time(workflow.created_at),
            text::list(&workflow.tags),
            first_line(workflow.description.as_deref()),
        ]
    };
    let header = ["WORKFLOW", "VERSION", "TASKS", "APPLIED", "TAGS", "DESCRIPTION"];
    let none = "No workflows. Store one with `porpoise apply`.";
    output::table(header, workflows.iter().map(row).collect(), none)
}

fn param_row(param: &Param) -> [String; 4] {
    let choices = |values: &Vec<_>| values.iter().map(text::value).collect::<Vec<_>>().join("|");
    let absent = if param.required { "(required)" } else { "-" };
    [
        text::clean(&param.name),
        param.r#enum.as_ref().map_or_else(|| text::clean(&param.r#type), choices),
        param.default.as_ref().map_or(absent.into(), text::value),
        first_line(param.description.as_deref()),
    ]
}

fn first_line(description: Option<&str>) -> String {
    text::clean(description.and_then(|text| text.lines().next()).unwrap_or_default())
}
