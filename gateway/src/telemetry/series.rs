//! Whose a series is: the label that says so, each project's limit, and which series a caller is shown.
//!
//! A series without the label is of `default` or sums up the install, and is shown to those who may read `default`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use opentelemetry::KeyValue;
use porpoise_schema::Project;

const PROJECT: &str = "project";
/// As Prometheus's text has it.
const WORKER: &str = "cicd_worker_id";
/// Of one counter or histogram.
const MAX_PROJECT_SERIES: usize = 2000;
/// Of one instrument, for all projects together. The SDK sets room aside for them.
pub(super) const MAX_SERIES: usize = 50_000;

/// `labels`, and the project's unless that is `default`.
pub(super) fn labelled(project: &Project, labels: impl IntoIterator<Item = KeyValue>) -> Vec<KeyValue> {
    let own = (!project.is_default()).then(|| KeyValue::new(PROJECT, project.to_string()));
    labels.into_iter().chain(own).collect()
}

/// The series of an instrument that every task or run adds to. Each is bound to its labels once, as an `S`.
pub(super) struct Series<S> {
    /// The label whose value is a name, and that of a result, if there is one.
    labels: (&'static str, Option<&'static str>),
    bind: Bind<S>,
    projects: HashMap<Project, OfProject<S>>,
}

type Bind<S> = Box<dyn Fn(&[KeyValue]) -> S + Send + Sync>;

struct OfProject<S> {
    by_name: BTreeMap<Box<str>, Vec<(&'static str, S)>>,
    count: usize,
    /// For all that are past the project's limit.
    rest: Option<S>,
}

impl<S> Series<S> {
    pub fn new(
        name: &'static str,
        result: Option<&'static str>,
        bind: impl Fn(&[KeyValue]) -> S + Send + Sync + 'static,
    ) -> Self {
        Self { labels: (name, result), bind: Box::new(bind), projects: HashMap::new() }
    }

    pub fn with<T>(
        &mut self,
        project: &Project,
        name: &str,
        result: &'static str,
        record: impl Fn(&S) -> T,
    ) -> T {
        let of_name = self.projects.get(project).and_then(|known| known.by_name.get(name));
        if let Some((_, series)) = of_name.into_iter().flatten().find(|(known, _)| *known == result) {
            return record(series);
        }
        let new = || OfProject { by_name: BTreeMap::new(), count: 0, rest: None };
        let known = self.projects.entry(project.clone()).or_insert_with(new);
        if known.count == MAX_PROJECT_SERIES {
            let bind = || (self.bind)(&labelled(project, [KeyValue::new("otel.metric.overflow", true)]));
            return record(known.rest.get_or_insert_with(bind));
        }
        known.count += 1;
        let own = [KeyValue::new(self.labels.0, name.to_owned())].into_iter();
        let labels = labelled(project, own.chain(self.labels.1.map(|label| KeyValue::new(label, result))));
        record(&known.by_name.entry(name.into()).or_default().push_mut((result, (self.bind)(&labels))).1)
    }
}

/// What a caller is shown who may not read all projects.
pub(crate) struct Shown {
    pub projects: BTreeSet<Project>,
    /// The ids of the workers that serve them.
    pub workers: Vec<String>,
}

impl Shown {
    /// Keeps the lines of these series, and the comments on the metrics that then have any.
    pub(super) fn filter(&self, text: &str) -> String {
        // As the exporter quotes them.
        let projects = HashSet::<_>::from_iter(self.projects.iter().map(|it| format!("{:?}", it.as_str())));
        let workers = HashSet::<_>::from_iter(self.workers.iter().map(|id| format!("{id:?}")));
        let is_shown = |line| match label(line, PROJECT) {
            Some(project) => projects.contains(project),
            None => {
                self.projects.contains(&Project::default())
                    && label(line, WORKER).is_none_or(|id| workers.contains(id))
            }
        };
        let (mut kept, mut comments) = (String::new(), Vec::new());
        for line in text.split_inclusive('\n') {
            if line.starts_with("# TYPE ") {
                comments.clear();
            }
            if line.starts_with(['#', '\n']) {
                comments.push(line);
            } else if is_shown(line) {
                kept.extend(comments.drain(..).chain([line]));
            }
        }
        kept
    }
}

/// A label's value in a line such as `name{a="b",c="d"} 1`, with its quotes.
fn label<'a>(line: &'a str, wanted: &str) -> Option<&'a str> {
    let mut rest = line.split_once('{')?.1;
    loop {
        let (name, quoted) = rest.split_once('=')?;
        let mut is_escaped = false;
        let end = quoted.bytes().skip(1).position(|byte| {
            let is_end = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        })?;
        let (value, after) = quoted.split_at(end + 2);
        if name == wanted {
            return Some(value);
        }
        rest = after.strip_prefix(',')?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_pass_for_the_label() {
        for name in [",project=", "\",project=\"a", "\\", "\\\",project=\"a\"} 1"] {
            assert_eq!(label(&format!("runs{{name={name:?},project=\"b\"}} 1"), PROJECT), Some("\"b\""));
            assert_eq!(label(&format!("runs{{name={name:?},result=\"a\"}} 1"), PROJECT), None);
        }
    }

    #[test]
    fn a_project_past_its_limit_takes_nothing_from_another() {
        let [a, b] = ["a", "b"].map(Project::from_stored);
        let mut series = Series::new("name", None, |labels| labels[0].key.to_string());
        let mut first_key =
            |project, number: usize| series.with(project, &number.to_string(), "", String::clone);
        assert!((0..MAX_PROJECT_SERIES).all(|number| first_key(&a, number) == "name"));
        assert_eq!(first_key(&a, MAX_PROJECT_SERIES), "otel.metric.overflow");
        assert_eq!([first_key(&a, 0), first_key(&b, MAX_PROJECT_SERIES)], ["name"; 2]);
    }
}
