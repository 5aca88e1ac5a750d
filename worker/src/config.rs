use std::collections::{BTreeMap, BTreeSet};
use std::{path::PathBuf, time::Duration};

use porpoise_proto::{LEASES, MAX_GROUPS, MAX_LOG_BYTES, MAX_SLOTS};
use porpoise_schema::resources::{MAX_GPUS, Resources};

use crate::{containers::ContainerEngine, error::Error};

pub const DEFAULT_SLOTS: u32 = 16;
pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
pub const DEFAULT_RESERVE_MEMORY: u64 = 300_000_000;
pub const DEFAULT_LOG_LIMIT: u64 = 64 << 20;
pub const DEFAULT_KILL_GRACE: Duration = Duration::from_secs(5);
pub const DEFAULT_DRAIN_GRACE: Duration = Duration::from_secs(60);
pub const DEFAULT_WARM_FOR: Duration = Duration::from_secs(60);
pub const DEFAULT_WARM_MEMORY: u64 = 2 << 30;

const MAX_PROJECT_USERS: usize = 1000;
const MAX_GRACE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Everything that can be set on a worker. It holds the token, so it is not `Debug`.
#[derive(Clone)]
pub struct Config {
    /// Gateways, tried in turn.
    pub urls: Vec<String>,
    pub token: String,
    /// A PEM file of the authorities to trust instead of the system's.
    pub ca_cert: Option<PathBuf>,
    /// The host name by default.
    pub name: Option<String>,
    /// Every group served, `default` included if it is.
    pub groups: Vec<String>,
    /// Takes tasks whose program is missing too, and fails them. For a worker that has no peer to wait for.
    pub every_type: bool,
    /// How long it may be unfit, with nothing running, before it ends with the reason. For ever by default.
    pub unfit_timeout: Option<Duration>,
    pub slots: u32,
    pub lease: Duration,
    /// Twice the cores by default; infinity turns the check off.
    pub max_load: Option<f64>,
    /// Bytes that must be available for the worker to take a task; 0 turns the check off.
    pub reserve_memory: u64,
    /// The account that tasks run as, by name or number.
    pub task_user: Option<String>,
    /// By project, the account that its tasks run as instead.
    pub project_users: BTreeMap<String, String>,
    /// Names of the worker's variables that tasks get too.
    pub pass_env: Vec<String>,
    /// Where the worker makes its folder; the temporary folder by default.
    pub work_dir: Option<PathBuf>,
    /// Bytes of one attempt's output that are kept.
    pub log_limit: u64,
    /// From SIGTERM to SIGKILL.
    pub kill_grace: Duration,
    /// How long running tasks may go on once the worker is told to stop.
    pub drain_grace: Duration,
    /// How long a process that calls functions is kept without work.
    pub warm_for: Duration,
    /// The resident bytes of all such processes together, past which they are not kept.
    pub warm_memory: u64,
    /// What it has for tasks with `resources`. Each is by default the machine's, or its control group's if that is less.
    pub millicores: Option<u64>,
    pub memory: Option<u64>,
    /// As `CUDA_VISIBLE_DEVICES` names them.
    pub gpus: Option<Vec<String>>,
    /// Takes tasks that ask for so much even if it has less, and fails them. For a worker that has no peer to wait for.
    pub accepts: Resources,
    /// What runs tasks with an `image`. Without it, it takes none.
    pub containers: Option<ContainerEngine>,
}

