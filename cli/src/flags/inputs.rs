//! Turns the flags that start a run into its request.

use jiff::{Timestamp, civil};
use porpoise_schema::api::{Param, StartRun};
use serde_json::{Map, Value};

use super::parse;
use crate::error::{Context, Error, Result};

#[derive(clap::Args)]
pub struct Inputs {
    /// Set a param: text if it is a string, and JSON otherwise. May repeat
    #[arg(short, long = "param", env = "PORPOISE_PARAM", value_name = "NAME=VALUE", value_parser = parse::assignment)]
    params: Vec<(String, String)>,
    /// The run's logical time: RFC 3339, or a date, with or without a time, in the workflow's time zone [default: now]
    #[arg(long, env = "PORPOISE_TIME", value_parser = time)]
    time: Option<Time>,
    /// Pass straight through this task, as if it were not enabled. May repeat
    #[arg(long, env = "PORPOISE_SKIP", value_name = "TASK", value_parser = parse::segment)]
    skip: Vec<String>,
}

#[derive(Clone, Copy)]
enum Time {
    Exact(Timestamp),
    Civil(civil::DateTime),
}

impl Inputs {
    /// Whether [`Self::request`] looks at the declared params.
    pub fn needs_params(&self) -> bool {
        !self.params.is_empty()
    }

    /// Whether [`Self::request`] looks at the time zone.
    pub fn needs_zone(&self) -> bool {
        matches!(self.time, Some(Time::Civil(_)))
    }

    pub fn request(&self, declared: &[Param], zone: &str) -> Result<StartRun> {
        let time = match self.time {
            None => None,
            Some(Time::Exact(time)) => Some(time),
            Some(Time::Civil(time)) => Some(time.in_tz(zone).input("--time")?.timestamp()),
        };
        let params = params(&self.params, declared)?;
        Ok(StartRun { params, time, skip: self.skip.clone(), ..StartRun::default() })
    }
}

pub fn params(given: &[(String, String)], declared: &[Param]) -> Result<Map<String, Value>> {
    values("param", given, declared)
}

/// `noun` is what is declared: a param, or an approval's input.
pub fn values(noun: &str, given: &[(String, String)], declared: &[Param]) -> Result<Map<String, Value>> {
    let each = given.iter().map(|(name, text)| {
        // The gateway refuses an undeclared param, and suggests the nearest.
        let kind = declared.iter().find(|param| param.name == *name).map_or("string", |param| &param.r#type);
        let mistyped = || {
            Error::Input(format!("{noun} `{name}` is of type {kind}, and `{text}` is not JSON of that type"))
        };
        Ok((name.clone(), typed(kind, text).ok_or_else(mistyped)?))
    });
    each.collect()
}

/// The gateway checks the type of what is returned.
fn typed(kind: &str, text: &str) -> Option<Value> {
    match kind {
        "string" => Some(text.into()),
        "any" => Some(serde_json::from_str(text).unwrap_or_else(|_| text.into())),
        _ => serde_json::from_str(text).ok(),
    }
}

fn time(text: &str) -> std::result::Result<Time, &'static str> {
    if let Ok(time) = text.parse() {
        return Ok(Time::Exact(time));
    }
    // jiff would drop a bracketed zone from a civil time without a word.
    let civil = text.parse().ok().filter(|_| !text.contains('['));
    civil
        .map(Time::Civil)
        .ok_or("expected a time such as 2026-03-01, 2026-03-01T02:00 or 2026-03-01T02:00:00Z")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn instant(text: &str) -> String {
        let inputs = Inputs { params: Vec::new(), time: Some(time(text).unwrap()), skip: Vec::new() };
        inputs.request(&[], "Europe/Berlin").unwrap().time.unwrap().to_string()
    }

    #[test]
    fn a_value_is_read_by_its_declared_type() {
        assert_eq!(typed("string", "007"), Some(json!("007")));
        assert_eq!(typed("string", "\"a\""), Some(json!("\"a\"")));
        assert_eq!(typed("integer", "7"), Some(json!(7)));
        assert_eq!(typed("array", "[1, \"a\"]"), Some(json!([1, "a"])));
        assert_eq!(typed("boolean", "yes"), None);
        assert_eq!((typed("any", "7"), typed("any", "seven")), (Some(json!(7)), Some(json!("seven"))));
    }

    #[test]
    fn a_time_without_an_offset_is_in_the_workflows_zone() {
        assert_eq!(instant("2026-01-15"), "2026-01-14T23:00:00Z");
        assert_eq!(instant("2026-07-15 06:30"), "2026-07-15T04:30:00Z");
        assert_eq!(instant("2026-07-15T06:30:00-04:00"), "2026-07-15T10:30:00Z");
        assert_eq!(instant("2026-03-29T02:30"), "2026-03-29T01:30:00Z", "a skipped time moves forward");
        assert_eq!(instant("2026-10-25T02:30"), "2026-10-25T00:30:00Z", "a repeated time is the first");
        for bad in ["yesterday", "2026-02-30", "2026-01-15T00:00[Asia/Tokyo]"] {
            assert!(time(bad).is_err(), "{bad}");
        }
    }
}
