//! PostgreSQL, MySQL, MariaDB, MinIO, mailpit, Prometheus and Alertmanager, each new and empty.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread::sleep, time::Duration};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// Set this to make a test fail, instead of saying that it did not run, without one of these servers.
pub const REQUIRE_SERVERS: &str = "PORPOISE_TEST_REQUIRE_SERVERS";
/// Of the user `app`, who may do anything in the database `app`, and of the bucket's key `app`.
pub const PASSWORD: &str = "tide-pool-7391";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
const IDENTITY_FILES: [&str; 2] = ["cert.pem", "key.pem"];

/// A certificate and its key, in PEM.
pub type Identity<'a> = [&'a str; 2];

/// It is stopped, and its files are removed, on drop.
pub struct Server {
    /// For a database, with the user and the password.
    pub url: String,
    child: Child,
    stop: Signal,
    folder: TempDir,
}

/// Debian keeps servers off the `PATH`. If there is none, it says so past the test runner's capture.
pub fn find(program: &str, test: &str) -> Option<PathBuf> {
    let versions =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]).chain(versions);
    // MariaDB has a link that is called `mysqld`.
    let is_other =
        |path: &PathBuf| program == "mysqld" && path.canonicalize().is_ok_and(|it| it.ends_with("mariadbd"));
    let found = folders.map(|folder| folder.join(program)).find(|path| path.is_file() && !is_other(path));
    if found.is_none() {
        assert!(
            env::var_os(REQUIRE_SERVERS).is_none(),
            "{test} needs {program}, and {REQUIRE_SERVERS} is set"
        );
        let _ = writeln!(io::stderr(), "\n*** NOT RUN: {test}: `{program}` is not installed ***");
    }
    found
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).unwrap().port()
}

/// A folder and a port for a server that has not started yet.
struct Sandbox {
    folder: TempDir,
    port: u16,
    owner: Option<u32>,
}

impl Sandbox {
    fn new(identity: Option<Identity>) -> Self {
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            port: free_port(),
            owner: geteuid().is_root().then_some(NOBODY),
        };
        chown(sandbox.folder.path(), sandbox.owner, sandbox.owner).unwrap();
        for (name, pem) in IDENTITY_FILES.into_iter().zip(identity.into_iter().flatten()) {
            sandbox.write(name, pem);
        }
        sandbox
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(self.path(name), self.owner, self.owner).unwrap();
        self.path(name)
    }

    fn command(&self, program: PathBuf) -> Command {
        let log = || fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("HOME", self.folder.path()).env("TMPDIR", self.folder.path());
        command.stdin(Stdio::null()).stdout(log()).stderr(log());
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    fn prepare(&self, command: &mut Command) {
        assert!(command.status().unwrap().success(), "{command:?} failed:\n{}", self.log());
    }

    /// Returns once the server's log says `ready`.
    fn start(self, command: &mut Command, ready: &str, stop: Signal, url: String) -> Server {
        let mut server = Server { url, child: command.spawn().unwrap(), stop, folder: self.folder };
        let log = server.folder.path().join("log");
        let log = || fs::read_to_string(&log).unwrap_or_default();
        while !log().contains(ready) {
            assert!(server.child.try_wait().unwrap().is_none(), "{command:?} ended:\n{}", log());
            sleep(Duration::from_millis(20));
        }
        server
    }

    /// MariaDB too.
    fn start_mysql(self, mut server: Command, setup: &str, identity: Option<Identity>) -> Server {
        server.args(["--bind-address=127.0.0.1", "--skip-name-resolve"]).args([
            format!("--port={}", self.port),
            format!("--socket={}", self.path("socket")),
            format!("--init-file={}", self.write("setup.sql", setup)),
        ]);
        if identity.is_some() {
            let [certificate, key] = IDENTITY_FILES.map(|name| self.path(name));
            server.args([format!("--ssl-cert={certificate}"), format!("--ssl-key={key}")]);
        }
        let url = format!("mysql://app:{PASSWORD}@127.0.0.1:{}/app", self.port);
        self.start(&mut server, "ready for connections", Signal::KILL, url)
    }
}

impl Server {
    pub fn postgres(test: &str, identity: Option<Identity>) -> Option<Self> {
        let (program, sandbox) = (find("initdb", test)?.canonicalize().unwrap(), Sandbox::new(identity));
        let mut init = sandbox.command(program.clone());
        init.args(["-D", "data", "-U", "app", "-A", "scram-sha-256"]);
        init.args(["-E", "UTF8", "--no-locale", "--no-sync"]);
        sandbox.prepare(init.arg("--pwfile").arg(sandbox.write("password", PASSWORD)));
        let mut server = sandbox.command(program.with_file_name("postgres"));
        server.args(["-D", "data", "-c", "timezone=UTC"]);
        server.args(["-h", "127.0.0.1", "-p", &sandbox.port.to_string(), "-k", &sandbox.path("")]);
        if identity.is_some() {
            server.args(["-l", "--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem"]);
        }
        let url = format!("postgres://app:{PASSWORD}@127.0.0.1:{}/postgres", sandbox.port);
        Some(sandbox.start(&mut server, "ready to accept connections", Signal::QUIT, url))
    }

