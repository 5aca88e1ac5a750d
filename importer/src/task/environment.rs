//! An environment: shell text that DolphinScheduler runs before a task's command.

use super::{Context, words};
use crate::passwords;
use crate::report::Kind;
use crate::template::Template;
use crate::yaml::Map;

/// Empty if the task has none, or the mapping file does not give it.
pub(super) fn text<'a>(context: &mut Context<'a>) -> &'a str {
    let own = &context.task.environment;
    let code = if own.is_empty() { &context.facts.entry.flow.schedule.environment } else { own };
    let text = context.facts.catalog.options.mapping.environments.get(code);
    if text.is_none() && !code.is_empty() {
        context.notes().supply(
            Kind::Environment,
            code,
            "give its shell text under `environments` in the mapping file",
        );
    }
    let text = text.map_or("", |text| text.trim());
    if passwords::in_text(text).is_some() {
        context.notes().password(format!("the environment {code}"));
    }
    text
}

/// For a task that no shell starts, the variables that it sets to plain values.
pub(super) fn variables(context: &mut Context) -> Map {
    let mut variables = indexmap::IndexMap::new();
    for line in text(context).lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let words = line.strip_prefix("export ").and_then(|rest| words::split(&Template::text(rest)));
        let pair = |word: &Template| {
            word.constant()?.split_once('=').map(|(name, it)| (name.to_owned(), Template::text(it)))
        };
        match words.and_then(|words| words.iter().map(pair).collect::<Option<Vec<_>>>()) {
            Some(pairs) => variables.extend(pairs),
            None => context
                .differs("a cluster job gets only those lines of its environment that export a plain value"),
        }
    }
    variables.iter().fold(Map::default(), |map, (name, value)| map.with(name, value.data()))
}
