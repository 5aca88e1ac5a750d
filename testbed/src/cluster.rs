//! A real FoundationDB: one `fdbserver` from `PATH`, on loopback.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

/// Set this to make a test fail, instead of saying that it did not run, without FoundationDB.
pub const REQUIRE: &str = "PORPOISE_TEST_REQUIRE_FDB";

/// Whether `test` can run. If not, it says so past the test runner's capture, or panics under
/// [`REQUIRE`]. `built` is whether the caller has the `fdb` feature.
pub fn can_run(test: &str, built: bool) -> bool {
    let on_path = |program| {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(program).is_file())
    };
    let lack = match built {
        false => "this build lacks `--features fdb`",
        true if !on_path("fdbserver") || !on_path("fdbcli") => {
            "`fdbserver` and `fdbcli` are not both on PATH"
        }
        true => return true,
    };
    assert!(env::var_os(REQUIRE).is_none(), "{test} needs FoundationDB, {REQUIRE} is set, and {lack}");
    let _ = writeln!(io::stderr(), "\n*** NOT RUN on FoundationDB: {test}: {lack} ***");
    false
}

/// A database of one process, or one process of a larger, with the `ssd` engine and default settings. It is killed on drop.
pub struct Cluster {
    folder: PathBuf,
    public: SocketAddr,
    listen: SocketAddr,
    server: Child,
}

impl Cluster {
    /// Returns once the database is available. Its files go in `folder`.
    pub fn start_in(folder: &Path) -> io::Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        Self::start_behind(folder, address, address)
    }

    /// As [`Self::start_in`], with clients dialling `public`, which the caller already forwards to `listen`.
    pub fn start_behind(folder: &Path, public: SocketAddr, listen: SocketAddr) -> io::Result<Self> {
        let cluster = Self::join(folder, &public.to_string(), public, listen)?;
        cluster.cli("configure new single ssd; get ready")?;
        Ok(cluster)
    }

    /// A database in `double` redundancy, which outlives any one of its processes. Each is given by its public and its own
    /// address, is a coordinator, and counts as a machine of its own.
    pub fn start_double(folder: &Path, addresses: [(SocketAddr, SocketAddr); 3]) -> io::Result<Vec<Self>> {
        let coordinators = addresses.map(|(public, _)| public.to_string()).join(",");
        let join =
            |(at, (public, listen))| Self::join(&folder.join(format!("{at}")), &coordinators, public, listen);
        let processes = addresses.into_iter().enumerate().map(join).collect::<io::Result<Vec<_>>>()?;
        processes[0].cli("configure new double ssd; get ready")?;
        Ok(processes)
    }

    fn join(folder: &Path, coordinators: &str, public: SocketAddr, listen: SocketAddr) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("fdb.cluster"), format!("porpoise:test@{coordinators}\n"))?;
        Ok(Self { server: spawn(folder, public, listen)?, folder: folder.into(), public, listen })
    }

    /// The cluster file.
    pub fn file(&self) -> PathBuf {
        self.folder.join("fdb.cluster")
    }

    /// Writes keys as they are, past any client of ours.
    pub fn set(&self, pairs: &[(Vec<u8>, Vec<u8>)]) -> io::Result<()> {
        let escaped = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("\\x{byte:02x}")));
        let sets = pairs.iter().map(|(key, value)| format!("; set {} \"{}\"", escaped(key), escaped(value)));
        self.cli(&format!("writemode on{}", String::from_iter(sets)))
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }

    /// Kills the server if it is running, and starts it on the same data. It recovers by itself.
    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        self.server = spawn(&self.folder, self.public, self.listen)?;
        Ok(())
    }

    fn cli(&self, commands: &str) -> io::Result<()> {
        let mut cli = Command::new("fdbcli");
        let output =
            cli.arg("-C").arg(self.file()).args(["--timeout", "120", "--exec", commands]).output()?;
        let said = [output.stdout, output.stderr].concat();
        let failure = || io::Error::other(format!("fdbcli failed: {}", String::from_utf8_lossy(&said)));
        output.status.success().then_some(()).ok_or_else(failure)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(folder: &Path, public: SocketAddr, listen: SocketAddr) -> io::Result<Child> {
    let mut server = Command::new("fdbserver");
    server.current_dir(folder).args(["-C", "fdb.cluster", "-d", "data", "-L", "."]);
    server.args(["-p", &public.to_string(), "-l", &listen.to_string(), "-i", &public.port().to_string()]);
    server.stdin(Stdio::null()).stdout(Stdio::null()).spawn()
}
