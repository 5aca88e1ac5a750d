//! One of Airflow's tasks as a task, with those before it that some of its settings take.

use super::calls::{self, SKIP_CODE};
use super::described::Task;
use super::graph::{Graph, Rule, START};
use super::schedule::{self, HOUR, Step};
use super::scope::{Scope, member};
use super::{native, template::Templates};
use crate::names;
use crate::report::{Kind, Notes};
use crate::yaml::{Map, Yaml};

/// These work only through Airflow's servers, unless they can become tasks of Porpoise's own.
const OF_THE_SERVERS: [&str; 5] =
    ["HITLOperator", "SubDagOperator", "TriggerDagRunOperator", "ExternalTaskSensor", "AssetEventSensor"];

/// A function keeps its timeout itself. This much more is for loading Airflow, and for its callbacks.
const SPARE_SECONDS: f64 = 60.0;

/// How a task is written. The format may refuse one way, and then the next is tried.
#[derive(Clone, PartialEq)]
pub(super) enum Way {
    Native,
    Function,
    Unsupported(String),
}

pub(super) struct Converted {
    /// Its lines beneath `tasks`.
    pub text: String,
    pub notes: Notes,
    pub way: Way,
    pub needs_start: bool,
}

pub(super) fn convert(scope: &Scope, graph: &Graph, at: usize, way: &Way) -> Converted {
    let (task, mut notes) = (&scope.dag.tasks[at], Notes::default());
    let chain = match way {
        Way::Unsupported(why) => Err(why.clone()),
        _ => chain(scope, graph, at, *way == Way::Native, &mut notes),
    };
    let (mut rule, steps, way) = chain.unwrap_or_else(|why| {
        notes = Notes::default();
        notes.unsupported(&why);
        let needs = scope.upstream[at].iter().map(|&it| scope.names[it].clone()).collect();
        let rule = graph
            .rule(at, &mut Notes::default())
            .ok()
            .filter(|it| it.requirement.is_none() && !matches!(way, Way::Unsupported(_)));
        let env = Yaml::Map(
            Map::default().with("WHY", Yaml::json(&format!("not carried over from Airflow: {why}").into())),
        );
        let failing = Map::default().with("shell", r#"echo "$WHY" >&2; exit 1"#).with("env", env);
        (
            rule.unwrap_or(Rule { needs, when: "always", ..Rule::default() }),
            vec![(scope.names[at].clone(), failing)],
            Way::Unsupported(why),
        )
    });
    let (mut text, needs_start) = (String::new(), rule.needs.iter().any(|it| it == START));
    for (name, body) in steps {
        let mut keys = Map::default();
        if name == scope.names[at] {
            keys.describe(&task.description);
        }
        keys.put_any("needs", Yaml::list(rule.needs));
        keys.put_any("when", rule.when);
        keys.put_any("if", rule.conditions.join(" and "));
        keys.append(body);
        if !graph.fails_run(at) && !matches!(way, Way::Unsupported(_)) {
            keys.put("allow_failure", Yaml::bare(true));
        }
        keys.write_under(&name, &mut text, 1);
        let has_items =
            name.ends_with(" (items)").then(|| format!("{}.outputs.result > 0", member("tasks", &name)));
        rule = Rule { needs: vec![name], conditions: has_items.into_iter().collect(), ..Rule::default() };
    }
    Converted { text, notes, way, needs_start }
}

/// Tasks by their names, each of which needs the one before it.
type Steps = Vec<(String, Map)>;

/// The rule is that of the first.
fn chain(
    scope: &Scope,
    graph: &Graph,
    at: usize,
    may_be_native: bool,
    notes: &mut Notes,
) -> Result<(Rule, Steps, Way), String> {
    let (task, name) = (&scope.dag.tasks[at], &scope.names[at]);
    refuse_unsupported(task)?;
    let (rule, mut steps) = (graph.rule(at, notes)?, Vec::new());
    let mut before = |what: &str, keys: Map| {
        let name = format!("{} ({what})", &name[..name.floor_char_boundary(180)]);
        steps.push((name.clone(), keys));
        name
    };
    if let Some(requirement) = &rule.requirement {
        before("rule", Map::default().with("shell", format!("test ${{{{ {requirement} }}}} = true")));
    }
    if task.depends_on_past {
        before("past", on_its_past(scope, at, notes)?);
    }
    let mut own_notes = Notes::default();
    let native = may_be_native
        .then(|| native::convert(task, &mut Templates { scope, at, notes: &mut own_notes }))
        .flatten();
    let way = if native.is_some() { Way::Native } else { Way::Function };
    // One that skips at its timeout, or has callbacks, waits by itself.
    let sensor = task.sensor.as_ref().filter(|it| !it.skips && !task.has_hooks);
    let mut keys = match native {
        Some(keys) => {
            notes.append(own_notes);
            keys
        }
        None if let Some(class) = OF_THE_SERVERS.iter().find(|it| task.is_a(it)) => {
            return Err(format!(
                "{class} needs Airflow's servers, and no task of Porpoise's does all that its arguments ask"
            ));
        }
        None => {
            let mut args = calls::xcoms(scope, at, notes);
            args.put_any("index", if task.expansion.is_some() { "${{ index }}" } else { "" });
            sensor.iter().for_each(|_| args.put("poll", Yaml::bare(true)));
            calls::call(scope, "call", at, args, notes).with("skip_code", Yaml::bare(SKIP_CODE))
        }
    };
    if let Some(expansion) = &task.expansion {
        let count = match expansion.count.filter(|&it| it > 0) {
            Some(count) => count.to_string(),
            None => {
                let args = calls::xcoms(scope, at, notes);
                format!(
                    "{}.outputs.result",
                    member("tasks", &before("items", calls::call(scope, "count", at, args, notes)))
                )
            }
        };
        let limit =
            task.limit.or(scope.dag.max_active_tasks.map(|it| it as u32)).unwrap_or(1000).clamp(1, 1000);
        keys.put(
            "for_each",
            Yaml::Map(
                Map::default().with("items", format!("range({count})")).with("limit", Yaml::bare(limit)),
            ),
        );
        if expansion.is_of_group
            && scope.upstream[at]
                .iter()
                .any(|&it| scope.dag.tasks[it].expansion.as_ref().is_some_and(|it| it.is_of_group))
        {
            notes.differs("in its mapped group, it waits for all items of the tasks before it, and one that fails holds back all of its own");
        }
    } else if task.limit.is_some() {
        notes.differs("its limit over all runs is not kept: give it a `pool`");
    }
    match sensor {
        Some(sensor) => {
            if !task.is_a("ExternalTaskSensor") {
                keys.put("poll", Yaml::seconds(sensor.interval.max(1.0)));
                notes.differs("an error of a sensor counts as \"not yet\", so it fails at its timeout, and has no retries");
                if sensor.defers {
                    notes.differs(
                        "it is polled and not deferred, so it returns what it would without `deferrable`",
                    );
                }
            }
            let timeout = sensor.timeout.min(task.execution_timeout.unwrap_or(f64::MAX)).max(1.0);
            let least = if way == Way::Function { SPARE_SECONDS } else { 0.0 };
            if timeout < least {
                notes.differs("its timeout is raised to a minute, since loading Airflow counts towards it");
            }
            keys.put("timeout", Yaml::seconds(timeout.max(least)));
        }
        None => attempts(task, way == Way::Function, &mut keys, notes),
    }
    placement(scope, task, &mut keys, notes);
    steps.push((name.clone(), keys));
    Ok((rule, steps, way))
}

fn refuse_unsupported(task: &Task) -> Result<(), String> {
    if let Some(key) = task.unavailable.first() {
        Err(format!("it uses `{key}`, which only Airflow's servers know"))
    } else if task.unkept.iter().any(|it| it == "wait_for_downstream") {
        Err("`wait_for_downstream` has no counterpart".into())
    } else if task.expansion.is_some() && task.is_a("SkipMixin") && task.sensor.is_none() {
        Err("a branch that is mapped has no counterpart".into())
    } else {
        Ok(())
    }
}

/// A wait for the task's own success in the period before.
fn on_its_past(scope: &Scope, at: usize, notes: &mut Notes) -> Result<Map, String> {
    let each = match scope.dag.schedule.step() {
        Some(Step::Seconds(HOUR)) => "hour",
        Some(Step::Days(1)) => "day",
        Some(Step::Days(7)) => "week",
        Some(Step::Month) => "month",
        _ => return Err("`depends_on_past` needs a schedule that is hourly, daily, weekly or monthly".into()),
    };
    notes.differs(format!("under `depends_on_past`, it waits for a success in the {each} before: a skip or a missed run does not count"));
    let window = Yaml::Map(Map::default().with("each", each).with("from", Yaml::bare(-1)));
    let own = Map::default()
        .with("workflow", scope.catalog.workflow_name(&scope.dag.id))
        .with("task", &scope.names[at]);
    Ok(Map::default().with("dependent", Yaml::Map(own.with("window", window))))
}

fn attempts(task: &Task, is_function: bool, keys: &mut Map, notes: &mut Notes) {
    if task.retries > 0 && !task.is_empty() {
        let delay = task.retry_delay.unwrap_or(300.0);
        let mut retry = Map::default().with("times", Yaml::bare(task.retries));
        // Airflow waits for a day at most.
        let longest = task.max_retry_delay.unwrap_or(86_400.0);
        if task.backoff > 1.0 {
            retry = retry
                .with("delay", Yaml::seconds(delay.min(longest)))
                .with("backoff", Yaml::bare(task.backoff));
            retry.put("max_delay", Yaml::seconds(longest));
        } else {
            retry.put("delay", Yaml::seconds(delay));
        }
        keys.put("retry", Yaml::Map(retry));
        if is_function {
            notes.differs("it is retried after AirflowFailException too");
        }
    }
    task.execution_timeout
        .filter(|&it| it > 0.0)
        .into_iter()
        .for_each(|it| keys.put("timeout", Yaml::seconds(if is_function { it + SPARE_SECONDS } else { it })));
}

/// Where and in which order it runs, and whom it tells.
fn placement(scope: &Scope, task: &Task, keys: &mut Map, notes: &mut Notes) {
    let mapping = scope.catalog.options.mapping;
    let takes_slot =
        !task.is_empty() && !task.is_a("TriggerDagRunOperator") && !task.is_a("ExternalTaskSensor");
    if let Some(pool) = task.pool.as_ref().filter(|it| *it != "default_pool" && takes_slot) {
        let name = mapping.pools.get(pool).cloned().unwrap_or_else(|| names::legal(pool));
        notes.supply(
            Kind::Pool,
            &name,
            "make it with `porpoise pool set`, with the slots that it has in Airflow",
        );
        keys.put("pool", name);
    }
    if task.pool_slots.is_some_and(|it| it != 1) {
        notes.differs("it takes one slot of its pool, whatever its `pool_slots`");
    }
    if let Some(queue) = task.queue.as_ref().filter(|it| *it != "default" && takes_slot) {
        let name = mapping.groups.get(queue).cloned().unwrap_or_else(|| names::legal(queue));
        notes.supply(Kind::Group, &name, "start a worker with this `--group`, for Airflow's queue");
        keys.put("group", name);
    }
    if let Some(weight) = task.priority_weight.filter(|&it| it != 1) {
        notes
            .differs("its `priority_weight` becomes one of five priorities, which count only within its run");
        keys.put(
            "priority",
            match weight {
                ..0 => "lowest",
                0 => "low",
                1..10 => "high",
                10.. => "highest",
            },
        );
    }
    keys.put_any(
        "produces",
        Yaml::list(Vec::from_iter(task.outlets.iter().filter_map(|it| schedule::asset_name(it, notes)))),
    );
    if !task.outlets.is_empty() && !task.is_empty() && task.fields.is_empty() {
        notes.differs("the updates of its assets have no `extra`");
    }
    if task.is_a("LatestOnlyOperator") && scope.catalog.described.version.starts_with("2.") {
        notes.differs("in a run that is started by hand it skips nothing, as after `airflow dags trigger` and unlike in `airflow dags test`");
    }
    if task.mails {
        notes.supply(Kind::Alert, "email_on_failure", "add a rule for these with `porpoise alert set`");
    }
    if takes_slot && scope.catalog.folder.names_places(scope.dag) {
        notes.differs("its file names AIRFLOW_HOME or `__file__`. A task has a copy of the DAGs and no home of Airflow's, so paths differ, and what it writes there is not kept");
    }
    task.unkept.iter().for_each(|name| notes.differs(format!("its `{name}` is not kept")));
}
