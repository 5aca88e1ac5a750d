//! MR, SPARK and FLINK.

use super::{Body, Context, environment, script, words};
use crate::export::{Fields, Version};
use crate::template::Template;
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str = "programType mainJar mainClass mainArgs others appName yarnQueue queue";
pub(super) const SPARK_SETTINGS: &str = "rawScript deployMode master namespace sparkVersion sqlExecutionType \
    driverCores driverMemory numExecutors executorCores executorMemory";
pub(super) const FLINK_SETTINGS: &str = "rawScript initScript deployMode flinkVersion slot taskManager \
    jobManagerMemory taskManagerMemory parallelism";

/// One launch, which can be written as a typed task or as a command line.
#[derive(Default)]
struct Job {
    /// The task's type, and the launcher's command.
    engine: (&'static str, &'static str),
    settings: Vec<Setting>,
    app: Template,
    class: Template,
    sql: Template,
    /// These two are shell text.
    options: Template,
    args: Template,
}

struct Setting {
    /// A key of the task, or with a dot one of its `conf`.
    key: &'static str,
    /// What stands before the value on the command line.
    flag: &'static str,
    value: Template,
}

pub(super) fn body(context: &mut Context) -> Body {
    let settings = &context.task.settings;
    let program = settings.word("programType");
    let mut job = Job { options: context.setting("others"), ..Job::default() };
    if program == "SQL" {
        job.sql = sql(context)?;
    } else {
        let app = context.resource(settings.field("mainJar")).ok_or("it names no jar or file to run")?;
        (job.app, job.args) = (Template::text(&app), context.setting("mainArgs"));
        if program != "PYTHON" {
            job.class = context.setting("mainClass");
        }
    }
    match context.task.kind.as_str() {
        "SPARK" => job.spark(context)?,
        "FLINK" => job.flink(context),
        _ => job.map_reduce(context),
    }
    match (words::split(&job.options), words::split(&job.args)) {
        (Some(options), Some(args)) => {
            if [&job.options, &job.args].into_iter().any(words::has_output) {
                context.differs("an upstream output in a job's arguments stays one argument, even if it is empty or has spaces");
            }
            Ok(job.typed(context, &options, &args))
        }
        _ => {
            context.differs("the job's arguments need a shell, so it is a `shell` task, and a cancel does not reach the cluster");
            Ok(script::shell(context, &job.command_line()))
        }
    }
}

fn sql(context: &mut Context) -> Result<Template, String> {
    if context.task.settings.word("sqlExecutionType") == "FILE" {
        return Err("its SQL is in a resource, which the export does not hold".into());
    }
    let mut sql = context.setting("initScript");
    if !sql.is_empty() {
        sql.push_text(if context.task.settings.trimmed("initScript").ends_with(';') {
            "\n\n"
        } else {
            "\n;\n"
        });
    }
    sql.append(&context.setting("rawScript"));
    if sql.is_empty() { Err("it has no SQL".into()) } else { Ok(sql) }
}

impl Job {
    /// Leaves out what is empty or 0.
    fn set(&mut self, key: &'static str, flag: &'static str, value: Template) {
        if !matches!(value.constant(), Some("" | "0")) {
            self.settings.push(Setting { key, flag, value });
        }
    }

    /// A queue that `others` names wins.
    fn set_queue(&mut self, flag: &'static str, spellings: &[&str], context: &mut Context) {
        let settings = &context.task.settings;
        if !spellings.iter().any(|spelling| settings.text("others").contains(spelling)) {
            self.set("queue", flag, context.setting(settings.either(["yarnQueue", "queue"])));
        }
    }

    fn map_reduce(&mut self, context: &mut Context) {
        self.engine = ("mr", "hadoop jar");
        self.set("name", "-Dmapreduce.job.name=", context.setting("appName"));
        self.set_queue("-Dmapreduce.job.queuename=", &["mapreduce.job.queuename"], context);
    }

    fn spark(&mut self, context: &mut Context) -> Result<(), String> {
        let settings = &context.task.settings;
        self.engine = ("spark", if self.sql.is_empty() { "spark-submit" } else { "spark-sql" });
        let usual = if context.version() >= Version::V3_2 { "local" } else { "cluster" };
        let mode = Some(settings.trimmed("deployMode").to_lowercase())
            .filter(|it| !it.is_empty())
            .unwrap_or(usual.into());
        let mut master = context.setting("master");
        let namespace = serde_json::from_str(&settings.text("namespace"))
            .unwrap_or_else(|_| settings.field("namespace").clone());
        let namespace =
            if namespace.is_object() { namespace.text("name") } else { crate::export::text(&namespace) };
        if master.is_empty() && !namespace.is_empty() {
            return Err("it runs on a Kubernetes cluster whose address the export does not hold".into());
        } else if master.is_empty() {
            master = Template::text(if mode == "local" { "local" } else { "yarn" });
        }
        self.set("master", "--master ", master);
        if mode != "local" {
            self.set("deploy_mode", "--deploy-mode ", Template::text(&mode));
            self.set_queue("--queue ", &["--queue"], context);
        }
        for (key, flag, original) in [
            ("name", "--name ", "appName"),
            ("driver_cores", "--driver-cores ", "driverCores"),
            ("driver_memory", "--driver-memory ", "driverMemory"),
            ("num_executors", "--num-executors ", "numExecutors"),
            ("executor_cores", "--executor-cores ", "executorCores"),
            ("executor_memory", "--executor-memory ", "executorMemory"),
        ] {
            self.set(key, flag, context.setting(original));
        }
        self.set(
            "spark.kubernetes.namespace",
            "--conf spark.kubernetes.namespace=",
            Template::text(&namespace),
        );
        let version = settings.word("sparkVersion");
        if !version.is_empty() {
            let home = if version == "SPARK1" { "SPARK_HOME1" } else { "SPARK_HOME2" };
            context.differs(format!(
                "sparkVersion {version} chose the Spark in ${home}; here the job gets the Spark that its worker has"
            ));
        }
        Ok(())
    }

