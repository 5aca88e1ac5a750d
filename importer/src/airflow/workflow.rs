//! Puts each DAG's file together, and checks it as `porpoise check` would.

use porpoise_schema::workflow;

use super::calls::{self, PACKAGE};
use super::described::{Dag, Described};
use super::folder::{Folder, SourceFile};
use super::graph::{Graph, START};
use super::native::BASH_WRAPPER;
use super::scope::{Catalog, Scope};
use super::task::{self, Converted, Way};
use super::{params, schedule};
use crate::file::{File, file_names};
use crate::mapping::Options;
use crate::report::{Error, Findings, LeftOut, Notes, Report};
use crate::yaml::{Map, Yaml};

/// A check names up to 20 problems, and a task may be refused in two ways.
const MAX_CHECKS: usize = 22;
/// What Airflow's `max_active_tasks` is unless a DAG says otherwise.
const USUAL_ACTIVE_TASKS: usize = 16;

/// `files` are all those of the folder. A DAG that cannot be imported is in the report, and is an error only if no other can be.
pub fn convert(
    described: &Described,
    files: &[SourceFile],
    options: &Options,
) -> Result<(Vec<File>, Report), Error> {
    let dags = described.dags.iter().map(|dag| (dag.id.as_str(), dag)).collect();
    let catalog = &Catalog { described, options, folder: Folder::new(described, files), dags };
    let broken = described.broken.iter().map(|(file, error)| {
        let reason = error.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().trim().into();
        let line = error
            .rsplit_once(&format!("{file}\", line "))
            .and_then(|(_, rest)| rest.split([',', '\n']).next());
        LeftOut {
            place: line.map_or(file.clone(), |line| format!("{file}:{line}")),
            workflow: file.clone(),
            reason,
        }
    });
    let (mut left_out, mut made, mut findings) = (Vec::from_iter(broken), Vec::new(), Findings::default());
    let names = Vec::from_iter(described.dags.iter().map(|dag| catalog.workflow_name(&dag.id)));
    let file_names = file_names(&Vec::from_iter(names.iter().map(String::as_str)));
    for ((dag, workflow), file_name) in described.dags.iter().zip(names).zip(file_names) {
        match convert_one(&Scope::new(catalog, dag), &workflow, &mut findings) {
            Ok(text) => made.push(File { file_name, workflow, task_count: dag.tasks.len(), text }),
            Err(reason) => {
                left_out.push(LeftOut { place: dag.file.clone(), workflow: dag.id.clone(), reason })
            }
        }
    }
    match (&made[..], &left_out[..]) {
        ([], []) => Err(Error("Airflow finds no DAG there".into())),
        ([], all) => Err(Error::of_all(all)),
        _ => Ok((made, Report { left_out, ..findings.finish() })),
    }
}

fn convert_one(scope: &Scope, name: &str, findings: &mut Findings) -> Result<String, String> {
    let graph = &Graph::new(scope);
    let mut tasks =
        Vec::from_iter((0..scope.names.len()).map(|at| task::convert(scope, graph, at, &Way::Native)));
    let mut reason = "it has no tasks".to_owned();
    for _ in (0..MAX_CHECKS).filter(|_| !scope.names.is_empty()) {
        let mut notes = Notes::default();
        let mut text = head(scope, name, &tasks, &mut notes);
        let (mut line, mut first_lines) = (1 + text.matches('\n').count(), Vec::new());
        for task in &tasks {
            first_lines.push(line);
            line += task.text.matches('\n').count();
            text.push_str(&task.text);
        }
        let Err(problems) = workflow::parse(text.as_bytes()) else {
            findings.add(name, None, notes);
            tasks
                .into_iter()
                .zip(&scope.names)
                .for_each(|(it, task)| findings.add(name, Some(task), it.notes));
            return Ok(text);
        };
        reason.clone_from(&problems.0[0].message);
        let mut refused = Vec::from_iter(
            problems.0.iter().map(|it| (first_lines.partition_point(|&first| first <= it.line), it)),
        );
        refused.dedup_by_key(|(after, _)| *after);
        for (after, problem) in refused {
            let at = after.checked_sub(1).ok_or_else(|| problem.message.clone())?;
            let next = if tasks[at].way == Way::Native {
                Way::Function
            } else {
                Way::Unsupported(problem.message.clone())
            };
            tasks[at] = task::convert(scope, graph, at, &next);
        }
    }
    Err(reason)
}

