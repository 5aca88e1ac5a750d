//! The operators that become tasks of Porpoise's own. `None` stands for arguments that such a task could not honour.

use serde_json::Value;

use super::described::{Field, Task};
use super::schedule::{DAY, HOUR};
use super::scope::member;
use super::{params, template::Templates};
use crate::passwords;
use crate::report::Kind;
use crate::yaml::{Map, Yaml};

/// It gives a script's last line as its result.
pub(super) const BASH_WRAPPER: &str = "porpoise_airflow/bash.sh";

/// The keys that give a task its type.
pub(super) fn convert(task: &Task, templates: &mut Templates) -> Option<Map> {
    if task.is_empty() {
        return Some(Map::default().with("noop", Yaml::Map(Map::default())));
    }
    // Its timeout would have to skip it.
    if task.fields.is_empty() || task.has_hooks || task.sensor.as_ref().is_some_and(|it| it.skips) {
        return None;
    }
    let mut operator = Operator { task, templates, read: Vec::new() };
    let keys = match &*task.classes[0] {
        "BashOperator" => operator.bash(),
        "BashSensor" => operator.script(&["bash"]),
        "FileSensor" => operator.file_sensor(),
        "SqlSensor" => operator.sql(true),
        "HttpOperator" | "SimpleHttpOperator" => operator.http("data"),
        "HttpSensor" => operator.http("request_params"),
        "EmailOperator" => operator.email(),
        "SparkSubmitOperator" => operator.spark(),
        "TriggerDagRunOperator" => operator.child(),
        "ExternalTaskSensor" => operator.dependent(),
        _ => operator.sql(false),
    }?;
    task.fields
        .iter()
        .all(|(name, field)| field.is_unset() || operator.read.contains(&name.as_str()))
        .then_some(keys)
}

/// An argument that is set, and that nothing has read, would be lost.
struct Operator<'a, 'b> {
    task: &'a Task,
    templates: &'a mut Templates<'b>,
    read: Vec<&'static str>,
}