    pub fn mariadb(test: &str, identity: Option<Identity>) -> Option<Self> {
        let (install, program, sandbox) =
            (find("mariadb-install-db", test)?, find("mariadbd", test)?, Sandbox::new(identity));
        let common = [
            "--no-defaults".into(),
            format!("--datadir={}", sandbox.path("data")),
            "--innodb-log-file-size=8M".into(),
        ];
        sandbox.prepare(sandbox.command(install).args(&common).arg("--skip-test-db"));
        let setup = format!(
            "create database app character set utf8mb4;\ngrant all on *.* to app@'%' identified by '{PASSWORD}';\n"
        );
        let mut server = sandbox.command(program);
        server.args(common);
        Some(sandbox.start_mysql(server, &setup, identity))
    }

    /// Without an identity, it has the certificate that it makes for itself.
    pub fn mysql(test: &str, identity: Option<Identity>) -> Option<Self> {
        // It may be installed where only its owner can read it.
        let (program, sandbox) = (find("mysqld", test)?, Sandbox { owner: None, ..Sandbox::new(identity) });
        let command = || {
            let mut command = sandbox.command(program.clone());
            command.args(["--no-defaults", &format!("--datadir={}", sandbox.path("data"))]);
            command.args(geteuid().is_root().then_some("--user=root"));
            // These make it small, and quick to start.
            command.args(["--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF", "--skip-log-bin"]);
            command.args(["--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=0"]);
            command
        };
        sandbox.prepare(command().arg("--initialize-insecure"));
        let setup = format!(
            "create database app character set utf8mb4;\ncreate user app identified by '{PASSWORD}';\ngrant all on *.* to app;\n"
        );
        let mut server = command();
        server.arg("--mysqlx=OFF");
        Some(sandbox.start_mysql(server, &setup, identity))
    }

    /// For a database, the folder that holds its socket. MySQL's and MariaDB's is called `socket`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Replaces the files of the identity that a database was started with. It must be told to read them again.
    pub fn renew(&self, identity: Identity) {
        for (name, pem) in IDENTITY_FILES.into_iter().zip(identity) {
            fs::write(self.folder().join(name), pem).unwrap();
        }
    }

    /// It has the bucket `files`.
    pub fn minio(test: &str) -> Option<Self> {
        let (program, sandbox) = (find("minio", test)?, Sandbox { owner: None, ..Sandbox::new(None) });
        fs::create_dir_all(sandbox.path("data/files")).unwrap();
        let (mut server, address) = (sandbox.command(program), format!("127.0.0.1:{}", sandbox.port));
        server.args(["server", "data", "--address", &address]);
        server.envs([
            ("MINIO_ROOT_USER", "app"),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        Some(sandbox.start(&mut server, "API: ", Signal::KILL, format!("http://{address}")))
    }

    /// It requires STARTTLS and the user `app`. Its `url` is that of its HTTP API, and this also gives its SMTP port.
    pub fn mailpit(test: &str, identity: Identity) -> Option<(Self, u16)> {
        let (program, sandbox) =
            (find("mailpit", test)?, Sandbox { owner: None, ..Sandbox::new(Some(identity)) });
        let (mut server, address, smtp) =
            (sandbox.command(program), format!("127.0.0.1:{}", sandbox.port), free_port());
        server.args(["--listen", &address, "--smtp", &format!("127.0.0.1:{smtp}"), "--database", "mail.db"]);
        server.args([
            "--disable-version-check",
            "--smtp-disable-rdns",
            "--enable-chaos",
            "--smtp-require-starttls",
        ]);
        server.args(["--smtp-tls-cert", IDENTITY_FILES[0], "--smtp-tls-key", IDENTITY_FILES[1]]);
        server.args(["--smtp-auth-file", &sandbox.write("auth", &format!("app:{PASSWORD}"))]);
        let server = sandbox.start(&mut server, "accessible via", Signal::KILL, format!("http://{address}"));
        while [&address, &format!("127.0.0.1:{smtp}")].iter().any(|it| TcpStream::connect(it).is_err()) {
            sleep(Duration::from_millis(20));
        }
        Some((server, smtp))
    }

    pub fn prometheus(test: &str, config: &str) -> Option<Self> {
        Self::with_config(
            find("prometheus", test)?,
            config,
            &["--storage.tsdb.path=data"],
            "ready to receive web requests",
        )
    }

    pub fn alertmanager(test: &str, config: &str) -> Option<Self> {
        let flags = ["--storage.path=data", "--cluster.listen-address="];
        Self::with_config(find("prometheus-alertmanager", test)?, config, &flags, "Listening on")
    }

    fn with_config(program: PathBuf, config: &str, flags: &[&str], ready: &str) -> Option<Self> {
        let sandbox = Sandbox { owner: None, ..Sandbox::new(None) };
        let (mut server, address) = (sandbox.command(program), format!("127.0.0.1:{}", sandbox.port));
        server.args([
            "--config.file",
            &sandbox.write("config.yml", config),
            "--web.listen-address",
            &address,
        ]);
        Some(sandbox.start(server.args(flags), ready, Signal::KILL, format!("http://{address}")))
    }

    /// For MinIO, the variables that lead to it.
    pub fn aws_variables(&self) -> [(&str, &str); 4] {
        [
            ("AWS_ENDPOINT", &self.url),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", "app"),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ]
    }

    /// For MinIO, how many objects there are directly under a prefix.
    pub fn objects(&self, prefix: &str) -> usize {
        fs::read_dir(self.folder.path().join("data/files").join(prefix)).map_or(0, Iterator::count)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            let _ = kill_process(Pid::from_child(&self.child), self.stop);
            let _ = self.child.wait();
        }
    }
}
