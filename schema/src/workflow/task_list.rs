//! Checks a workflow's tasks together: applies the defaults to each, resolves their names, and checks their graph.

use std::collections::{BTreeSet, HashSet};
use std::{cell::RefCell, rc::Rc};

use super::checker::{Checker, OuterReference, Provides, Reference, TaskNames};
use super::condition::Condition;
use super::exports::Exports;
use super::for_each::{self, MAX_LOOPS};
use super::graph::Graph;
use super::group::{self, Subgraph};
use super::limits::{MAX_EXPANDED_BYTES, MAX_GRAPH_TASKS, MAX_GROUP_DEPTH, MAX_NEEDS, MAX_TASKS};
use super::literals::{legal_name, literal_name, timeout};
use super::resources;
use super::syntax::{At, Entry, Lazy, Named, Node, Place, Report, Text, keys};
use super::task::{Occasion, Outer, Task, TaskKeys, When};
use super::tasks::{Body, Group, MAX_UPSTREAMS, Properties, TYPES, type_of};
use super::{assets, poll, retry};
use crate::name::{normalize, quote};
use crate::state::Priority;
use crate::units::format_size;

type Declared = (At<Text>, Lazy<TaskKeys>);

/// What every task of a file or of a group is built against.
struct Context<'a> {
    defaults: TaskKeys,
    written_defaults: Node,
    group: &'a str,
    params: &'a [Text],
    tasks: Rc<TaskNames>,
    whole: &'a Whole,
    /// How many groups it is in.
    depth: usize,
    /// Its `dbt` task is the one that lists the nodes, and so becomes no group.
    is_dbt: bool,
    /// What its tasks have named outside their group.
    outer: RefCell<Vec<OuterReference>>,
}

/// What is counted and gathered over all of a file's groups.
#[derive(Default)]
struct Whole {
    groups: RefCell<Vec<Subgraph>>,
    totals: RefCell<Totals>,
}

#[derive(Default)]
struct Totals {
    tasks: usize,
    bytes: usize,
    needs: usize,
    loops: usize,
    upstreams: BTreeSet<(String, String)>,
}

impl Totals {
    /// Says which limit it passes with this task, and what to do.
    fn add(&mut self, task: &Task) -> Option<(String, &'static str)> {
        self.upstreams.extend(task.body.upstreams().iter().map(|it| (it.workflow.clone(), it.task.clone())));
        self.tasks += 1;
        self.bytes += size(task);
        self.needs += task.needs.len();
        self.loops += usize::from(task.for_each.is_some());
        let split = "split it into several";
        Some(if self.tasks > MAX_TASKS {
            (format!("a workflow is limited to {MAX_TASKS} tasks"), split)
        } else if self.loops > MAX_LOOPS {
            (format!("a workflow is limited to {MAX_LOOPS} tasks with `for_each`"), split)
        } else if self.bytes > MAX_EXPANDED_BYTES {
            let limit = format_size(MAX_EXPANDED_BYTES as u64);
            let message =
                format!("a workflow is limited to {limit} with its `defaults` applied to every task");
            (message, "move large values into `files` or `params`")
        } else if self.needs > MAX_NEEDS {
            (
                format!("a workflow is limited to {MAX_NEEDS} needs in all"),
                "join two wide layers through one `noop` task",
            )
        } else if self.upstreams.len() > MAX_UPSTREAMS {
            (format!("a workflow's dependents may name {MAX_UPSTREAMS} workflows and tasks"), split)
        } else {
            return None;
        })
    }
}

pub(super) struct Checked {
    pub tasks: Vec<Task>,
    pub handlers: Vec<Task>,
    pub groups: Vec<Subgraph>,
    pub names: Rc<TaskNames>,
}

pub(super) fn check(
    declared: &[Declared],
    handlers: HandlerKeys,
    defaults: Option<&Lazy<TaskKeys>>,
    group: &str,
    params: &[Text],
    report: &mut Report,
) -> Option<Checked> {
    if let Some((name, _)) = declared.get(MAX_TASKS) {
        let help = "split it into several";
        return report.refuse(name.place, format!("a workflow is limited to {MAX_TASKS} tasks"), help);
    }
    let written_defaults = defaults.unwrap_or(&Lazy::of(Place::default(), Vec::new())).0.clone();
    let (defaults, whole) = (read_defaults(defaults, report), &Whole::default());
    let names = Rc::new(names(declared, &defaults, report));
    let (tasks, outer) = (names.clone(), RefCell::default());
    let context =
        Context { tasks, defaults, written_defaults, group, params, whole, depth: 0, is_dbt: false, outer };
    let tasks = context.tasks(declared, report)?;
    let handlers = check_handlers(context, handlers, report);
    Some(Checked { tasks, handlers, groups: whole.groups.take(), names })
}

