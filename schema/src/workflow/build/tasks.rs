//! Applies the defaults to each task, resolves the names of tasks, and checks the graph that they form.

use super::bodies::{self, TYPES};
use super::expressions::{Checker, Offers, Reading, TaskNames};
use super::{for_each, legal_name, literal_name, process, timeout, written_keys};
use crate::name::quote;
use crate::units::format_size;
use crate::workflow::diagnostic::{Place, Report};
use crate::workflow::file::{RetryForm, RetryKeys, TaskKeys, runs::HandlerKeys};
use crate::workflow::graph::Graph;
use crate::workflow::read::{At, Text, Unread};
use crate::workflow::{
    Body, MAX_EXPANDED_BYTES, MAX_LOOPS, MAX_NEEDS, MAX_RETRIES, MAX_TASKS, MAX_UPSTREAMS, Retry, Task, When,
};

mod handlers;

type Declared = (At<Text>, Unread<TaskKeys>);

/// What every task of a file is built against.
struct Context<'a> {
    defaults: TaskKeys,
    group: &'a str,
    params: &'a [Text],
    tasks: TaskNames,
}

/// The tasks, and the handlers.
pub(super) fn build(
    declared: &[Declared],
    handlers: HandlerKeys,
    defaults: Option<&Unread<TaskKeys>>,
    group: &str,
    params: &[Text],
    report: &mut Report,
) -> Option<(Vec<Task>, Vec<Task>)> {
    if let Some((name, _)) = declared.get(MAX_TASKS) {
        return report.refuse(
            name.place,
            format!("a workflow is limited to {MAX_TASKS} tasks"),
            "split it into several",
        );
    }
    let defaults = read_defaults(defaults, report);
    let context = Context { tasks: names(declared, &defaults, report), defaults, group, params };
    let mut tasks = Vec::with_capacity(declared.len());
    let (mut bytes, mut needs, mut loops) = (0, 0, 0);
    let mut upstreams = std::collections::BTreeSet::new();
    for (index, (name, _)) in declared.iter().enumerate() {
        let (task, _) = context.task(index, &declared[index], report);
        upstreams.extend(task.body.upstreams().iter().map(|it| (it.workflow.clone(), it.task.clone())));
        bytes += weight(&task);
        needs += task.needs.len();
        loops += usize::from(task.for_each.is_some());
        if loops > MAX_LOOPS {
            let message = format!("a workflow is limited to {MAX_LOOPS} tasks with `for_each`");
            return report.refuse(name.place, message, "split it into several");
        } else if bytes > MAX_EXPANDED_BYTES {
            let limit = format_size(MAX_EXPANDED_BYTES as u64);
            let message =
                format!("a workflow is limited to {limit} with its `defaults` applied to every task");
            return report.refuse(name.place, message, "move large values into `files` or `params`");
        } else if needs > MAX_NEEDS {
            let message = format!("a workflow is limited to {MAX_NEEDS} needs in all");
            return report.refuse(name.place, message, "join two wide layers through one `noop` task");
        } else if upstreams.len() > MAX_UPSTREAMS {
            let message = format!("a workflow's dependents may name {MAX_UPSTREAMS} workflows and tasks");
            return report.refuse(name.place, message, "split it into several");
        } else if report.is_full() {
            return None;
        }
        tasks.push(task);
    }
    match Graph::new(tasks.iter().map(|task| &task.needs[..]).collect()) {
        Err(cycle) => context.report_cycle(&cycle, declared, report),
        // A refused `needs` would make strangers of true ancestors.
        Ok(graph) if report.is_clean() => context.check_ancestors(&graph, &tasks, declared, report),
        Ok(_) => {}
    }
    Some((tasks, handlers::build(context, handlers, report)))
}

fn read_defaults(defaults: Option<&Unread<TaskKeys>>, report: &mut Report) -> TaskKeys {
    let Some(defaults) = defaults else { return TaskKeys::default() };
    for entry in written_keys(&defaults.0).iter().filter(|entry| TYPES.contains(&&*entry.key)) {
        report.advise(
            entry.place,
            format!("`{}` cannot be a default", entry.key),
            "give each task its own type",
        );
    }
    let mut keys = defaults.read(report).unwrap_or_default();
    // Every task walks this list, so it must be no longer than what is counted against the limit.
    if let Some(needs) = &mut keys.needs {
        let mut seen = std::collections::HashSet::new();
        needs.retain(|need| seen.insert(crate::name::normalize(need)));
    }
    if let Some(inputs) = keys.inputs.take() {
        report.advise(inputs.place, "`inputs` cannot be a default", "name them in each task that needs them");
    }
    keys
}

