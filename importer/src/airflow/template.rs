//! Airflow's templates as Porpoise's expressions. `None` stands for one that could not be given exactly its meaning.

use serde_json::Value;

use super::described::{Field, Node, Task};
use super::params;
use super::scope::{Scope, member};
use crate::report::Notes;
use crate::yaml::{Map, Yaml, literal};

/// The names of the context that are a format of the logical date, which are filters too.
const FORMATS: [(&str, &str); 4] = [
    ("ds", "%Y-%m-%d"),
    ("ds_nodash", "%Y%m%d"),
    ("ts", "%Y-%m-%dT%H:%M:%S%:z"),
    ("ts_nodash", "%Y%m%dT%H%M%S"),
];
/// The codes that mean the same to Python's `strftime` and to the filter `date`.
const CODES: &str = "YymdHMSjAaBb%";

pub(super) struct Templates<'a> {
    pub scope: &'a Scope<'a>,
    pub at: usize,
    pub notes: &'a mut Notes,
}

impl Templates<'_> {
    fn task(&self) -> &Task {
        &self.scope.dag.tasks[self.at]
    }

    /// With `is_raw`, values go into it as they are, as they do in Airflow.
    pub fn text(&mut self, field: &Field, is_raw: bool) -> Option<String> {
        let nodes = match field {
            Field::Value(Value::String(text)) => return Some(literal(text)),
            Field::Value(Value::Number(number)) => return Some(number.to_string()),
            Field::Template(nodes) => nodes,
            _ => return None,
        };
        let (mut out, mut text) = (String::new(), String::new());
        for node in nodes {
            match self.constant(node) {
                Some(constant) => text.push_str(&constant),
                None if self.scope.dag.renders_objects => return None,
                None => {
                    let raw = if is_raw { " | raw" } else { "" };
                    out.extend([
                        &*literal(&std::mem::take(&mut text)),
                        "${{ ",
                        &self.expression(node)?,
                        raw,
                        " }}",
                    ]);
                }
            }
        }
        Some(out + &*literal(&text))
    }

    /// Lists and mappings keep their shape, and other values their type.
    pub fn data(&mut self, field: &Field) -> Option<Yaml> {
        Some(match field {
            Field::Value(value) => Yaml::json(value),
            Field::List(items) => Yaml::List(items.iter().map(|it| self.data(it)).collect::<Option<_>>()?),
            Field::Map(fields) => Yaml::Map(
                fields
                    .iter()
                    .try_fold(Map::default(), |map, (key, it)| Some(map.with(key, self.data(it)?)))?,
            ),
            _ => self.text(field, false)?.into(),
        })
    }

    fn constant(&self, node: &Node) -> Option<String> {
        match (node, &*self.path(node).unwrap_or_default()) {
            (Node::Text(text) | Node::Constant(Value::String(text)), _) => Some(text.clone()),
            (_, ["dag" | "task" | "ti" | "task_instance", "dag_id"]) => Some(self.scope.dag.id.clone()),
            (_, ["task" | "ti" | "task_instance", "task_id"]) => Some(self.task().id.clone()),
            // A task's own param replaces the DAG's.
            (_, ["params", name]) if !self.scope.dag.params.contains_key(*name) => {
                self.task().params.get(*name)?.as_str().map(Into::into)
            }
            _ => None,
        }
    }

    /// The names of `a.b.c`, unless the DAG gives the first a meaning of its own.
    fn path<'n>(&self, node: &'n Node) -> Option<Vec<&'n str>> {
        match node {
            Node::Name(name) if !self.scope.dag.macros.contains(name) => Some(vec![name]),
            Node::Field(of, name) => Some([self.path(of)?, vec![name]].concat()),
            _ => None,
        }
    }

    /// One that gives the text which Jinja would.
    fn expression(&mut self, node: &Node) -> Option<String> {
        let format_of = |name: &str| FORMATS.iter().find(|it| it.0 == name).map(|it| it.1);
        match (node, &*self.path(node).unwrap_or_default()) {
            (_, [name]) if let Some(format) = format_of(name) => self.date("logical_date", format),
            (_, ["task_instance_key_str"]) => {
                let start = Value::from(format!("{}__{}__", self.scope.dag.id, self.task().id));
                Some(format!("({start} ~ ({}))", self.date("logical_date", "%Y%m%d")?))
            }
            (_, ["params", name]) => {
                let (at, _, param) = self.scope.dag.params.get_full(*name)?;
                let is_the_dags =
                    self.task().params.get(*name).is_none_or(|own| param.default.first() == Some(own));
                let is_spelt_alike = matches!(params::type_of(param), Some("string" | "integer"));
                (is_the_dags && is_spelt_alike)
                    .then(|| format!("{} | string", member("params", &self.scope.params[at])))
            }
            (_, ["var", "value", name]) => Some(self.scope.catalog.variable(name, self.notes)),
            (Node::Filter(of, name), _) if !self.scope.dag.macros.contains(name) => {
                self.formatted(of, format_of(name)?)
            }
            (Node::Call(function, args, named), _) => {
                match (&**function, &*self.path(function).unwrap_or_default(), &args[..]) {
                    (Node::Field(of, method), _, [Node::Constant(Value::String(format))])
                        if method == "strftime" =>
                    {
                        let is_known = format
                            .split('%')
                            .skip(1)
                            .all(|rest| rest.starts_with(|code| CODES.contains(code)));
                        self.formatted(of, format).filter(|_| is_known)
                    }
                    (_, ["macros", "ds_add"], [day, Node::Constant(Value::Number(days))])
                        if days.is_i64() =>
                    {
                        Some(format!("{} | shift(days={days}) | date", self.expression(day)?))
                    }
                    (_, ["ti" | "task_instance", "xcom_pull"], [] | [_]) => {
                        let constant = |node: &Node| {
                            if let Node::Constant(Value::String(text)) = node {
                                Some(text.clone())
                            } else {
                                None
                            }
                        };
                        let is_plain = named.iter().all(|(name, it)| match (&**name, constant(it)) {
                            ("key", Some(key)) => key == "return_value",
                            ("dag_id", Some(dag)) => dag == self.scope.dag.id,
                            (name, _) => name == "task_ids",
                        });
                        self.last_line(&constant(args.first().or(named.get("task_ids"))?)?)
                            .filter(|_| is_plain)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// What a script before it has returned. No other value is sure to be a text.
    fn last_line(&self, id: &str) -> Option<String> {
        let at = self.scope.find(id).filter(|&at| self.scope.ancestors(self.at).any(|it| it == at))?;
        let source = &self.scope.dag.tasks[at];
        let is_script =
            source.classes[0] == "BashOperator" && source.fields.get("output_processor")?.is_unset();
        (is_script && source.pushes)
            .then(|| format!("{}.outputs.result | default(\"None\")", self.scope.task(at)))
    }

    fn formatted(&mut self, moment: &Node, format: &str) -> Option<String> {
        match *self.path(moment)? {
            [name] | ["dag_run", name] => self.date(name, format),
            _ => None,
        }
    }

    /// Airflow's dates are in UTC, whatever the DAG's zone is.
    fn date(&mut self, name: &str, format: &str) -> Option<String> {
        let schedule = &self.scope.dag.schedule;
        let earlier = || {
            Some(format!(
                "run.time | shift({})",
                schedule.step().filter(|_| schedule.has_data_intervals())?.back()
            ))
        };
        let moment = match name {
            "execution_date" if !self.scope.catalog.described.version.starts_with("2.") => return None,
            "logical_date" | "execution_date" | "data_interval_start" | "data_interval_end"
                if schedule.is_momentary() =>
            {
                "run.time".into()
            }
            // A run that is started by hand has the logical date that it is given.
            "logical_date" | "execution_date" => {
                format!(r#"({} if run.trigger in ["schedule", "backfill"] else run.time)"#, earlier()?)
            }
            "data_interval_start" => earlier()?,
            "data_interval_end" => earlier().map(|_| "run.time".into())?,
            _ => return None,
        };
        if name.starts_with("data_interval") && schedule.has_data_intervals() && schedule.cron.is_some() {
            self.notes.differs("in a run that is started by hand, its data interval ends at the run's time, and not at the last instant of the schedule");
        }
        let zone = if schedule.zone() == "UTC" { "" } else { r#", "UTC""# };
        Some(format!("{moment} | date({}{zone})", Value::from(format)))
    }
}