fn read_defaults(defaults: Option<&Lazy<TaskKeys>>, report: &mut Report) -> TaskKeys {
    let Some(defaults) = defaults else { return TaskKeys::default() };
    for entry in written_types(&defaults.0).map(|(entry, _)| entry) {
        let help = "give each task its own type";
        report.advise(entry.place, format!("`{}` cannot be a default", entry.key), help);
    }
    let mut keys = defaults.read(report).unwrap_or_default();
    // Every task walks this list, so it must be no longer than what is counted against the limit.
    if let Some(needs) = &mut keys.needs {
        let mut seen = HashSet::new();
        needs.retain(|need| seen.insert(normalize(need)));
    }
    for entry in
        defaults.0.written_keys().iter().filter(|entry| ["outputs", "produces"].contains(&&*entry.key))
    {
        report.advise(
            entry.place,
            format!("`{}` cannot be a default", entry.key),
            "give it to each task that has it",
        );
    }
    if let Some(inputs) = keys.inputs.take() {
        report.advise(inputs.place, "`inputs` cannot be a default", "name them in each task that needs them");
    }
    keys
}

/// The entries of a task that give it a type, whether or not their values were accepted.
fn written_types(task: &Node) -> impl Iterator<Item = (&Entry, &'static Properties)> {
    task.written_keys().iter().filter_map(|entry| Some((entry, type_of(&entry.key)?)))
}