/// All before the DAG's own tasks.
fn head(scope: &Scope, name: &str, tasks: &[Converted], notes: &mut Notes) -> String {
    let Scope { dag, catalog, .. } = *scope;
    let mut keys = Map::default();
    keys.comment(format!("Imported from {}, with Airflow {}.", dag.file, catalog.described.version));
    keys.put("name", name);
    keys.describe(&dag.description);
    keys.put_any("tags", Yaml::list(&dag.tags));
    schedule::write(dag, &mut keys, notes);
    limits(dag, &mut keys, notes);
    keys.put("params", Yaml::Map(params::write(dag, &scope.params, notes)));

    let mentions = |text: &str| tasks.iter().any(|task| task.text.contains(text));
    if mentions("porpoise_airflow.tasks:") || !dag.callbacks.is_empty() {
        keys.put("files", Yaml::list([PACKAGE.into()].into_iter().chain(catalog.folder.files_of(dag))));
        notes.differs("Python code that asks Airflow's database, as for other runs or to set a variable, fails and says so. Airflow's settings are its defaults, and AIRFLOW_HOME is an empty folder");
        notes.differs("Python code finds only the variables and connections under `To supply`, and `Variable.get` gives its default for any other: list those in the mapping file");
        notes.differs("a task fails if its XComs are over 1 MiB, or hold NaN or an integer beyond 64 bits");
        if catalog.described.has_plugins {
            notes.differs("its plugins are not copied: install them in the workers' Python");
        }
    } else if mentions(BASH_WRAPPER) {
        keys.put("files", Yaml::list([BASH_WRAPPER]));
    }
    if tasks.iter().zip(&dag.tasks).any(|(it, task)| it.way == Way::Native && !task.is_empty()) {
        notes.differs("what its file works out as it loads, as from the clock or the environment, is written into its tasks as it is now");
    }
    if mentions("when: all_succeeded") {
        notes.differs("under `all_success`, a task after both a skip and a failure is `upstream_failed`. In Airflow it is skipped if the skip comes first");
    }
    if mentions("    shell:") {
        notes.differs("its scripts have the variables of Porpoise's worker and the run's params, and not those of Airflow's worker: see --pass-env");
    }
    let handlers = dag.callbacks.iter().fold(Map::default(), |map, event| {
        let args = Map::default().with("event", event).with("reason", "${{ run.reason }}");
        map.with(event, Yaml::Map(calls::call(scope, "callback", tasks.len() - 1, args, notes)))
    });
    keys.put_any("handlers", Yaml::Map(handlers));
    let mut text = String::new();
    keys.write(&mut text, 0);
    text.push_str("tasks:\n");
    if tasks.iter().any(|task| task.needs_start) {
        let mut start =
            Map::default().with("noop", Yaml::Map(Map::default())).with("enabled", Yaml::bare(false));
        start.comment(
            "It counts as a success, so a task that needs it runs even if all its other needs are skipped.",
        );
        start.write_under(START, &mut text, 1);
    }
    text
}

fn limits(dag: &Dag, keys: &mut Map, notes: &mut Notes) {
    dag.max_active_runs
        .filter(|&it| it > 0)
        .into_iter()
        .for_each(|it| keys.put("concurrency", Yaml::bare(it)));
    dag.timeout.filter(|&it| it > 0.0).into_iter().for_each(|it| keys.put("timeout", Yaml::seconds(it)));
    if dag.fails_fast {
        keys.put("on_failure", "stop");
    }
    if dag.max_active_tasks.is_some_and(|it| it != USUAL_ACTIVE_TASKS || dag.tasks.len() > it) {
        notes.differs("`max_active_tasks` limits only the items of each mapped task: for the rest, give its tasks a `pool`");
    }
}
