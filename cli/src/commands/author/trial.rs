//! The flags of `porpoise run` that test a part of a workflow, or give it its vars and calendars.

use std::path::Path;

use porpoise_schema::api::{NewCalendar, StartRun};
use porpoise_schema::name::{nearest, normalize};
use porpoise_schema::workflow::{self, MAX_SOURCE_BYTES};
use serde_json::Value;

use crate::calendar_file::{self, Layout};
use crate::error::{Context, Error, Result};
use crate::flags::parse;
use crate::source::{Source, read_limited};

#[derive(clap::Args)]
pub struct Trial {
    /// Give the run a var, as a string, or with NAME:=VALUE as JSON. May repeat
    #[arg(long = "var", env = "PORPOISE_RUN_VAR", value_name = "NAME=VALUE", value_parser = parse::assignment)]
    vars: Vec<(String, String)>,
    /// Give the run a calendar, from a file that `calendar set` would take. May repeat
    #[arg(long = "calendar", env = "PORPOISE_RUN_CALENDAR", value_name = "NAME=FILE", value_parser = parse::assignment)]
    calendars: Vec<(String, String)>,
    /// Run only this task. All others, and the handlers, pass straight through. May repeat
    #[arg(long, env = "PORPOISE_RUN_ONLY", value_name = "TASK", value_parser = parse::segment)]
    only: Vec<String>,
    /// Have a task succeed without running, with the outputs that a JSON file has. May repeat
    #[arg(long = "mock", env = "PORPOISE_RUN_MOCK", value_name = "TASK=FILE", value_parser = parse::assignment)]
    mocks: Vec<(String, String)>,
}

impl Trial {
    pub fn added_to(&self, mut request: StartRun) -> Result<StartRun> {
        for (task, file) in &self.mocks {
            let bytes =
                read_limited(Path::new(file), MAX_SOURCE_BYTES).input(format_args!("cannot read {file}"))?;
            let outputs = workflow::parse_data(&bytes)
                .map_err(|faults| Error::Input(format!("{file}:{}", faults.0[0])))?;
            if request.mocks.insert(normalize(task), outputs).is_some() {
                return Err(Error::Input(format!("task `{task}` is mocked twice")));
            }
        }
        Ok(StartRun { only: self.only.clone(), ..request })
    }

    /// Each that the expressions of `sources` name must be given.
    pub fn calendars(&self, sources: &[Source]) -> Result<Vec<(String, NewCalendar)>> {
        let mut named = sources.iter().flat_map(|source| &source.workflow.calendars);
        if let Some(missing) =
            named.find(|&name| self.calendars.iter().all(|(given, _)| normalize(given) != *name))
        {
            return Err(Error::Input(format!(
                "the workflow needs the calendar `{missing}`: add --calendar {missing}=FILE"
            )));
        }
        let read = |(name, file): &(String, String)| {
            Ok((normalize(name), calendar_file::read(Path::new(file), &Layout::default())?))
        };
        self.calendars.iter().map(read).collect()
    }

    /// Each that `sources` cannot do without must be given.
    pub fn vars(&self, sources: &[Source]) -> Result<Vec<(String, Value)>> {
        let var = |(name, text): &(String, String)| match name.strip_suffix(':') {
            Some(name) => Ok((
                normalize(name),
                serde_json::from_str(text).input(format_args!("var `{name}` is not JSON"))?,
            )),
            None => Ok((normalize(name), text.as_str().into())),
        };
        let vars = self.vars.iter().map(var).collect::<Result<Vec<(String, Value)>>>()?;
        let given = || vars.iter().map(|(name, _)| name.as_str());
        let mut named = sources.iter().flat_map(|source| &source.workflow.vars);
        let Some((missing, _)) = named.find(|(name, is_needed)| **is_needed && given().all(|it| it != *name))
        else {
            return Ok(vars);
        };
        let hint = nearest(
            missing,
            given().filter(|name| sources.iter().all(|it| !it.workflow.vars.contains_key(*name))),
        )
        .map(|given| format!(", where `{given}` was given"))
        .unwrap_or_default();
        Err(Error::Input(format!("the workflow needs the var `{missing}`{hint}: add --var {missing}=VALUE")))
    }
}
