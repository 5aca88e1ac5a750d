//! The body of a `spark`, `flink` or `mr` task.

use serde::{Deserialize, Serialize};

use super::script::check_string;
use crate::expr::{Error, Evaluator, Position, Scope};
use crate::name::quote;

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

impl ClusterJob {
    pub(super) fn render(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<Self, Error> {
        let sql = evaluator.text(&self.sql, Position::Sql, scope)?;
        let mut argument = |text: &String| {
            let value = evaluator.text(text, Position::Data, scope)?;
            check_string(0, &value).map_err(|fault| Error(format!("{} {fault}", quote(text))))?;
            Ok::<_, Error>(value)
        };
        let mut pairs = |pairs: &[(String, String)]| -> Result<Vec<_>, Error> {
            pairs.iter().map(|(key, value)| Ok((key.clone(), argument(value)?))).collect()
        };
        let (conf, mut settings) = (pairs(&self.conf)?, pairs(&self.settings)?);
        settings.retain(|(_, value)| !value.is_empty());
        let job = Self {
            app: argument(&self.app)?,
            class: argument(&self.class)?,
            args: self.args.iter().map(&mut argument).collect::<Result<_, _>>()?,
            options: self.options.iter().map(&mut argument).collect::<Result<_, _>>()?,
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
}
