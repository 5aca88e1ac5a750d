//! Setting, reading and deleting calendars.

use std::time::Duration;

use jiff::tz::TimeZone;
use porpoise_schema::api::{self, CalendarDays, NewCalendar};
use porpoise_schema::{Actor, Project, keys, record::Calendar};
use porpoise_store::Direction;
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, format::require_format};
use crate::time::{Now, timestamp};

/// How long before a calendar runs out that is pointed out.
const NOTICE: Duration = Duration::from_secs(60 * 24 * 3600);
/// Each may have thousands of dates.
const MOST_A_PAGE: usize = 50;

pub struct Calendars {
    pub(crate) db: Db,
}

impl Calendars {
    /// Schedules follow it at once. Runs that have started keep the one that they have.
    pub async fn set(&self, name: &str, new: &NewCalendar, by: &Actor, now: Now) -> Result<api::Calendar> {
        let days = new.checked(Project::plain(name)).map_err(Error::Invalid)?;
        let json = serde_json::to_vec(&days).expect("a calendar is JSON");
        let record = Calendar { name: name.into(), json, updated_at: now.wall, updated_by: by.name.clone() };
        self.replace(name, Some(&record), by, now).await?;
        describe(record, now)
    }

    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        self.db.get(&keys::calendar(name)).await?.ok_or_else(|| no_calendar(name))?;
        self.replace(name, None, by, now).await
    }

    async fn replace(&self, name: &str, record: Option<&Calendar>, by: &Actor, now: Now) -> Result<()> {
        let replace = self.db.transact(|tx| async move {
            require_format(&tx, 5, "a calendar").await?;
            storage::projects::require(&tx, &Project::of(name)).await?;
            // Keeps a try that lands late from undoing a later change.
            tx.conflict_on(keys::calendar(name));
            audit::write(
                &tx,
                by,
                now,
                Change::to(if record.is_some() { "calendar.set" } else { "calendar.delete" }, name),
            );
            match record {
                Some(record) => tx.set(keys::calendar(name), record.encode_to_vec()),
                None => tx.clear(keys::calendar(name)),
            }
            Ok(())
        });
        replace.await
    }

    pub async fn get(&self, name: &str, now: Now) -> Result<api::Calendar> {
        describe(self.db.read(&keys::calendar(name)).await?.ok_or_else(|| no_calendar(name))?, now)
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
        now: Now,
    ) -> Result<api::Page<api::Calendar>> {
        let range =
            after_key(keys::calendars_in(project), after.map(|name| keys::calendar(&project.qualify(name))));
        let (range, limit) = ((range, Direction::Forward), limit.min(MOST_A_PAGE));
        self.db.list(range, limit, |(_, it)| describe(decode(it)?, now), |last| last.name.clone()).await
    }
}

fn no_calendar(name: &str) -> Error {
    Error::NotFound(format!("there is no calendar {name:?}"))
}

fn describe(record: Calendar, now: Now) -> Result<api::Calendar> {
    let days = storage::calendars::parse(&record)?;
    let (first_year, last_year) = days.years().unwrap_or_default();
    let [today, soon] =
        [now, now.after(NOTICE)].map(|it| TimeZone::UTC.to_datetime(timestamp(it.wall)).date());
    let ending = || format!("it runs out with the end of {last_year}: add the dates of {}", soon.year());
    Ok(api::Calendar {
        name: Project::plain(&record.name).into(),
        first_year,
        last_year,
        warning: days.check(today).err().or_else(|| (soon.year() > last_year).then(ending)),
        days: CalendarDays {
            dates: days.days_off().into(),
            weekend: days.weekend(),
            working_days: days.working_days().into(),
        },
        updated_at: timestamp(record.updated_at),
        updated_by: record.updated_by,
    })
}
