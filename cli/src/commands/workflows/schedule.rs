//! `porpoise schedule`.

use std::path::{Path, PathBuf};

use jiff::{Timestamp, civil};
use porpoise_schema::api::{Calendar, MAX_PAGE, Schedule};
use porpoise_schema::workflow::{self, read_moment};

use crate::calendar_file::{self, Layout};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, Python, parse};
use crate::source::Contents;
use crate::terminal::report::in_zone;
use crate::terminal::{output, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the schedules, each with its next instant
    List(Connection),
    /// Show a schedule's next instants, and those that it skipped
    Show(Named),
    /// Turn a schedule on
    On(Named),
    /// Turn a schedule off. Its runs go on
    Off(Named),
    /// Print the next instants of a workflow file's schedule. Only its calendar may come from a server
    Preview {
        /// A workflow file
        file: PathBuf,
        /// Start after this: RFC 3339, or a date, with or without a time, in the workflow's time zone [default: now]
        #[arg(long, env = "PORPOISE_AFTER", value_name = "TIME")]
        after: Option<String>,
        /// How many
        #[arg(long, env = "PORPOISE_COUNT", value_name = "N", default_value_t = 5)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_PAGE as i64))]
        count: u16,
        #[command(flatten)]
        python: Python,
        /// The schedule's calendar, as `calendar set` would take it [default: the gateway's]
        #[arg(long, env = "PORPOISE_SCHEDULE_CALENDAR", value_name = "FILE")]
        calendar: Option<PathBuf>,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The workflow's name
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    let (Named { workflow, connection }, switch) = match command {
        Command::List(connection) => return list(&Client::connect(&connection)?, json).await,
        Command::Preview { file, after, count, calendar, connection, .. } => {
            let schedule = read(&file, calendar.as_deref(), &connection).await?;
            return preview(&schedule, after.as_deref(), count, json);
        }
        Command::Show(named) => (named, None),
        Command::On(named) => (named, Some("on")),
        Command::Off(named) => (named, Some("off")),
    };
    let client = Client::connect(&connection)?;
    let schedule = match switch {
        Some(switch) => client.act(&["workflows", &workflow, "schedule", switch]).await?,
        None => client.get(&["workflows", &workflow, "schedule"]).await?,
    };
    if json { output::json(&schedule) } else { show(&schedule) }
}

fn state(schedule: &Schedule) -> String {
    let by = schedule.switched_by.as_ref().map(|by| format!(", by {by}")).unwrap_or_default();
    text::clean(&match (&schedule.error, schedule.enabled) {
        (Some(error), _) => format!("failing: {error}"),
        (None, true) if schedule.next.is_empty() => {
            schedule.warning.clone().unwrap_or_else(|| "ended".into())
        }
        (None, enabled) => format!("{}{by}", if enabled { "on" } else { "off" }),
    })
}

fn show(schedule: &Schedule) -> Result<()> {
    let time = |instant| in_zone(instant, &schedule.timezone);
    let mut rows = vec![
        ("Workflow", schedule.workflow.clone()),
        ("Cron", format!("{} in {}", schedule.cron, schedule.timezone)),
        ("State", state(schedule)),
    ];
    rows.extend(schedule.calendar.clone().map(|name| ("Calendar", name)));
    rows.extend(schedule.business_day.iter().map(|day| ("Business day", day.to_string())));
    rows.extend(schedule.warning.clone().map(|why| ("Warning", why)));
    rows.extend(schedule.last_run.clone().map(|run| ("Last run", run)));
    rows.extend(schedule.next.iter().map(|&instant| ("Next", time(instant))));
    for skipped in &schedule.skipped {
        let (first, last) = (time(skipped.first), time(skipped.last));
        rows.push(("Skipped", format!("{first} to {last}: {}", skipped.reason)));
    }
    let rows = Vec::from_iter(rows.iter().map(|(label, value)| [label.to_string(), text::clean(value)]));
    output::line(output::columns(&rows))
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let schedules: Vec<Schedule> = client.all(&["schedules"]).await?;
    let row = |it: &Schedule| {
        let next = it.next.first().map_or("-".into(), |&instant| in_zone(instant, &it.timezone));
        [text::clean(&it.workflow), text::clean(&it.cron), next, state(it)]
    };
    output::list(json, &schedules, ["WORKFLOW", "CRON", "NEXT", "STATE"], row, "No workflow has a schedule.")
}

/// The schedule of a workflow file, on its calendar.
async fn read(file: &Path, calendar: Option<&Path>, connection: &Connection) -> Result<workflow::Schedule> {
    let schedule = Contents::read_all(&[file])?.remove(0).only_one(file)?.named.remove(0).workflow.schedule;
    let schedule = schedule.ok_or_else(|| Error::Input(format!("{} has no `schedule`", file.display())))?;
    let Some(name) = &schedule.calendar else { return Ok(schedule) };
    let days = match calendar {
        Some(path) => calendar_file::read(path, &Layout::default())?,
        None => {
            let stored = async { Client::connect(connection)?.get::<Calendar>(&["calendars", name]).await };
            let advise =
                |error| Error::Input(format!("{error}; or give the calendar `{name}` with --calendar FILE"));
            stored.await.map_err(advise)?.days.into()
        }
    };
    Ok(schedule.on(days.checked(name).map_err(Error::Input)?))
}

fn preview(schedule: &workflow::Schedule, after: Option<&str>, count: u16, json: bool) -> Result<()> {
    let after = match after {
        None => Timestamp::now(),
        Some(text) => read_moment(text.trim(), civil::Time::MIN, &schedule.timezone).ok_or_else(|| {
            let examples = "2026-03-01, 2026-03-01T02:00 or 2026-03-01T02:00:00Z";
            Error::Input(format!("--after: `{text}` is not a time such as {examples}"))
        })?,
    };
    let mut fault = None;
    let is_covered = |&instant: &Timestamp| {
        fault = schedule.fault(instant);
        fault.is_none()
    };
    let instants: Vec<_> = schedule.after(after).take(count.into()).take_while(is_covered).collect();
    fault.iter().for_each(|why| output::note(text::clean(&format!("warning: {why}"))));
    if json {
        return output::json(&instants);
    }
    if instants.is_empty() && fault.is_none() {
        output::note("The schedule has ended.");
    }
    instants.into_iter().try_for_each(|instant| output::line(in_zone(instant, &schedule.timezone)))
}