impl<'a> Operator<'a, '_> {
    fn field(&mut self, name: &'static str) -> &'a Field {
        self.read.push(name);
        self.task.fields.get(name).unwrap_or(&Field::Other)
    }

    /// Empty if it is not set.
    fn text(&mut self, name: &'static str, is_raw: bool) -> Option<String> {
        let field = self.field(name);
        if field.is_unset() { Some(String::new()) } else { self.templates.text(field, is_raw) }
    }

    fn texts(&mut self, name: &'static str, is_raw: bool) -> Option<Vec<String>> {
        self.field(name).items().iter().map(|it| self.templates.text(it, is_raw)).collect()
    }

    fn pairs(&mut self, name: &'static str) -> Option<Yaml> {
        match self.field(name) {
            Field::Map(fields) => fields.iter().try_fold(Map::default(), |map, (key, it)| {
                Some(map.with(key, self.templates.text(it, false)?))
            }),
            other => other.is_unset().then(Map::default),
        }
        .map(Yaml::Map)
    }

    fn secret(&mut self, name: &'static str, holds: &str) -> Option<String> {
        let connection = self.field(name).constant()?;
        Some(self.templates.scope.catalog.secret(connection, holds, self.templates.notes))
    }

    fn script(&mut self, interpreter: &[&str]) -> Option<Map> {
        // Only Airflow's own code sets its variables.
        let script = self.text("bash_command", true).filter(|it| !it.contains("AIRFLOW_CTX_"))?;
        if passwords::in_text(&script).is_some() {
            self.templates.notes.password("the script");
        }
        let mut keys = Map::default()
            .with("shell", Yaml::script(&script))
            .with("interpreter", Yaml::list(interpreter.iter().copied()));
        keys.put_any("env", self.pairs("env")?);
        Some(keys)
    }

    fn bash(&mut self) -> Option<Map> {
        let wrapped = format!(r#"exec bash "$PORPOISE_FILES/{BASH_WRAPPER}" "$0""#);
        let mut keys =
            if self.task.pushes { self.script(&["bash", "-c", &wrapped]) } else { self.script(&["bash"]) }?;
        if self.field("append_env").is_unset() && !self.field("env").is_unset() {
            self.templates
                .notes
                .differs("its `env` is added to a task's usual variables, as under `append_env`");
        }
        keys.put_any("workdir", self.text("cwd", false)?);
        match self.field("skip_on_exit_code").items() {
            [] => {}
            [Field::Value(Value::Number(code))] => keys.put("skip_code", Yaml::bare(code)),
            _ => return None,
        }
        Some(keys)
    }

    /// A relative path would be beneath that of a connection.
    fn file_sensor(&mut self) -> Option<Map> {
        let path = self.text("filepath", false).filter(|it| it.starts_with('/'))?;
        let script = "IFS=\nfor path in $PATTERN; do [ -z \"$(find -L \"$path\" -type f -print -quit 2> /dev/null)\" ] || exit 0; done\nexit 1";
        let env = Yaml::Map(Map::default().with("PATTERN", path));
        Some(
            Map::default()
                .with("shell", Yaml::script(script))
                .with("interpreter", Yaml::list(["bash"]))
                .with("env", env),
        )
    }

    fn sql(&mut self, is_sensor: bool) -> Option<Map> {
        let (connection, queries) = (self.secret("conn_id", "the database's URL")?, self.texts("sql", true)?);
        let query = if let [one] = &queries[..] {
            Yaml::script(one)
        } else {
            Yaml::list(queries.iter().map(|it| Yaml::script(it)))
        };
        let mut keys = Map::default().with("connection", connection).with("query", query);
        if is_sensor {
            keys.put("assert", r#"count > 0 and (row | items | first | last) not in [none, false, 0, ""]"#);
        } else if !self.field("autocommit").is_unset() {
            keys.put("transaction", Yaml::bare(false));
        }
        if !is_sensor && self.task.pushes {
            self.templates.notes.differs("its XCom is the rows of its last query, as lists in which dates and decimals are texts. More than 10,000 rows fail it");
        }
        Some(Map::default().with("sql", Yaml::Map(keys)))
    }

    fn http(&mut self, data: &'static str) -> Option<Map> {
        let secret = self.secret(
            "http_conn_id",
            "the start of the URL, with any user and password and no slash at its end",
        )?;
        let (endpoint, method) =
            (self.text("endpoint", true)?, self.field("method").constant()?.to_uppercase());
        let url = format!("${{{{ {} }}}}/{}", member("secrets", &secret), endpoint.trim_start_matches('/'));
        let mut keys = Map::default().with("url", url).with("method", &method);
        keys.put_any("headers", self.pairs("headers")?);
        match (self.field(data), &*method) {
            (_, "GET") => keys.put_any("query", self.pairs(data)?),
            (Field::Map(_), _) => keys.put_any("form", self.pairs(data)?),
            _ => keys.put_any("body", self.text(data, false)?),
        }
        if self.task.sensor.is_some() {
            self.templates
                .notes
                .differs("its XCom is the body of the answer, where Airflow's sensor has none");
        }
        self.templates
            .notes
            .differs("the headers in its connection's `extra` are not sent: add them to its `headers`");
        Some(Map::default().with("http", Yaml::Map(keys)))
    }

    fn email(&mut self) -> Option<Map> {
        let secret = match self.field("conn_id").is_unset() {
            true => self.templates.scope.catalog.secret(
                "smtp_default",
                "the mail server's URL",
                self.templates.notes,
            ),
            false => self.secret("conn_id", "the mail server's URL")?,
        };
        let mut keys = Map::default().with("connection", secret);
        for key in ["to", "cc", "bcc"] {
            let addresses = self.texts(key, false)?;
            let each = addresses.iter().flat_map(|it| it.split(|c| !it.contains("${{") && ",;".contains(c)));
            keys.put_any(key, Yaml::list(each.map(str::trim).filter(|it| !it.is_empty())));
        }
        keys.put_any("from", self.text("from_email", false)?);
        let keys =
            keys.with("subject", self.text("subject", false)?).with("html", self.text("html_content", true)?);
        Some(Map::default().with("email", Yaml::Map(keys)))
    }

    fn spark(&mut self) -> Option<Map> {
        let master = format!("{}-master", self.field("conn_id").constant()?);
        let advice = "set it to the master of Airflow's connection, such as yarn, and give the task any `queue` and `deploy_mode` of its `extra`";
        self.templates.notes.supply(Kind::Var, &master, advice);
        let mut keys = Map::default().with("app", self.text("application", false)?);
        keys.put("master", format!("${{{{ {} }}}}", member("vars", &master)));
        keys.put_any("class", self.text("java_class", false)?);
        keys.put_any("queue", self.text("yarn_queue", false)?);
        for key in "name deploy_mode files py_files jars packages executor_cores executor_memory driver_memory num_executors".split(' ') {
            keys.put_any(key, self.text(key, false)?);
        }
        keys.put_any("args", Yaml::list(self.texts("application_args", false)?));
        keys.put_any("conf", self.pairs("conf")?);
        Some(Map::default().with("spark", Yaml::Map(keys)))
    }

    /// The name of the workflow for a DAG.
    fn workflow(&mut self, dag: &str) -> String {
        let catalog = self.templates.scope.catalog;
        if !catalog.dags.contains_key(dag) {
            self.templates.notes.supply(Kind::Workflow, dag, "it is not among these DAGs: import it too");
        }
        catalog.workflow_name(dag)
    }

    fn child(&mut self) -> Option<Map> {
        let id = self.field("trigger_dag_id").constant()?;
        let (child, mut given) = (self.templates.scope.catalog.dags.get(id), Map::default());
        let conf = self.field("conf");
        if let (Field::Map(fields), Some(child)) = (conf, child) {
            for (original, name) in child.params.keys().zip(params::names_of(child)) {
                if let Some(value) = fields.get(original) {
                    given.put(&name, self.templates.data(value)?);
                }
            }
        }
        if !conf.is_unset() {
            given.put(params::CONF, self.templates.data(conf).filter(|_| matches!(conf, Field::Map(_)))?);
        }
        let goes_on = self.field("wait_for_completion").is_unset();
        self.templates.notes.differs(match goes_on {
            true => "it waits for the run that it starts and fails with it, where Airflow went on at once. That run has this one's logical time",
            false => "it succeeds only if the run that it starts does. That run has this one's logical time",
        });
        let mut keys = Map::default().with("name", self.workflow(id));
        keys.put_any("params", Yaml::Map(given));
        Some(Map::default().with("workflow", Yaml::Map(keys)))
    }

    /// Airflow looks for the run of one logical date, and a dependent for those in one period of `run.time`.
    fn dependent(&mut self) -> Option<Map> {
        let (id, scope) = (self.field("external_dag_id").constant()?, self.templates.scope);
        let upstream = scope.catalog.dags.get(id).copied().unwrap_or(scope.dag);
        let lag = |it: &super::described::Schedule| {
            if it.has_data_intervals() { it.step()?.seconds() } else { Some(0) }
        };
        let delta = match self.field("execution_delta") {
            Field::Value(value) => value.as_f64().unwrap_or(0.0) as i64,
            _ => return None,
        };
        let is_alike = upstream.schedule.cron == scope.dag.schedule.cron
            && upstream.schedule.timetable == scope.dag.schedule.timetable;
        let offset = if is_alike && upstream.schedule.delta == scope.dag.schedule.delta {
            0
        } else {
            lag(&upstream.schedule)? - lag(&scope.dag.schedule)?
        } - delta;
        let is_daily = offset % DAY == 0
            && upstream.schedule.step().is_some_and(|it| it.seconds().is_none_or(|it| it >= DAY));
        let (each, length) = if is_daily { ("day", DAY) } else { ("hour", HOUR) };
        let only_success =
            matches!(self.field("allowed_states").items(), [state] if state.constant() == Some("success"));
        (offset % length == 0 && only_success).then_some(())?;

        let mut tasks = self.texts("external_task_ids", false)?;
        if let Some(group) = self.field("external_task_group_id").constant() {
            let within =
                scope.catalog.dags.get(id)?.tasks.iter().filter(|it| it.id.starts_with(&format!("{group}.")));
            tasks = Some(Vec::from_iter(within.map(|it| it.id.clone()))).filter(|it| !it.is_empty())?;
        }
        let mut one = Map::default().with("workflow", self.workflow(id));
        one.put(
            "window",
            Yaml::Map(Map::default().with("each", each).with("from", Yaml::bare(offset / length))),
        );
        if !self.field("failed_states").is_unset() {
            one.put("if_failed", "fail");
        }
        self.templates
            .notes
            .differs(format!("any success in the {each} counts, and not only that of one logical date"));
        let all = Yaml::list(tasks.iter().map(|task| Yaml::Map(one.clone().with("task", task))));
        Some(Map::default().with(
            "dependent",
            Yaml::Map(if tasks.is_empty() { one } else { Map::default().with("all", all) }),
        ))
    }
}
