//! The filters and the test for business days.

use std::sync::Arc;

use jiff::civil::Date;
use minijinja::value::{Kwargs, Object};
use minijinja::{Error, State, Value};

use super::time;
use super::value::invalid;
use crate::calendar::Calendar;
use crate::name::quote;

/// Where the calendars that an expression names are found. No expression can spell it.
pub(super) const CALENDARS_VARIABLE: &str = "named calendars";

impl Object for Calendar {}

fn calendar(state: &State, name: Option<&str>) -> Result<Arc<Calendar>, Error> {
    let Some(name) = name else { return Ok(Calendar::weekdays().into()) };
    let found = state.lookup(CALENDARS_VARIABLE).and_then(|all| all.get_attr(name).ok()?.downcast_object());
    found.ok_or_else(|| invalid(format!("the calendar {} has not been read for this run", quote(name))))
}

/// The same time of day on another date.
fn moved(
    state: &State,
    value: &Value,
    to: impl FnOnce(Date) -> Result<Date, String>,
) -> Result<String, Error> {
    let from = time::read(state, value)?;
    let date = to(from.date()).map_err(invalid)?;
    Ok(time::write(
        &date.to_datetime(from.time()).to_zoned_datetime(from.time_zone().clone()).map_err(invalid)?,
    ))
}

pub(super) fn is_business_day(state: &State, value: &Value, name: Option<&str>) -> Result<bool, Error> {
    calendar(state, name)?.is_business_day(time::read(state, value)?.date()).map_err(invalid)
}

pub(super) fn business_day(
    state: &State,
    value: &Value,
    nth: i64,
    name: Option<&str>,
) -> Result<String, Error> {
    let calendar = calendar(state, name)?;
    moved(state, value, |date| {
        let too_few = || format!("{} has no business day {nth}", date.strftime("%Y-%m"));
        calendar.business_day(date, nth)?.ok_or_else(too_few)
    })
}

/// Business days come after all other units.
pub(super) fn shift(state: &mut State, value: &Value, amounts: Kwargs) -> Result<String, Error> {
    let (days, name): (Option<i64>, Option<&str>) = (amounts.get("business_days")?, amounts.get("calendar")?);
    let shifted = time::shift(state, value, &amounts)?;
    match (days, name) {
        (None, None) => Ok(shifted),
        (None, Some(_)) => Err(invalid("`calendar` is for `business_days`")),
        (Some(days), _) => {
            state.consume_fuel(days.unsigned_abs().min(20_000))?;
            let calendar = calendar(state, name)?;
            moved(state, &shifted.into(), |date| calendar.shift(date, days))
        }
    }
}