impl Config {
    pub fn new(urls: Vec<String>, token: String) -> Self {
        Self {
            urls,
            token,
            ca_cert: None,
            name: None,
            groups: vec!["default".to_owned()],
            every_type: false,
            unfit_timeout: None,
            slots: DEFAULT_SLOTS,
            lease: DEFAULT_LEASE,
            max_load: None,
            reserve_memory: DEFAULT_RESERVE_MEMORY,
            task_user: None,
            project_users: BTreeMap::new(),
            pass_env: Vec::new(),
            work_dir: None,
            log_limit: DEFAULT_LOG_LIMIT,
            kill_grace: DEFAULT_KILL_GRACE,
            drain_grace: DEFAULT_DRAIN_GRACE,
            warm_for: DEFAULT_WARM_FOR,
            warm_memory: DEFAULT_WARM_MEMORY,
            millicores: None,
            memory: None,
            gpus: None,
            accepts: Resources::NONE,
            containers: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let require = |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| Error::Config(rule.into()));
        require(!self.urls.is_empty(), "a worker needs a gateway's --url")?;
        require(!self.token.is_empty(), "a worker needs a token: set PORPOISE_TOKEN")?;
        require(!self.groups.is_empty(), "an --exclusive worker needs at least one --group")?;
        require(self.groups.len() <= MAX_GROUPS, &format!("a worker serves at most {MAX_GROUPS} groups"))?;
        require((1..=MAX_SLOTS).contains(&self.slots), &format!("--slots must be from 1 to {MAX_SLOTS}"))?;
        require(LEASES.contains(&self.lease), "--lease must be from 1s to 24h")?;
        require(self.max_load.is_none_or(|load| load >= 0.0), "--max-load must be 0 or more, or inf")?;
        require(self.log_limit <= MAX_LOG_BYTES, "--log-limit must be at most 1GiB")?;
        require(self.kill_grace <= MAX_GRACE, "--kill-grace must be at most 30d")?;
        require(self.drain_grace <= MAX_GRACE, "--drain-grace must be at most 30d")?;
        require(
            self.project_users.len() <= MAX_PROJECT_USERS,
            &format!("--project-user takes at most {MAX_PROJECT_USERS} projects"),
        )?;
        let gpus = self.gpus.as_deref().unwrap_or_default();
        let is_name = |it: &String| {
            it.starts_with(char::is_alphanumeric)
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "-/:".contains(it))
        };
        require(
            gpus.iter().all(is_name)
                && BTreeSet::from_iter(gpus).len() == gpus.len()
                && gpus.len() as u64 <= MAX_GPUS,
            &format!("--gpus takes the numbers or UUIDs of at most {MAX_GPUS} different GPUs, as in 0,1"),
        )?;
        if let Some(engine) = self.containers {
            require(
                engine.find().is_some(),
                &format!("--containers {0} needs `{0}` on the PATH", engine.name()),
            )?;
        }
        self.pass_env.iter().try_for_each(|name| {
            require(
                !name.is_empty() && !name.contains(['=', '\0']),
                &format!("--pass-env takes the name of a variable, not {name:?}"),
            )?;
            require(
                !name.starts_with("PORPOISE_"),
                &format!("--pass-env cannot pass {name}: PORPOISE_ variables are the worker's own"),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(change: impl FnOnce(&mut Config)) -> Option<String> {
        let mut config = Config::new(vec!["http://127.0.0.1:1".into()], "token".into());
        change(&mut config);
        config.validate().err().map(|error| error.to_string())
    }

    #[test]
    fn settings_at_their_limits_are_accepted() {
        assert_eq!(refusal(|_| ()), None);
        assert_eq!(refusal(|c| (c.slots, c.lease) = (MAX_SLOTS, *LEASES.start())), None);
        assert_eq!(refusal(|c| (c.max_load, c.log_limit) = (Some(f64::INFINITY), MAX_LOG_BYTES)), None);
    }

    #[test]
    fn a_bad_setting_is_refused_by_its_flag() {
        for (refusal, flag) in [
            (refusal(|c| c.urls.clear()), "--url"),
            (refusal(|c| c.groups.clear()), "--group"),
            (refusal(|c| c.slots = 0), "--slots"),
            (refusal(|c| c.slots = MAX_SLOTS + 1), "--slots"),
            (refusal(|c| c.lease = Duration::from_millis(999)), "--lease"),
            (refusal(|c| c.max_load = Some(f64::NAN)), "--max-load"),
            (refusal(|c| c.log_limit = MAX_LOG_BYTES + 1), "--log-limit"),
            (refusal(|c| c.drain_grace = Duration::MAX), "--drain-grace"),
            (refusal(|c| c.gpus = Some(vec!["0".into(), "0".into()])), "--gpus"),
            (refusal(|c| c.gpus = Some(vec!["0\"".into()])), "--gpus"),
            (refusal(|c| c.pass_env = vec!["A=b".into()]), "--pass-env"),
            (refusal(|c| c.pass_env = vec!["PORPOISE_TOKEN".into()]), "--pass-env"),
        ] {
            assert!(refusal.as_ref().is_some_and(|text| text.contains(flag)), "{flag}: {refusal:?}");
        }
    }
}
