//! One installation: its folder, its store, and the processes started on it.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use porpoise_testbed::{Cluster, Collector};
use tempfile::TempDir;

use super::{Api, Outcome, Process, wait_for};

/// Declare it before its processes, so that they are gone before its folder is.
pub struct Site {
    /// `None` for the embedded store. The server starts when it is first needed.
    cluster: Option<OnceLock<Mutex<Cluster>>>,
    root: TempDir,
    /// The admin token of the gateways that [`Self::gateway`] and [`Self::server`] start.
    pub token: String,
    /// Their token for workers of any group.
    pub worker_token: String,
    /// For its gateways on FoundationDB, which have no folder to keep one in.
    secret_key: String,
}

/// A `gateway` or `server` that is listening.
pub struct Gateway {
    process: Process,
    /// What starts it again, on the same port.
    command: Command,
    pub url: String,
    pub token: String,
}

/// The tests share the machine, so its load must not decide whether their tasks start.
const NO_LOAD_GATE: [(&str, &str); 2] = [("PORPOISE_MAX_LOAD", "inf"), ("PORPOISE_RESERVE_MEMORY", "0MB")];

impl Site {
    /// On FoundationDB if the tests can run there, and otherwise on the embedded store.
    #[expect(clippy::new_without_default, reason = "it makes folders on disk")]
    pub fn new() -> Self {
        static CAN_RUN: LazyLock<bool> =
            LazyLock::new(|| porpoise_testbed::can_run("the end-to-end tests", cfg!(feature = "fdb")));
        Self { cluster: CAN_RUN.then(OnceLock::new), ..Self::embedded() }
    }

    /// `None`, after saying so, if `test` cannot run on FoundationDB.
    pub fn on_cluster(test: &str) -> Option<Self> {
        porpoise_testbed::can_run(test, cfg!(feature = "fdb")).then(Self::new)
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        let start = || Mutex::new(Cluster::start_in(&self.path("fdb")).unwrap());
        self.cluster.as_ref().unwrap().get_or_init(start).lock().unwrap()
    }

    pub fn embedded() -> Self {
        let root = tempfile::Builder::new().prefix("porpoise-test-").tempdir().unwrap();
        for folder in ["home", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self {
            cluster: None,
            root,
            token: porpoise_gateway::new_secret(),
            worker_token: porpoise_gateway::new_secret(),
            secret_key: porpoise_gateway::Keyring::generate(),
        }
    }

    fn store_flags(&self) -> [String; 2] {
        match self.cluster {
            None => ["--data".into(), self.path("data").display().to_string()],
            Some(_) => ["--fdb".into(), self.cluster().file().display().to_string()],
        }
    }

    /// A path in the site's folder, which is where its processes start.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Empty if the file does not exist yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `porpoise ARGS` with no token, no URL, and a home and temporary folder inside the site.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_under(&[], args)
    }

    /// The same as the last arguments of `wrapper`, which should end by executing them.
    pub fn command_under(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let line = [wrapper, &[env!("CARGO_BIN_EXE_porpoise")], args].concat();
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).current_dir(self.root.path()).env_clear().envs(NO_LOAD_GATE);
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command
    }

    /// Runs a command that needs no token, to its end.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Outcome {
        Process::spawn(&mut self.command(args)).wait()
    }

    /// Starts a client of this gateway, as its admin.
    pub fn spawn_client(&self, gateway: &Gateway, args: &[&str]) -> Process {
        Process::spawn(
            self.command(args).env("PORPOISE_URL", &gateway.url).env("PORPOISE_TOKEN", &self.token),
        )
    }

    #[track_caller]
    pub fn client(&self, gateway: &Gateway, args: &[&str]) -> Outcome {
        self.spawn_client(gateway, args).wait()
    }

    pub fn gateway(&self, flags: &[&str]) -> Gateway {
        self.serve(self.command(&[&["gateway"], flags].concat()))
    }

    pub fn server(&self, flags: &[&str]) -> Gateway {
        self.serve(self.command(&[&["server"], flags].concat()))
    }

    /// A `gateway` or a `server` that sends its telemetry to `collector` at once, with these variables too.
    pub fn observed(&self, role: &str, collector: &Collector, variables: &[(&str, &str)]) -> Gateway {
        let mut command = self.command(&[role]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("OTEL_BSP_SCHEDULE_DELAY", "50");
        command.envs(variables.iter().copied());
        self.serve(command)
    }

    /// Starts a `gateway` or `server` command on the site's store, with its tokens, on a free port.
    pub fn serve(&self, mut command: Command) -> Gateway {
        command.args(self.store_flags()).env("PORPOISE_TOKEN", &self.token);
        command.env("PORPOISE_WORKER_TOKEN", format!("{}:*", self.worker_token));
        if self.cluster.is_some() && command.get_envs().all(|(name, _)| name != "PORPOISE_SECRET_KEY") {
            command.env("PORPOISE_SECRET_KEY", &self.secret_key);
        }
        let mut process = Process::spawn(command.env("PORPOISE_LISTEN", "127.0.0.1:0"));
        let url = process.wait_for_line("Listening on ");
        command.env("PORPOISE_LISTEN", url.split_once("://").unwrap().1);
        Gateway { process, command, url, token: self.token.clone() }
    }

    /// Starts a worker, without waiting for it to register. Its load limit is off unless `flags` set it.
    pub fn worker(&self, gateway: &Gateway, flags: &[&str]) -> Process {
        Process::spawn(&mut self.worker_command(&gateway.url, flags))
    }

    pub fn worker_command(&self, url: &str, flags: &[&str]) -> Command {
        let mut command = self.command(&[&["worker", "--url", url], flags].concat());
        command.env("PORPOISE_TOKEN", &self.worker_token);
        command
    }
}

impl Gateway {
    /// An admin's client, which stays good through restarts.
    pub fn api(&self) -> Api {
        Api::new(&self.url, &self.token)
    }

    /// Kills it if it is running, and starts it again on the same port and store.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = wait_for("the gateway's port", || {
            let mut process = Process::spawn(&mut self.command);
            let listening = wait_for("the gateway to start", || {
                let (running, said) = (process.is_running(), process.stderr());
                let listening = said.contains("Listening on ");
                // While the port was free, another test's connection may have been given it for a moment.
                assert!(running || said.contains("Address already in use"), "the gateway did not start");
                (listening || !running).then_some(listening)
            });
            listening.then_some(process)
        });
    }
}

impl Deref for Gateway {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Gateway {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