fn names(declared: &[Declared], defaults: &TaskKeys, report: &mut Report) -> TaskNames {
    let mut tasks = TaskNames::default();
    for (index, (written, keys)) in declared.iter().enumerate() {
        let has = |key: &str| written_keys(&keys.0).iter().any(|entry| &*entry.key == key);
        let results = has("for_each") || defaults.for_each.is_some();
        tasks.offers.push(Offers {
            only_strings: !results && !["http", "sql", "procedure"].into_iter().any(has),
            results,
            artifacts: has("artifacts") || defaults.artifacts.is_some(),
            without_folder: ["workflow", "approval", "dependent", "noop"].into_iter().find(|key| has(key)),
        });
        let name = legal_name(written, report).unwrap_or_else(|| written.to_string());
        if tasks.indexes.insert(name.clone(), index as u32).is_some() {
            let help = "names are compared in Unicode NFC; rename one of them";
            report.advise(written.place, format!("two tasks are named {}", quote(&name)), help);
        }
        tasks.names.push(name);
    }
    tasks
}

fn weight(task: &Task) -> usize {
    task.description.as_ref().map_or(0, String::len)
        + task.condition.as_ref().map_or(0, |condition| condition.source.len())
        + match &task.body {
            Body::Noop => 0,
            Body::Shell(script) | Body::Python(script) => process::weight(script),
            other => serde_json::to_vec(other).map_or(0, |json| json.len()),
        }
        + task.for_each.as_ref().map_or(0, |it| serde_json::to_vec(it).map_or(0, |json| json.len()))
}

