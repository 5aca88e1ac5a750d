//! The `$[...]` grammar of dates, as expressions on `run.time`.

mod arithmetic;
mod pattern;

use self::arithmetic::evaluate;
use self::pattern::Pattern;
use crate::template::{Shape, Template};

/// No real body comes near it, and it bounds the depth of the arithmetic.
pub(crate) const MAX_BODY_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// Whether the zone's clocks change, so that a day is not always 24 hours.
    pub changes: bool,
}

/// `None` if DolphinScheduler cannot evaluate it either, or its pattern has a letter that is rare in dates.
pub(crate) fn translate(body: &str, clock: Clock) -> Option<Template> {
    if let Some(inner) = argument_of("timestamp", body) {
        let (time, pattern) = moment(inner, clock)?;
        return Some(Template::expression(pattern.timestamp(&time)?, Shape::Word));
    }
    if let Some(arguments) = argument_of("year_week", body) {
        return year_week(arguments);
    }
    let (time, pattern) = moment(body, clock)?;
    Some(pattern.format(&time))
}

fn argument_of<'b>(function: &str, body: &'b str) -> Option<&'b str> {
    body.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')
}

fn shift(unit: &str, amount: i64) -> String {
    if amount == 0 { String::new() } else { format!(" | shift({unit}={amount})") }
}

/// The code of a date-time, and the pattern to write it in.
fn moment(body: &str, clock: Clock) -> Option<(String, Pattern)> {
    let (filters, pattern) = match body.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some((function, arguments)) if function.contains('_') && !function.contains(['+', '-']) => {
            call(function, arguments)?
        }
        _ => offset(body, clock)?,
    };
    Some((format!("run.time{filters}"), Pattern::read(pattern)?))
}

fn call<'b>(function: &str, arguments: &'b str) -> Option<(String, &'b str)> {
    let (pattern, amount) = match arguments.split_once(',') {
        Some((pattern, amount)) => (pattern, Some(i64::from(evaluate(amount.trim())?))),
        None => (arguments, None),
    };
    let edge = |side: &str, period: &str| format!(" | {side}_day(\"{period}\")");
    let filters = match (function.split('_').collect::<Vec<_>>().as_slice(), amount) {
        (["add", "months"], Some(months)) => shift("months", months),
        ([period @ ("month" | "week"), "begin"], Some(days)) => edge("first", period) + &shift("days", days),
        ([period @ ("month" | "week"), "end"], Some(days)) => edge("last", period) + &shift("days", days),
        (["this", "day"], None) => String::new(),
        (["last", "day"], None) => shift("days", -1),
        ([period @ ("month" | "week"), side @ ("first" | "last"), "day"], _) => {
            shift(&format!("{period}s"), amount.unwrap_or(0)) + &edge(side, period)
        }
        _ => return None,
    };
    Some((filters, pattern))
}

/// Only the last `+` can start an offset, or failing that the last `-`. It is counted in exact minutes.
fn offset(body: &str, clock: Clock) -> Option<(String, &str)> {
    let (sign, direction) = if body.contains('+') { ('+', 1) } else { ('-', -1) };
    let split = body.rsplit_once(sign).filter(|(_, days)| days.starts_with(|c: char| c.is_ascii_digit()));
    let Some((pattern, days)) = split else { return Some((String::new(), body)) };
    let (whole, divisions) = days.trim_end().split_at(days.find('/').unwrap_or(days.trim_end().len()));
    let minutes = direction * i64::from(evaluate(&format!("1440*({whole}){divisions}"))?);
    let filter = match minutes {
        _ if minutes % 1440 == 0 && !clock.changes => shift("days", minutes / 1440),
        _ if minutes % 60 == 0 => shift("hours", minutes / 60),
        _ => shift("minutes", minutes),
    };
    Some((filter, pattern))
}

/// The calendar's year, and the number of the week. A week belongs to the year that holds its fourth day.
fn year_week(arguments: &str) -> Option<Template> {
    let (pattern, first_day) = arguments.split_once(',').unwrap_or((arguments, "1"));
    let joint = if pattern.contains('-') { "-" } else { "" };
    let after_monday = first_day.trim().parse::<i64>().ok().filter(|day| (1..=7).contains(day))? - 1;
    if after_monday == 0 {
        return Some(Template::expression(format!("run.time | date(\"%Y{joint}%V\")"), Shape::Word));
    }
    let (back, on) = (shift("days", -after_monday), shift("days", after_monday + 3));
    let fourth_day = format!("run.time{back} | first_day(\"week\"){on} | date(\"%-j\") | int");
    let code = format!("\"%s{joint}%02d\" | format(run.time | date(\"%Y\"), ({fourth_day} + 6) // 7)");
    Some(Template::expression(code, Shape::Word))
}
