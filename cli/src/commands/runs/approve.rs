//! `porpoise approve` and `porpoise reject`.

use porpoise_schema::TaskState;
use porpoise_schema::api::{Task, Verdict};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{self, Connection, parse};
use crate::parts;
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// The task [default: the one that waits for approval]
    #[arg(value_parser = parse::segment)]
    task: Option<String>,
    /// Why, for the task's outputs or its reason
    #[arg(short = 'm', long, env = "PORPOISE_COMMENT", value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// Give one of the approval's inputs: text if it is a string, and JSON otherwise. May repeat
    #[arg(long = "input", env = "PORPOISE_APPROVE_INPUT", value_name = "NAME=VALUE", value_parser = parse::assignment)]
    inputs: Vec<(String, String)>,
    #[command(flatten)]
    answer: Args,
}

pub async fn approve(args: ApproveArgs, json: bool) -> Result<()> {
    send(args.answer, "approve", &args.inputs, json).await
}

pub async fn reject(args: Args, json: bool) -> Result<()> {
    send(args, "reject", &[], json).await
}

async fn send(args: Args, verb: &str, inputs: &[(String, String)], json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let path = match args.task {
        Some(path) => path,
        None => {
            only_waiting(parts::tasks(&client, &args.run, usize::MAX, |task| !task.state.has_ended()).await?)?
                .name
        }
    };
    let (run, name) = parts::locate(&client, &args.run, &path).await?;
    let task: Task = client.get(&["runs", &run, "tasks", &name]).await?;
    let inputs = flags::values("input", inputs, &task.approval.unwrap_or_default().inputs)?;
    let verdict = Verdict { comment: args.comment.unwrap_or_default(), inputs };
    let task: Task = client.post(&["runs", &run, "tasks", &task.name, verb], &verdict).await?;
    output::either(json, &task, format_args!("{}: {}", text::clean(&path), report::reason(&task)))
}

fn only_waiting(mut tasks: Vec<Task>) -> Result<Task> {
    tasks.retain(|task| task.r#type == "approval" && task.state == TaskState::Waiting);
    match tasks.as_slice() {
        [task] => Ok(task.clone()),
        [] => Err(Error::Failed("no task of this run waits for approval".into())),
        [Task { name, .. }, ..] => {
            Err(Error::Input(format!("{} tasks wait for approval: name one, such as `{name}`", tasks.len())))
        }
    }
}
