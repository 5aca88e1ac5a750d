//! `porpoise calendar`.

use std::path::PathBuf;

use jiff::civil::Date;
use porpoise_schema::api::Calendar;

use crate::calendar_file::{self, Layout};
use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a calendar, or replace it
    Set {
        #[command(flatten)]
        named: Named,
        /// Its days off: a list of dates, a CSV file or an .ics file
        file: PathBuf,
        #[command(flatten)]
        layout: Layout,
        /// The days of the week that are off too, or `none` [default: sat,sun]
        #[arg(long, env = "PORPOISE_CALENDAR_WEEKEND", value_name = "DAYS", value_delimiter = ',')]
        weekend: Option<Vec<String>>,
        /// A date at a weekend that is a business day all the same. May repeat
        #[arg(
            long = "working-day",
            env = "PORPOISE_CALENDAR_WORKING_DAY",
            value_name = "DATE",
            value_delimiter = ','
        )]
        working_days: Vec<Date>,
    },
    /// Print a calendar's dates
    Show(Named),
    /// List the calendars, and the years that each covers
    List(Connection),
    /// Delete a calendar
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The calendar's name
    #[arg(value_parser = parse::segment)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { named: Named { name, connection }, file, layout, weekend, working_days } => {
            let mut days = calendar_file::read(&file, &layout)?;
            days.working_days.extend(working_days);
            days.weekend = weekend
                .map(|names| names.into_iter().filter(|name| !name.eq_ignore_ascii_case("none")).collect());
            let stored: Calendar = Client::connect(&connection)?.put(&["calendars", &name], &days).await?;
            report::warnings(&name, stored.warning.as_slice());
            let count = text::count(stored.days.dates.len(), "day");
            output::either(
                json,
                &stored,
                format_args!("{}: {count} off, in {}", text::clean(&name), years(&stored)),
            )
        }
        Command::Show(Named { name, connection }) => {
            let stored: Calendar = Client::connect(&connection)?.get(&["calendars", &name]).await?;
            report::warnings(&name, stored.warning.as_slice());
            let kinds = [(&stored.days.dates, "off"), (&stored.days.working_days, "working")];
            let mut lines = Vec::from_iter(kinds.iter().flat_map(|(dates, kind)| {
                dates.iter().map(move |date| format!("{} {kind}", date.strftime("%Y-%m-%d %a")))
            }));
            lines.sort_unstable();
            output::either(json, &stored, lines.join("\n"))
        }
        Command::List(connection) => {
            let all: Vec<Calendar> = Client::connect(&connection)?.all(&["calendars"]).await?;
            let row = |it: &Calendar| {
                let warning = text::clean(it.warning.as_deref().unwrap_or_default());
                [
                    text::clean(&it.name),
                    years(it),
                    it.days.dates.len().to_string(),
                    text::list(&it.days.weekend),
                    warning,
                ]
            };
            output::list(
                json,
                &all,
                ["CALENDAR", "YEARS", "DAYS OFF", "WEEKEND", "WARNING"],
                row,
                "No calendars.",
            )
        }
        Command::Delete(Named { name, connection }) => {
            Client::connect(&connection)?.delete(&["calendars", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}

fn years(&Calendar { first_year, last_year, .. }: &Calendar) -> String {
    if first_year == last_year { first_year.to_string() } else { format!("{first_year} to {last_year}") }
}
