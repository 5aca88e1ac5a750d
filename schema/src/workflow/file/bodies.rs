//! The keys beneath each task type.

use schemars::JsonSchema;

use crate::workflow::diagnostic::Report;
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Pairs, Read, Several, Text, entries, unknown_key};

keys! {
    /// One HTTP request. Its outputs are `status`, `headers`, `body` and `json`.
    #[schemars(rename = "Http", extend("required" = ["url"]))]
    HttpKeys {
        /// The default is GET, or POST if there is a body.
        method: At<Text>,
        /// A value in it is percent-encoded. It may start with a secret or a `| raw` value.
        url: At<Text>,
        /// Added to the URL. A list repeats its name.
        query: Pairs<Node>,
        headers: Pairs<At<Text>>,
        /// A body that is sent as JSON.
        json: Node,
        /// A body that is sent as a URL-encoded form. A list repeats its name.
        form: Pairs<Node>,
        /// A body that is sent as it is.
        body: At<Text>,
        /// The statuses that count as success, or the full rule. The default is 2xx.
        expect: ExpectForm,
        /// A file in the task's folder that takes the answer's body in place of the outputs.
        into: At<Text>,
    }
}

keys! {
    #[schemars(rename = "Expect")]
    ExpectKeys {
        /// Such as 200, 4xx or any. The default is 2xx.
        status: Several<At<Text>>,
        /// Text that the answer's body must hold.
        contains: At<Text>,
        /// Text that the answer's body must not hold.
        lacks: At<Text>,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(in crate::workflow) enum ExpectForm {
    Full(ExpectKeys),
    Status(Several<At<Text>>),
}

impl Read for ExpectForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => ExpectKeys::read(node, report).map(Self::Full),
            _ => Several::read(node, report).map(Self::Status),
        }
    }
}

keys! {
    /// SQL for PostgreSQL, MySQL, MariaDB or SQLite. Its outputs are `rows`, `row` and `count`.
    #[schemars(rename = "Sql", extend("required" = ["connection", "query"]))]
    SqlKeys {
        /// The name of a secret that holds the database's URL.
        connection: At<Text>,
        /// A statement, a script of several, or a list of either.
        query: At<Several<At<Text>>>,
        /// If false, each statement commits by itself. The default is one transaction for all.
        transaction: bool,
        /// The one statement, counted from 1, that gives the outputs.
        result: At<u32>,
        /// The value of each `:name` in the query.
        bind: Pairs<Node>,
        /// More rows than this fail the task. The default is 10000, or no limit with `into`.
        max_rows: u32,
        /// A .csv or .jsonl file in the task's folder that takes the rows in place of the outputs.
        into: At<Text>,
    }
}

keys! {
    /// A stored procedure of PostgreSQL, MySQL or MariaDB. Its outputs are its OUT values.
    #[schemars(rename = "Procedure", extend("required" = ["connection", "call"]))]
    ProcedureKeys {
        /// The name of a secret that holds the database's URL.
        connection: At<Text>,
        /// Such as `close_day(:day, :total)`.
        call: At<Text>,
        /// The value of each `:name` in the call. One that has none is for an OUT parameter.
        bind: Pairs<Node>,
        /// Names for the OUT and INOUT values, in order, in place of the procedure's own.
        outputs: Vec<At<Text>>,
    }
}

/// Declares the keys of a cluster job: those of every engine, and settings that each become one option.
macro_rules! job_keys {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $setting:ident,)* }) => {
        keys! {
            $(#[$meta])*
            $name {
                /// The jar or Python file, as the launcher takes it.
                app: At<Text>,
                /// The main class.
                class: At<Text>,
                /// The arguments of the app.
                args: Vec<At<Text>>,
                /// The engine's own configuration.
                conf: Pairs<At<Text>>,
                /// Further arguments for the launcher.
                options: Vec<At<Text>>,
                $($(#[$doc])* $setting: At<Text>,)*
            }
        }

        impl $name {
            pub fn common(&self) -> JobKeys<'_> {
                let settings = [$((stringify!($setting), &self.$setting)),*];
                JobKeys {
                    app: self.app.as_ref(),
                    class: self.class.as_ref(),
                    args: self.args.as_deref().unwrap_or_default(),
                    conf: self.conf.as_ref(),
                    options: self.options.as_deref().unwrap_or_default(),
                    settings: settings.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?))).collect(),
                }
            }
        }
    };
}

pub(in crate::workflow) struct JobKeys<'a> {
    pub app: Option<&'a At<Text>>,
    pub class: Option<&'a At<Text>>,
    pub args: &'a [At<Text>],
    pub conf: Option<&'a Pairs<At<Text>>>,
    pub options: &'a [At<Text>],
    pub settings: Vec<(&'static str, &'a At<Text>)>,
}

job_keys! {
    /// A job for `spark-submit`, or with `sql` for `spark-sql`. Its output is `job_id`.
    #[schemars(rename = "Spark")]
    SparkKeys {
        /// Statements to run in place of an app.
        sql,
        /// Such as yarn, `local[2]` or spark://HOST:PORT.
        master,
        /// client or cluster.
        deploy_mode,
        name,
        queue,
        driver_cores,
        driver_memory,
        num_executors,
        executor_cores,
        executor_memory,
        /// Separated by commas, as are `py_files`, `files` and `packages`.
        jars,
        py_files,
        files,
        packages,
    }
}

job_keys! {
    /// A job for `flink`, or with `sql` for `sql-client.sh`. Its output is `job_id`.
    #[schemars(rename = "Flink")]
    FlinkKeys {
        /// Statements to run in place of an app.
        sql,
        /// Flink's `execution.target`, such as remote, local or yarn-application.
        deploy_mode,
        /// The HOST:PORT of a session cluster's REST endpoint.
        master,
        name,
        queue,
        parallelism,
        /// The slots of each task manager.
        slots,
        jobmanager_memory,
        taskmanager_memory,
    }
}

job_keys! {
    /// A MapReduce job for `hadoop jar`. Its output is `job_id`.
    #[schemars(rename = "MapReduce", extend("required" = ["app"]))]
    MrKeys {
        name,
        queue,
        /// Separated by commas, as are `libjars` and `archives`.
        files,
        libjars,
        archives,
    }
}

keys! {
    /// A run of another workflow. Its output is `run_id`.
    #[schemars(rename = "ChildRun", extend("required" = ["name"]))]
    ChildKeys {
        /// The workflow, whose latest version is run.
        name: At<Text>,
        params: Pairs<Node>,
    }
}

keys! {
    /// Waits for `porpoise approve` or `porpoise reject`. Its outputs are `by` and `comment`.
    #[schemars(rename = "Approval")]
    ApprovalKeys {
        /// What the person is asked.
        message: At<Text>,
    }
}