fn names(declared: &[Declared], defaults: &TaskKeys, report: &mut Report) -> TaskNames {
    let mut tasks = TaskNames::default();
    for (index, (written, keys)) in declared.iter().enumerate() {
        let has = |key: &str| keys.0.written_keys().iter().any(|entry| &*entry.key == key);
        let results = has("for_each") || defaults.for_each.is_some();
        tasks.provides.push(Provides {
            only_strings: !results && !written_types(&keys.0).any(|(_, it)| it.has_json_outputs),
            results,
            artifacts: has("artifacts") || defaults.artifacts.is_some() || has("workflow") || has("tasks"),
            without_folder: written_types(&keys.0).find_map(|(_, it)| Some((it.key, it.without_folder?))),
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

fn size(task: &Task) -> usize {
    task.description.as_ref().map_or(0, String::len)
        + task.condition.as_ref().map_or(0, |condition| condition.source().len())
        + task.body.size()
        + task.for_each.as_ref().map_or(0, |it| serde_json::to_vec(it).map_or(0, |json| json.len()))
}

impl Context<'_> {
    fn tasks(&self, declared: &[Declared], report: &mut Report) -> Option<Vec<Task>> {
        let mut tasks = Vec::with_capacity(declared.len());
        for (index, (name, _)) in declared.iter().enumerate() {
            let (task, _) = self.task(index, &declared[index], report);
            if let Some((message, help)) = self.whole.totals.borrow_mut().add(&task) {
                return report.refuse(name.place, message, help);
            } else if report.is_full() {
                return None;
            }
            tasks.push(task);
        }
        match Graph::new(tasks.iter().map(|task| &task.needs[..]).collect()) {
            Err(cycle) => self.report_cycle(&cycle, declared, report),
            // A refused `needs` would hide true ancestors.
            Ok(graph) if report.is_clean() => self.check_ancestors(&graph, &tasks, declared, report),
            Ok(_) => {}
        }
        Some(tasks)
    }

    fn checker(&self) -> Checker<'_> {
        let mut checker = Checker::new(self.params, Some(&self.tasks));
        checker.has_item = !self.tasks.loops.is_empty();
        checker
    }

    /// The body of a task that has `tasks`, or of a `dbt` task, whose `own` keys then lack `tasks`.
    fn group(
        &self,
        (name, has_items): (&At<&str>, bool),
        (written, own): (&Node, &TaskKeys),
        checker: &mut Checker,
        report: &mut Report,
    ) -> Option<Group> {
        let parse = [(At { value: group::DBT_PARSE.into(), place: name.place }, group::dbt_parse(written))];
        let (declared, is_dbt) =
            (own.tasks.as_ref().map_or(&parse[..], |tasks| &tasks.0), own.tasks.is_none());
        if let Some(list) = own.artifacts.as_ref().or(own.inputs.as_ref()) {
            let message = "a group has no folder for `artifacts` or `inputs`";
            return report.refuse(
                list.place,
                message,
                "give them to its tasks; it hands on all their artifacts",
            );
        } else if !(1..=MAX_GRAPH_TASKS).contains(&declared.len()) {
            return report.refuse(
                name.place,
                format!("a group has from 1 to {MAX_GRAPH_TASKS} tasks"),
                "change its `tasks`",
            );
        } else if self.depth == MAX_GROUP_DEPTH {
            return report.refuse(
                name.place,
                format!("groups may nest {MAX_GROUP_DEPTH} deep"),
                "move this one out",
            );
        }
        let written_defaults = group::inner_defaults(written, &self.written_defaults, is_dbt);
        let defaults = written_defaults.read(report).unwrap_or_default();
        let mut loops = self.tasks.loops.clone();
        loops.extend(has_items.then(|| name.value.to_owned()));
        let tasks =
            TaskNames { outer: Some(self.tasks.clone()), loops, ..names(declared, &defaults, report) };
        let (tasks, written_defaults, outer) = (Rc::new(tasks), written_defaults.0, RefCell::default());
        let inner =
            Context { tasks, defaults, written_defaults, depth: self.depth + 1, is_dbt, outer, ..*self };
        let first = self.whole.groups.borrow().len();
        let mut tasks = inner.tasks(declared, report)?;
        let outputs = own.outputs.as_ref().map(|written| inner.outputs(written, report)).unwrap_or_default();
        let all = &mut self.whole.groups.borrow_mut();
        if is_dbt {
            tasks.push(group::dbt_build(&tasks[0], all));
        }
        group::refuse_captures(
            written,
            &Vec::from_iter(tasks.iter().chain(all[first..].iter().flat_map(|it| &it.tasks))),
            report,
        );
        let within = (all.len() - first) as u32;
        let group = Subgraph { name: name.value.into(), tasks, outputs, within }.add_to(all);
        checker.adopt(inner.outer.take());
        Some(Group { reads: checker.take_reads(name.place, report), is_dbt, ..group })
    }

    fn outputs(&self, written: &At<Named<Node>>, report: &mut Report) -> Exports {
        let mut checker = self.checker();
        let outputs = Exports::check(written, &mut checker, report);
        self.outer.borrow_mut().append(&mut checker.outer);
        outputs
    }

    /// What an `email` task attaches comes from its needs, unless it says otherwise.
    fn implied_inputs(&self, written: &Node, own: &TaskKeys) -> Option<At<Vec<At<Text>>>> {
        let place = written.get("email")?.get("attach")?.place;
        let has_artifacts = |name: &&At<Text>| {
            let provides = self.tasks.find(name).map(|task| self.tasks.provides[task as usize]);
            provides.is_ok_and(|it| it.artifacts && it.without_folder.is_none())
        };
        Some(At { value: own.needs.iter().flatten().filter(has_artifacts).cloned().collect(), place })
    }

    /// A task, with stand-ins for whatever was refused, and the tasks that its expressions name.
    fn task(&self, index: usize, (written, keys): &Declared, report: &mut Report) -> (Task, Vec<Reference>) {
        let name = At { value: self.tasks.names[index].as_str(), place: written.place };
        self.named_task(index, &name, keys, report)
    }

    fn named_task(
        &self,
        index: usize,
        name: &At<&str>,
        lazy: &Lazy<TaskKeys>,
        report: &mut Report,
    ) -> (Task, Vec<Reference>) {
        let before = report.count();
        let mut own = lazy.read(report).unwrap_or_default();
        let keys_are_valid = report.count() == before;
        let is_dbt = own.types.dbt.is_some() && !self.is_dbt;
        let mut of_group = None;
        if is_dbt || own.tasks.is_some() {
            let [keys, defaults] =
                group::own_keys(&lazy.0, &self.written_defaults, is_dbt).map(|it| it.read(report));
            (own, of_group) = (keys.unwrap_or_default(), Some(defaults.unwrap_or_default()));
        }
        if let Some(outputs) = own.outputs.as_ref().filter(|_| own.tasks.is_none() && keys_are_valid) {
            let help = "a script writes its outputs to $PORPOISE_OUTPUT";
            report.advise(outputs.place, "only a group, which has `tasks`, declares its `outputs`", help);
        }
        own.inputs = own.inputs.take().or_else(|| self.implied_inputs(&lazy.0, &own));
        let (own, defaults) = (&own, of_group.as_ref().unwrap_or(&self.defaults));
        let mut types = written_types(&lazy.0).map(|(entry, _)| entry);
        match (types.next(), types.next()) {
            (Some(first), Some(second)) => {
                let message =
                    format!("the task {} has both `{}` and `{}`", quote(name), first.key, second.key);
                report.advise(second.place, message, "a task has exactly one type");
            }
            (None, _) if keys_are_valid => {
                let help = format!("add one of {}", Vec::from_iter(TYPES.iter().map(|it| it.key)).join(", "));
                report.advise(name.place, format!("the task {} has no type", quote(name)), help);
            }
            _ => {}
        }

        let mut checker = self.checker();
        macro_rules! setting {
            ($key:ident) => {
                own.$key.as_ref().or(defaults.$key.as_ref())
            };
        }
        let mut task = Task {
            name: name.value.into(),
            handles: None,
            pool: setting!(pool).and_then(|name| literal_name("pool", name, report)),
            description: setting!(description).and_then(|text| text.to_text()),
            needs: self.needs(index as u32, own, report).into_iter().map(|(need, _)| need).collect(),
            when: own.when.or(defaults.when).unwrap_or(When::Success),
            condition: setting!(r#if).and_then(|text| Condition::check(text, &mut checker, report)),
            for_each: setting!(for_each).and_then(|form| for_each::check(form, &mut checker, report)),
            enabled: own.enabled.or(defaults.enabled).unwrap_or(true),
            allow_failure: own.allow_failure.or(defaults.allow_failure).unwrap_or(false),
            priority: own.priority.or(defaults.priority).unwrap_or_default(),
            group: (setting!(group).and_then(|name| literal_name("group", name, report)))
                .unwrap_or_else(|| self.group.to_owned()),
            retry: setting!(retry).and_then(|form| retry::check(form, report)).unwrap_or_default(),
            timeout: setting!(timeout).and_then(|span| timeout(span, report)),
            delay: own.delay.or(defaults.delay).map(|span| span.0).filter(|delay| !delay.is_zero()),
            on_lost: own.on_lost.or(defaults.on_lost).unwrap_or_default(),
            poll: setting!(poll).and_then(|form| poll::check(form, report)),
            produces: own.produces.as_ref().map(|written| assets::names(written, report)).unwrap_or_default(),
            resources: setting!(resources)
                .and_then(|keys| resources::check(keys, report).if_any())
                .map(Box::new),
            skip_code: setting!(skip_code).and_then(|code| match code.value {
                1..=255 => Some(code.value),
                _ => report.refuse(code.place, "a `skip_code` is from 1 to 255", "write one such as 99"),
            }),
            outer: None,
            body: Body::Noop,
        };
        let has_items = setting!(for_each).is_some();
        if of_group.is_none() {
            checker.has_item |= has_items;
            task.body = own.check_body(defaults, &mut checker, report);
        }
        let [reads, inputs] = [false, true].map(|is_input| {
            let names = checker.outer.iter().filter(|it| it.is_input == is_input).map(|it| it.name.clone());
            Vec::from_iter(BTreeSet::from_iter(names))
        });
        task.outer = (!checker.outer.is_empty()).then(|| Outer { reads, inputs }.into());
        if of_group.is_some() {
            let group = self.group((name, has_items), (&lazy.0, own), &mut checker, report);
            task.body = group.map_or(Body::Noop, |group| Body::Group(group.into()));
        }
        self.outer.borrow_mut().append(&mut checker.outer);
        if !matches!(task.body, Body::Shell(_) | Body::Python(_) | Body::Function(_)) {
            task.skip_code = None;
            // A group hands it on to its tasks.
            if let Some(code) = own.skip_code.as_ref().filter(|_| of_group.is_none() && report.is_clean()) {
                let message = "only a `shell`, `python` or `function` task has a `skip_code`";
                report.advise(code.place, message, "remove it");
            }
        }
        if task.body.waits() {
            (task.pool, task.resources) = (None, None);
            let places = [own.pool.as_ref().map(|it| it.place), own.resources.as_ref().map(|it| it.place)];
            for (key, place) in ["pool", "resources"].into_iter().zip(places) {
                let message = format!("this task waits without a worker, and takes no `{key}`");
                place.into_iter().for_each(|place| report.advise(place, &message, "remove it"));
            }
        }
        (task, checker.references)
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
        let (first, lazy) = &declared[cycle[0] as usize];
        let own = lazy.read(report).unwrap_or_default();
        let link =
            self.needs(cycle[0], &own, report).into_iter().find(|&(need, _)| need == cycle[1 % cycle.len()]);
        let message = format!("the tasks form a cycle: {}", names.join(" -> "));
        let help = "each needs the next; remove one of these needs";
        report.advise(link.map_or(first.place, |(_, place)| place), message, help);
    }

    fn check_ancestors(&self, graph: &Graph, tasks: &[Task], declared: &[Declared], report: &mut Report) {
        let pairs = (0..).zip(tasks).flat_map(|(index, task)| {
            let in_condition = task.condition.iter().flat_map(|condition| condition.reads());
            let in_items = task.for_each.iter().flat_map(|for_each| for_each.reads());
            in_condition.chain(in_items).chain(task.body.reads()).map(move |&other| (index, other))
        });
        for (task, other) in graph.non_ancestors(pairs.collect()) {
            if report.is_full() {
                break;
            }
            // Building the task again finds the place, which is cheaper than keeping every one.
            let (built, references) = self.task(task as usize, &declared[task as usize], report);
            let reference = references.iter().find(|it| it.task == other).expect("each read has a reference");
            let place = report.narrow(reference.text.place, &reference.text, reference.offset);
            let name = quote(&self.tasks.names[other as usize]);
            let help = if task == other {
                "a task cannot read itself".to_owned()
            } else if graph.non_ancestors(vec![(other, task)]).is_empty() {
                format!("{name} runs after this task, so read it in a later one")
            } else {
                format!("add {name} to its `needs`")
            };
            let message = format!("{name} is not an ancestor of the task {}", quote(&built.name));
            report.advise(place, message, help);
        }
    }
}

keys! {
    /// One task for each event of a run as a whole.
    #[schemars(rename = "Handlers")]
    HandlerKeys {
        /// Runs when the run has failed or timed out.
        failure: At<Lazy<TaskKeys>>,
        /// Runs when all its tasks have ended and none has failed it.
        success: At<Lazy<TaskKeys>>,
        /// Runs when it passes its `deadline`.
        late: At<Lazy<TaskKeys>>,
    }
}

/// Handlers are tasks outside the graph.
fn check_handlers(mut context: Context, keys: HandlerKeys, report: &mut Report) -> Vec<Task> {
    // Nothing that holds the other tasks back may keep a handler from reporting that.
    let TaskKeys { group, env, workdir, interpreter, requirements, image, retry, timeout, on_lost, .. } =
        context.defaults;
    let priority = Some(Priority::Highest);
    context.defaults = TaskKeys {
        group,
        env,
        workdir,
        interpreter,
        requirements,
        image,
        retry,
        timeout,
        on_lost,
        priority,
        ..TaskKeys::default()
    };

    let written = Occasion::ALL.into_iter().zip([keys.late, keys.failure, keys.success]);
    let built = written.filter_map(|(occasion, keys)| {
        let keys = keys?;
        for entry in keys.0.written_keys().iter().filter(|entry| !fits_a_handler(&entry.key)) {
            let help = "start another workflow with a `workflow` handler, and put it there";
            report.advise(entry.place, format!("a handler cannot have `{}`", entry.key), help);
        }
        let name = At { value: occasion.task_name(), place: keys.place };
        let (task, references) = context.named_task(usize::MAX, &name, &keys, report);
        if let Some(reference) = references.first().filter(|_| occasion == Occasion::Late) {
            let place = report.narrow(reference.text.place, &reference.text, reference.offset);
            let help = "they may not have ended when it runs";
            report.advise(place, "the `late` handler cannot use other tasks", help);
        }
        Some(Task { handles: Some(occasion), when: When::Always, allow_failure: true, ..task })
    });
    built.collect()
}

fn fits_a_handler(key: &str) -> bool {
    !["needs", "when", "for_each", "allow_failure"].contains(&key)
        && type_of(key).is_none_or(|it| it.fits_a_handler)
}