impl Context<'_> {
    /// A task, with stand-ins for whatever was refused, and the tasks that its expressions name.
    fn task(&self, index: usize, (written, keys): &Declared, report: &mut Report) -> (Task, Vec<Reading>) {
        let name = At { value: self.tasks.names[index].as_str(), place: written.place };
        self.named_task(index, &name, keys, report)
    }

    fn named_task(
        &self,
        index: usize,
        name: &At<&str>,
        unread: &Unread<TaskKeys>,
        report: &mut Report,
    ) -> (Task, Vec<Reading>) {
        let before = report.count();
        let (own, defaults) = (&unread.read(report).unwrap_or_default(), &self.defaults);
        let keys_are_sound = report.count() == before;
        let mut types = written_keys(&unread.0).iter().filter(|entry| TYPES.contains(&&*entry.key));
        match (types.next(), types.next()) {
            (Some(first), Some(second)) => {
                let message =
                    format!("the task {} has both `{}` and `{}`", quote(name), first.key, second.key);
                report.advise(second.place, message, "a task has exactly one type");
            }
            (None, _) if keys_are_sound => {
                report.advise(
                    name.place,
                    format!("the task {} has no type", quote(name)),
                    format!("add one of {}", TYPES.join(", ")),
                );
            }
            _ => {}
        }

        let mut checker = Checker::new(self.params, Some(&self.tasks));
        let looped = own.for_each.as_ref().or(defaults.for_each.as_ref());
        let mut task = Task {
            name: name.value.into(),
            handles: None,
            pool: own
                .pool
                .as_ref()
                .or(defaults.pool.as_ref())
                .and_then(|it| literal_name("pool", it, report)),
            description: own
                .description
                .as_ref()
                .or(defaults.description.as_ref())
                .and_then(|prose| prose.to_text()),
            needs: self.needs(index as u32, own, report).into_iter().map(|(need, _)| need).collect(),
            when: own.when.or(defaults.when).unwrap_or(When::Success),
            condition: own
                .r#if
                .as_ref()
                .or(defaults.r#if.as_ref())
                .and_then(|text| checker.condition(text, report)),
            for_each: looped.and_then(|form| for_each::build(form, &mut checker, report)),
            enabled: own.enabled.or(defaults.enabled).unwrap_or(true),
            allow_failure: own.allow_failure.or(defaults.allow_failure).unwrap_or(false),
            priority: own.priority.or(defaults.priority).unwrap_or_default(),
            group: (own.group.as_ref().or(defaults.group.as_ref()))
                .and_then(|name| literal_name("group", name, report))
                .unwrap_or_else(|| self.group.to_owned()),
            retry: own
                .retry
                .as_ref()
                .or(defaults.retry.as_ref())
                .and_then(|form| retry(form, report))
                .unwrap_or_default(),
            timeout: own
                .timeout
                .as_ref()
                .or(defaults.timeout.as_ref())
                .and_then(|span| timeout(span, report)),
            delay: own.delay.or(defaults.delay).map(|span| span.0).filter(|delay| !delay.is_zero()),
            on_lost: own.on_lost.or(defaults.on_lost).unwrap_or_default(),
            body: {
                checker.has_item = looped.is_some();
                bodies::build(own, defaults, &mut checker, report)
            },
        };
        if task.body.waits() {
            task.pool = None;
            if let Some(pool) = &own.pool {
                report.advise(
                    pool.place,
                    "this task waits without a worker, and takes no `pool`",
                    "remove it",
                );
            }
        }
        (task, checker.readings)
    }

    /// A task's needs, ascending, each with its place. A default need does not apply to the task it names.
    fn needs(&self, index: u32, own: &TaskKeys, report: &mut Report) -> Vec<(u32, Place)> {
        let mut needs = Vec::new();
        for name in own.needs.as_ref().or(self.defaults.needs.as_ref()).into_iter().flatten() {
            match self.tasks.find(name) {
                Ok(need) if need == index && own.needs.is_none() => {}
                Ok(need) => needs.push((need, name.place)),
                Err(mistake) => report.add(name.place, mistake.message, mistake.help),
            }
            if report.is_full() {
                break;
            }
        }
        needs.sort_by_key(|&(need, _)| need);
        needs.dedup_by_key(|&mut (need, _)| need);
        needs
    }

    fn report_cycle(&self, cycle: &[u32], declared: &[Declared], report: &mut Report) {
        const SHOWN: usize = 20;
        let name = |task: &u32| self.tasks.names[*task as usize].clone();
        let mut names: Vec<_> = cycle.iter().take(SHOWN).map(name).collect();
        if cycle.len() > SHOWN {
            names.push(format!("({} more)", cycle.len() - SHOWN));
        }
        names.push(name(&cycle[0]));
        let (first, unread) = &declared[cycle[0] as usize];
        let own = unread.read(report).unwrap_or_default();
        let link =
            self.needs(cycle[0], &own, report).into_iter().find(|&(need, _)| need == cycle[1 % cycle.len()]);
        let message = format!("the tasks form a cycle: {}", names.join(" -> "));
        report.advise(
            link.map_or(first.place, |(_, place)| place),
            message,
            "each needs the next; remove one of these needs",
        );
    }

    fn check_ancestors(&self, graph: &Graph, tasks: &[Task], declared: &[Declared], report: &mut Report) {
        let pairs = (0..).zip(tasks).flat_map(|(index, task)| {
            let in_condition = task.condition.iter().flat_map(|condition| condition.reads());
            let in_items = task.for_each.iter().flat_map(|for_each| for_each.reads());
            in_condition.chain(in_items).chain(task.body.reads()).map(move |&other| (index, other))
        });
        for (task, other) in graph.strangers(pairs.collect()) {
            if report.is_full() {
                break;
            }
            // Building the task again finds the place, which is cheaper than keeping every one.
            let (built, readings) = self.task(task as usize, &declared[task as usize], report);
            let reading =
                readings.iter().find(|reading| reading.task == other).expect("a read comes from a reading");
            let place = report.narrow(reading.text.place, &reading.text, reading.offset);
            let name = quote(&self.tasks.names[other as usize]);
            let help = if task == other {
                "a task cannot read itself".to_owned()
            } else if graph.strangers(vec![(other, task)]).is_empty() {
                format!("{name} runs after this task, so read it in a later one")
            } else {
                format!("add {name} to its `needs`")
            };
            report.advise(
                place,
                format!("{name} is not an ancestor of the task {}", quote(&built.name)),
                help,
            );
        }
    }
}

fn retry(form: &RetryForm, report: &mut Report) -> Option<Retry> {
    let (times, keys) = match form {
        RetryForm::Times(times) => (times, &RetryKeys::default()),
        RetryForm::Full(keys) => (keys.times.as_ref()?, keys),
    };
    if **times > MAX_RETRIES {
        return report.refuse(
            times.place,
            format!("a task is limited to {MAX_RETRIES} retries"),
            "lower the number",
        );
    }
    if let Some(backoff) = keys.backoff.as_ref().filter(|backoff| backoff.value < 1.0) {
        return report.refuse(
            backoff.place,
            "`backoff` must be at least 1",
            "1 keeps the delay constant, and 2 doubles it each time",
        );
    }
    let usual = Retry::default();
    let delay = keys.delay.map_or(usual.delay, |span| span.0);
    if let Some(cap) = keys.max_delay.as_ref().filter(|cap| cap.0 < delay) {
        return report.refuse(cap.place, "`max_delay` is shorter than `delay`", "raise it, or leave it out");
    }
    Some(Retry {
        times: **times,
        delay,
        backoff: keys.backoff.as_ref().map_or(usual.backoff, |backoff| backoff.value),
        max_delay: keys.max_delay.as_ref().map_or(usual.max_delay.max(delay), |cap| cap.0),
    })
}