    fn flink(&mut self, context: &mut Context) {
        let settings = &context.task.settings;
        self.engine = ("flink", if self.sql.is_empty() { "flink run" } else { "sql-client.sh" });
        let target = match settings.word("deployMode").as_str() {
            "LOCAL" if !self.sql.is_empty() => "local",
            "LOCAL" | "STANDALONE" => "",
            "APPLICATION" if self.sql.is_empty() => "yarn-application",
            _ => "yarn-per-job",
        };
        self.set("deploy_mode", "-Dexecution.target=", Template::text(target));
        self.set("parallelism", "-Dparallelism.default=", context.setting("parallelism"));
        if target.starts_with("yarn") {
            context.differs(match target {
                "yarn-per-job" => {
                    "yarn-per-job needs Flink 1.11 to 1.20; with Flink 2, set `deploy_mode: yarn-application`"
                }
                _ => "yarn-application needs Flink 2 here, since the launcher is `flink run`",
            });
            self.set_queue("-Dyarn.application.queue=", &["-yqu", "yarn.application.queue"], context);
            for (key, flag, original) in [
                ("slots", "-Dtaskmanager.numberOfTaskSlots=", "slot"),
                ("jobmanager_memory", "-Djobmanager.memory.process.size=", "jobManagerMemory"),
                ("taskmanager_memory", "-Dtaskmanager.memory.process.size=", "taskManagerMemory"),
                ("yarn.application.name", "-Dyarn.application.name=", "appName"),
            ] {
                self.set(key, flag, context.setting(original));
            }
            if settings.number("taskManager") > 0
                && matches!(&*settings.trimmed("flinkVersion"), "" | "<1.10")
            {
                context
                    .differs("the number of task managers is left out, since Flink 1.10 and later choose it");
            }
        }
        let version = settings.trimmed("flinkVersion");
        if !version.is_empty() {
            context.differs(format!(
                "flinkVersion {version} is left out, and the job gets the Flink that its worker has"
            ));
        }
        if context.version() == Version::V1_2 {
            // There they follow the app's own arguments.
            self.args.push_text(" ");
            self.args.append(&std::mem::take(&mut self.options));
        }
    }

    fn typed(&self, context: &mut Context, options: &[Template], args: &[Template]) -> Map {
        let (mut job, mut conf) = (Map::default(), Map::default());
        job.put_any("app", self.app.data());
        job.put_any("class", self.class.data());
        job.put_any("args", Yaml::list(args.iter().map(Template::data)));
        for Setting { key, value, .. } in &self.settings {
            let value = value
                .constant()
                .and_then(|it| it.parse::<u32>().ok())
                .map_or_else(|| value.data().into(), Yaml::bare);
            if key.contains('.') { &mut conf } else { &mut job }.put(key, value);
        }
        job.put_any("conf", Yaml::Map(conf));
        job.put_any("options", Yaml::list(options.iter().map(Template::data)));
        if !self.sql.is_empty() {
            job.put("sql", Yaml::script(&self.sql.spliced()));
        }
        let mut keys = Map::default();
        keys.put_any("env", Yaml::Map(environment::variables(context)));
        keys.with(self.engine.0, Yaml::Map(job))
    }

    fn command_line(&self) -> Template {
        let word = |flag: &str, value: &Template| {
            let mut word = Template::text(flag);
            match value.constant() {
                Some("") => return Template::default(),
                Some(text) if text.contains(|c: char| !c.is_alphanumeric() && !"_.:/-".contains(c)) => {
                    word.push_text(&words::quote(text));
                }
                _ => word.append(value),
            }
            word
        };
        let mut parts =
            Vec::from_iter(self.settings.iter().map(|setting| word(setting.flag, &setting.value)));
        let is_python =
            self.engine.0 == "flink" && self.app.constant().is_some_and(|app| app.ends_with(".py"));
        let app = word(if is_python { "--python " } else { "" }, &self.app);
        match self.engine.0 {
            "mr" => _ = parts.splice(..0, [app, word("", &self.class)]),
            _ => parts.extend([word("--class ", &self.class), self.options.clone(), app]),
        }
        parts.extend([
            if self.engine.0 == "mr" { self.options.clone() } else { Template::default() },
            self.args.clone(),
        ]);
        let mut line = Template::default();
        if !self.sql.is_empty() {
            line.push_text("cat > job.sql <<'END_OF_SQL'\n");
            line.append(&self.sql);
            line.push_text("\nEND_OF_SQL\n");
            parts.insert(0, Template::text("-f job.sql"));
        }
        let home = match self.engine.0 {
            "spark" => "SPARK_HOME",
            "flink" => "FLINK_HOME",
            _ => "HADOOP_HOME",
        };
        line.push_text(&format!("${{{home}:+${home}/bin/}}{}", self.engine.1));
        for part in parts.iter().filter(|part| !part.is_empty()) {
            line.push_text(" \\\n  ");
            line.append(part);
        }
        line
    }
}
