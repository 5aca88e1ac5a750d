//! The days off in a file: a list, a table, or an iCalendar export.

mod ics;
mod repeat;
mod table;

use std::path::Path;

use jiff::{Timestamp, tz::TimeZone};
use porpoise_schema::api::NewCalendar;

use crate::error::{Context, Error, Result};
use crate::source::read_limited;
use crate::terminal::{output, text};

const MAX_FILE_BYTES: usize = 16 << 20;

/// What a table may leave open.
#[derive(clap::Args, Default)]
pub struct Layout {
    /// The column with the days off, counted from 1, in a table that has several of dates
    #[arg(long, env = "PORPOISE_CALENDAR_COLUMN", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    column: Option<u16>,
    /// How the dates are written, such as %d/%m/%Y, where they can be read in two ways
    #[arg(long, env = "PORPOISE_CALENDAR_DATE_FORMAT", value_name = "FORMAT")]
    date_format: Option<String>,
}

/// A line, and what is wrong there.
type Fault = (usize, String);

pub fn read(path: &Path, layout: &Layout) -> Result<NewCalendar> {
    let file = path.display();
    let bytes = read_limited(path, MAX_FILE_BYTES).input(format_args!("cannot read {file}"))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::Input(format!("{file} is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let this_year = TimeZone::UTC.to_datetime(Timestamp::now()).year();
    let (days, notes) = parse(&bytes, layout, this_year)
        .map_err(|(line, why)| Error::Input(format!("{file}:{line}: {why}")))?;
    notes.iter().for_each(|note| output::note(text::clean(&format!("{file}: {note}"))));
    Ok(days)
}

/// With notes on what it has left out or assumed.
fn parse(
    bytes: &[u8],
    layout: &Layout,
    this_year: i16,
) -> std::result::Result<(NewCalendar, Vec<String>), Fault> {
    // Only the dates matter, so a holiday's name may be in any encoding.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let (days, notes) =
        if text.trim_start().get(..15).is_some_and(|it| it.eq_ignore_ascii_case("BEGIN:VCALENDAR")) {
            ics::parse(&text, this_year)?
        } else {
            (NewCalendar { dates: table::parse(&text, layout)?, ..NewCalendar::default() }, Vec::new())
        };
    if days.dates.is_empty() && days.working_days.is_empty() {
        return Err((
            1,
            "it has no date such as 2027-12-24; for another spelling, give --date-format".into(),
        ));
    }
    Ok((days, notes))
}

#[cfg(test)]
mod tests;
