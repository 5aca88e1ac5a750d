//! SQOOP, as a command for Sqoop's launcher. As in DolphinScheduler, a value of the form is shell text.

use serde_json::Value;

use super::{Body, Context, login, script};
use crate::export::{Fields, Version};
use crate::sources::Source;
use crate::template::Template;
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str = "jobType customShell jobName modelType concurrency splitBy sourceType targetType \
    sourceParams targetParams hadoopCustomParams sqoopAdvancedParams";
const DATABASES: [&str; 4] = ["mysql", "oracle", "sqlserver", "hana"];

/// Each line is an option, with DolphinScheduler's parameters still in it.
#[derive(Default)]
struct Options(Vec<String>);

pub(super) fn body(context: &mut Context) -> Body {
    let (task, is_recent) = (context.task, context.version() >= Version::V3_2);
    let settings = &task.settings;
    context.differs("a cancel ends Sqoop's launcher, and does not reach its job on the cluster");
    if settings.word("jobType") == "CUSTOM" {
        let script = context.setting("customShell");
        return Ok(script::shell(context, &script));
    }
    let [(source, from), (target, to)] = Source::of_sqoop(task);
    let mut options = Options::default();
    options.common(settings, is_recent);
    let database = match (&*source.kind, &*target.kind) {
        (kind, "hive" | "hdfs") if DATABASES.contains(&kind) => {
            options.read_database(&from, is_recent && kind == "mysql");
            if target.kind == "hive" {
                options.write_hive(&to)
            } else {
                options.write_files(&to)
            }
            source
        }
        ("hive" | "hdfs", kind) if DATABASES.contains(&kind) => {
            options.read_hadoop(&from);
            options.write_database(&to);
            target
        }
        (from, to) => {
            return Err(format!(
                "Sqoop copies between a database and Hadoop, and not from {from:?} to {to:?}"
            ));
        }
    };
    let variables = ["DATABASE_URL", "DATABASE_USER", "DATABASE_PASSWORD"]
        .into_iter()
        .zip(login::of(context, &database)?);
    let env = variables.fold(Map::default(), |env, (name, value)| env.with(name, value.data()));

    // On the command line, the password would show in the list of processes.
    let mut script = Template::text("(umask 077 && printf %s \"$DATABASE_PASSWORD\" > password)\n");
    script.push_text("${SQOOP_HOME:+$SQOOP_HOME/bin/}sqoop ");
    script.append(&context.scope.expand(&options.0.join(" \\\n  ")));
    script.push_text(" \\\n  --connect \"$DATABASE_URL\" --username \"$DATABASE_USER\" --password-file \"file://$PWD/password\"");
    let mut keys = Map::default().with("env", Yaml::Map(env));
    keys.append(script::shell(context, &script));
    Ok(keys)
}

fn pairs(holder: &impl Fields, key: &str, between: &str) -> Vec<String> {
    holder
        .list(key)
        .iter()
        .map(|pair| format!("{}{between}{}", pair.trimmed("prop"), pair.text("value")))
        .collect()
}

impl Options {
    /// Leaves out one without a value.
    fn put(&mut self, flag: &str, value: String) {
        self.0.extend((!value.is_empty()).then(|| format!("{flag} {value}")));
    }

    /// Both or neither.
    fn put_both(&mut self, holder: &Value, both: [(&str, &str); 2]) {
        if both.iter().all(|(_, key)| !holder.trimmed(key).is_empty()) {
            both.into_iter().for_each(|(flag, key)| self.put(flag, holder.trimmed(key)));
        }
    }

    fn switch(&mut self, flag: &str, holder: &Value, key: &str) {
        self.0.extend((holder.word(key) == "TRUE").then(|| flag.into()));
    }

    fn common(&mut self, settings: &impl Fields, is_recent: bool) {
        self.0.push(settings.trimmed("modelType"));
        self.0.extend(is_recent.then(|| "-D sqoop.export.records.per.statement=1".into()));
        self.0.push(format!("-D mapred.job.name={}", settings.trimmed("jobName")));
        pairs(settings, "hadoopCustomParams", "=").into_iter().for_each(|pair| self.put("-D", pair));
        self.0.extend(pairs(settings, "sqoopAdvancedParams", " "));
        let mappers = settings.number("concurrency");
        self.0.extend((mappers > 0).then(|| format!("-m {mappers}")));
        if mappers > 1 {
            self.put("--split-by", settings.trimmed("splitBy"));
        }
    }

    fn read_database(&mut self, from: &Value, heeds_column_type: bool) {
        if from.number("srcQueryType") == 0 {
            self.put("--table", from.trimmed("srcTable"));
            if !heeds_column_type || from.number("srcColumnType") == 1 {
                self.put("--columns", from.trimmed("srcColumns"));
            }
        } else {
            let query = from.trimmed("srcQuerySql");
            let joint = if query.to_lowercase().contains("where") { "AND" } else { "WHERE" };
            self.put("--query", format!("\"{query} {joint} \\$CONDITIONS\""));
        }
        self.put("--map-column-hive", pairs(from, "mapColumnHive", "=").join(","));
        self.put("--map-column-java", pairs(from, "mapColumnJava", "=").join(","));
    }

    fn read_hadoop(&mut self, from: &Value) {
        self.put("--export-dir", from.trimmed("exportDir"));
        self.put("--hcatalog-database", from.trimmed("hiveDatabase"));
        self.put("--hcatalog-table", from.trimmed("hiveTable"));
        self.put_both(
            from,
            [
                ("--hcatalog-partition-keys", "hivePartitionKey"),
                ("--hcatalog-partition-values", "hivePartitionValue"),
            ],
        );
    }

    fn separators(&mut self, to: &Value) {
        for (flag, key) in
            [("--fields-terminated-by", "fieldsTerminated"), ("--lines-terminated-by", "linesTerminated")]
        {
            let text = to.text(key);
            self.put(flag, if text.is_empty() || text.contains('\'') { text } else { format!("'{text}'") });
        }
    }

    fn write_database(&mut self, to: &Value) {
        self.put("--table", to.trimmed("targetTable"));
        self.put("--columns", to.trimmed("targetColumns"));
        self.separators(to);
        if to.word("isUpdate") == "TRUE" {
            self.put_both(to, [("--update-key", "targetUpdateKey"), ("--update-mode", "targetUpdateMode")]);
        }
    }

    fn write_files(&mut self, to: &Value) {
        self.put("--target-dir", to.trimmed("targetPath"));
        self.put("--compression-codec", to.trimmed("compressionCodec"));
        self.0.extend(Some(to.trimmed("fileType")).filter(|flag| !flag.is_empty()));
        self.switch("--delete-target-dir", to, "deleteTargetDir");
        self.separators(to);
        self.0.push("--null-non-string NULL --null-string NULL".into());
    }

    fn write_hive(&mut self, to: &Value) {
        self.0.push("--hive-import".into());
        self.put_both(to, [("--hive-database", "hiveDatabase"), ("--hive-table", "hiveTable")]);
        self.switch("--create-hive-table", to, "createHiveTable");
        self.switch("--hive-drop-import-delims", to, "dropDelimiter");
        self.switch("--hive-overwrite --delete-target-dir", to, "hiveOverWrite");
        self.put("--hive-delims-replacement", to.trimmed("replaceDelimiter"));
        self.put_both(
            to,
            [("--hive-partition-key", "hivePartitionKey"), ("--hive-partition-value", "hivePartitionValue")],
        );
        self.put("--target-dir", to.trimmed("hiveTargetDir"));
    }
}
