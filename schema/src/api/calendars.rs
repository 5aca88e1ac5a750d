//! Calendars.

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calendar;

/// The body of a request to make or replace a calendar.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewCalendar {
    /// The days off.
    #[schema(value_type = Vec<String>)]
    pub dates: Vec<Date>,
    /// The days of the week that are off too. The default is Saturday and Sunday.
    pub weekend: Option<Vec<String>>,
    /// Dates that are business days all the same.
    #[schema(value_type = Vec<String>)]
    pub working_days: Vec<Date>,
}

impl NewCalendar {
    pub fn checked(&self, name: &str) -> Result<calendar::Calendar, String> {
        calendar::Calendar::new(name, self.dates.clone(), self.working_days.clone(), self.weekend.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Calendar {
    pub name: String,
    #[serde(flatten)]
    pub days: CalendarDays,
    /// The years that it covers.
    pub first_year: i16,
    pub last_year: i16,
    /// Set if it has run out, or will within 60 days.
    pub warning: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    pub updated_by: String,
}

/// As in [`NewCalendar`].
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CalendarDays {
    #[schema(value_type = Vec<String>)]
    pub dates: Vec<Date>,
    pub weekend: Vec<String>,
    #[schema(value_type = Vec<String>)]
    pub working_days: Vec<Date>,
}

impl From<CalendarDays> for NewCalendar {
    fn from(CalendarDays { dates, weekend, working_days }: CalendarDays) -> Self {
        Self { dates, weekend: Some(weekend), working_days }
    }
}
