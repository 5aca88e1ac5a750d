//! What the types that submit a job to a cluster share.

use porpoise_proto::{self as proto, Variable, assignment};
use serde::{Deserialize, Serialize};

use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Position, Scope};
use crate::name::quote;
use crate::workflow::checker::Checker;
use crate::workflow::process::{check_string, plain_lines};
use crate::workflow::syntax::{At, Pairs, Report, Text, as_part, keys};

/// A type that is a [`WorkType`] by way of a [`ClusterJob`]. Its keys are declared with `job_keys!`.
pub(super) trait ClusterType {
    type Keys: JobKeys;

    /// The launcher, and where a worker looks for it.
    const LAUNCHER: &str;

    fn variant(job: Box<proto::ClusterJob>) -> assignment::Body;
}

keys! {
    #[schemars(transform = as_part)]
    CommonKeys {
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
    }
}

pub(super) trait JobKeys {
    fn common(&self) -> &CommonKeys;

    /// Those that were written, each with its key.
    fn settings(&self) -> Vec<(&'static str, &At<Text>)>;
}

/// Declares the `Keys` of a cluster type: the common ones, and settings that each become one option.
macro_rules! job_keys {
    ($(#[$meta:meta])* { $($(#[doc = $doc:literal])* $setting:ident,)* }) => {
        use super::cluster_job::{CommonKeys, JobKeys};
        use crate::workflow::syntax::{At, Text, keys};

        keys! { $(#[$meta])* Keys { ..common: CommonKeys, $($(#[doc = $doc])* $setting: At<Text>,)* } }

        impl JobKeys for Keys {
            fn common(&self) -> &CommonKeys {
                &self.common
            }

            fn settings(&self) -> Vec<(&'static str, &At<Text>)> {
                [$(self.$setting.as_ref().map(|text| (stringify!($setting), text))),*].into_iter().flatten().collect()
            }
        }
    };
}
pub(super) use job_keys;

/// As it is stored its texts hold expressions, and as it is rendered they hold none. It has either an
/// `app` or `sql`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterJob {
    pub app: String,
    pub sql: String,
    pub class: String,
    pub args: Vec<String>,
    pub conf: Vec<(String, String)>,
    /// The other keys, such as `master` and `queue`. Once rendered, none is empty.
    pub settings: Vec<(String, String)>,
    pub options: Vec<String>,
}

impl<T: ClusterType> WorkType for T {
    type Keys = T::Keys;
    type Stored = ClusterJob;
    type Rendered = ClusterJob;

    const REQUIREMENT: Option<&str> = Some(T::LAUNCHER);
    const HAS_JSON_OUTPUTS: bool = false;
    const RUNS_USER_CODE: bool = true;
    const IS_CLUSTER_JOB: bool = true;

    fn check(keys: &At<Box<T::Keys>>, checker: &mut Checker, report: &mut Report) -> ClusterJob {
        let (CommonKeys { app, class, args, conf, options }, mut settings) = (keys.common(), keys.settings());
        let sql = settings.extract_if(.., |(key, _)| *key == "sql").map(|(_, text)| text).next();
        match (sql, app.iter().chain(class).chain(args.iter().flatten()).next()) {
            (Some(_), Some(other)) => {
                let help = "keep one kind";
                report.advise(other.place, "a job with `sql` has no `app`, `class` or `args`", help);
            }
            (Some(_), None) => {}
            (None, _) => _ = report.required(app.as_ref(), "app", keys.place),
        }
        for (_, text) in settings
            .iter()
            .filter(|(key, text)| *key == "reattach" && !["true", "false"].contains(&&*text.to_lowercase()))
        {
            report.add(text.place, "`reattach` is true or false", None);
        }
        let conf = checker.strings(conf.as_ref(), report);
        let mut string = |text: &At<Text>| checker.string(text, report);
        ClusterJob {
            app: app.as_ref().map(&mut string).unwrap_or_default(),
            sql: plain_lines(&sql.map(&mut string).unwrap_or_default()),
            class: class.as_ref().map(&mut string).unwrap_or_default(),
            args: args.iter().flatten().map(&mut string).collect(),
            options: options.iter().flatten().map(&mut string).collect(),
            settings: settings.into_iter().map(|(key, text)| (key.to_owned(), string(text))).collect(),
            conf,
        }
    }

    fn render(stored: &ClusterJob, evaluator: &mut Evaluator, scope: &Scope) -> Result<ClusterJob, Error> {
        let sql = evaluator.text(&stored.sql, Position::Sql, scope)?;
        let mut argument = |text: &String| {
            let value = evaluator.text(text, Position::Data, scope)?;
            check_string(0, &value).map_err(|why| Error(format!("{} {why}", quote(text))))?;
            Ok::<_, Error>(value)
        };
        let mut pairs = |pairs: &[(String, String)]| -> Result<Vec<_>, Error> {
            pairs.iter().map(|(key, value)| Ok((key.clone(), argument(value)?))).collect()
        };
        let (conf, mut settings) = (pairs(&stored.conf)?, pairs(&stored.settings)?);
        settings.retain(|(_, value)| !value.is_empty());
        let job = ClusterJob {
            app: argument(&stored.app)?,
            class: argument(&stored.class)?,
            args: stored.args.iter().map(&mut argument).collect::<Result<_, _>>()?,
            options: stored.options.iter().map(&mut argument).collect::<Result<_, _>>()?,
            sql,
            conf,
            settings,
        };
        if job.app.starts_with('-') || job.class.starts_with('-') {
            return Err(Error("`app` or `class` starts with `-`, so it would be taken for an option".into()));
        }
        if job.app.is_empty() && job.sql.is_empty() {
            return Err(Error("`app` or `sql` is empty".into()));
        }
        Ok(job)
    }

    fn message(job: ClusterJob, earlier_jobs: Vec<String>) -> assignment::Body {
        let ClusterJob { app, sql, class, args, conf, settings, options } = job;
        let (conf, settings) = (Variable::list(conf), Variable::list(settings));
        T::variant(Box::new(proto::ClusterJob {
            app,
            sql,
            class,
            args,
            conf,
            settings,
            options,
            earlier_jobs,
            resumable_job: String::new(),
        }))
    }
}
