//! DEPENDENT.

use serde_json::Value;

use super::{Body, Context, child};
use crate::catalog::Reference;
use crate::entry::Entry;
use crate::export::{Fields, Version};
use crate::names;
use crate::report::Kind;
use crate::yaml::{Map, Yaml};

pub(super) fn body(context: &mut Context) -> Body {
    let dependence = context.task.settings.field("dependence");
    let waits = dependence.word("failurePolicy") == "DEPENDENT_FAILURE_WAITING";
    let mut groups = Vec::new();
    for group in dependence.list("dependTaskList") {
        let items = group.list("dependItemList").iter().map(|item| upstream(context, item, waits));
        groups.extend(combine(group, items.collect::<Result<_, _>>()?));
    }
    let Some(rule) = combine(dependence, groups) else {
        context.differs("a dependent that names no upstream is a `noop`");
        return Ok(Map::default().with("noop", Yaml::Map(Map::default())));
    };
    context.notes().reads_the_clock = true;
    context.differs("a dependent counts any success in a period, not only the latest run, and knows no run from before the move");
    if waits {
        context.differs("a dependent waits for a failed upstream without end; give it a `timeout` in place of failureWaitingTime");
    }
    if context.version() == Version::V1_2 {
        context.differs("a dependent waits for an upstream that has no run, where 1.2 failed");
    }
    Ok(Map::default().with("dependent", rule))
}

fn combine(holder: &Value, mut rules: Vec<Yaml>) -> Option<Yaml> {
    let key = if holder.word("relation") == "OR" { "any" } else { "all" };
    if rules.len() > 1 { Some(Yaml::Map(Map::default().with(key, Yaml::List(rules)))) } else { rules.pop() }
}

fn upstream(context: &mut Context, item: &Value, waits: bool) -> Result<Yaml, String> {
    let code = item.code(item.either(["definitionCode", "definitionId"]));
    let reference = Reference { code, project: item.text("projectName"), name: item.text("definitionName") };
    let (name, entry) = child::resolve(context, &reference)?;
    let mut keys = Map::default().with("workflow", name);
    keys.put_any("task", task(context, item, entry));
    keys.put_any("window", window(context, &item.trimmed("dateValue"))?);
    if !waits {
        keys.put("if_failed", "fail");
    }
    if item.word("parameterPassing") == "TRUE" {
        context.differs("a dependent passes on none of its upstream's outputs");
    }
    Ok(Yaml::Map(keys))
}

/// Empty for the whole run.
fn task(context: &mut Context, item: &Value, upstream: Option<&Entry>) -> String {
    let is_named = item.get("depTaskCode").is_none_or(Value::is_null);
    let key = if is_named { item.text("depTasks") } else { item.trimmed("depTaskCode") };
    if !is_named && key == "-1" {
        context.differs(
            "a dependent on all tasks is content with a run that has succeeded, even if a branch was skipped",
        );
    }
    if key.is_empty() || if is_named { key == "ALL" } else { key == "0" || key == "-1" } {
        return String::new();
    }
    if let Some(name) = upstream.and_then(|entry| Some(&entry.task_names[entry.position(&key)?])) {
        return name.clone();
    }
    match context.facts.catalog.options.mapping.tasks.get(&key) {
        Some(mapped) => mapped.clone(),
        None if is_named && upstream.is_none() => names::task(&key),
        None => {
            let name = names::task(&if is_named { key.clone() } else { format!("task-{key}") });
            let advice =
                format!("a dependent waits for it; give the name of {key} under `tasks` in the mapping file");
            context.notes().supply(Kind::Task, &name, advice);
            name
        }
    }
}

/// Empty for the default.
fn window(context: &mut Context, value: &str) -> Result<Yaml, String> {
    let counted = |keys: Map, from: i32, to: i32| {
        Yaml::Map(keys.with("from", Yaml::bare(from)).with("to", Yaml::bare(to)))
    };
    let each = |unit| Map::default().with("each", unit);
    let name = match value.to_ascii_lowercase().as_str() {
        "currenthour" => "this_hour",
        "last1hour" => "last_hour",
        "last2hours" => return Ok(counted(each("hour"), -2, -1)),
        "last3hours" => return Ok(counted(each("hour"), -3, -1)),
        // From 01:00 yesterday to 00:59 today, whatever the run's hour.
        "last24hours" => return Ok(counted(each("hour").with("counted_from", "day"), -23, 0)),
        "today" => "",
        "last1days" => "yesterday",
        "last2days" => return Ok(counted(each("day"), -2, -1)),
        "last3days" => return Ok(counted(each("day"), -3, -1)),
        "last7days" => return Ok(counted(each("day"), -7, -1)),
        "thisweek" => "this_week",
        "lastweek" => "last_week",
        "lastmonday" => "last_monday",
        "lasttuesday" => "last_tuesday",
        "lastwednesday" => "last_wednesday",
        "lastthursday" => "last_thursday",
        "lastfriday" => "last_friday",
        "lastsaturday" => "last_saturday",
        "lastsunday" => "last_sunday",
        "thismonth" => "this_month",
        "thismonthbegin" => "this_month_start",
        "thismonthend" => {
            context.differs("thisMonthEnd looks at the month's first day, as it did in 3.2.2; `this_month_end` is its last");
            "this_month_start"
        }
        "lastmonth" => "last_month",
        "lastmonthbegin" => "last_month_start",
        "lastmonthend" => "last_month_end",
        _ => return Err(format!("its dateValue {value:?} is unknown")),
    };
    Ok(name.into())
}
