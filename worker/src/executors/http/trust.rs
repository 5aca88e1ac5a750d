//! The certificates that requests trust. Reading the system's takes many times as long as a request.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{env, fs};

use parking_lot::Mutex;
use porpoise_tls::Trust;

/// How long a change in the system's own files can go unseen.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// The identity and the time of change of what `SSL_CERT_FILE` and `SSL_CERT_DIR` name, which may be a task's files.
type Sources = [Option<(u64, i64, i64)>; 2];

static LOADED: Mutex<Option<(Sources, Instant, Trust)>> = Mutex::new(None);

pub(super) fn system() -> Trust {
    let sources = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        .map(|name| fs::metadata(env::var_os(name)?).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec())));
    let mut loaded = LOADED.lock();
    loaded.take_if(|(known, at, _)| *known != sources || at.elapsed() > KEPT_FOR);
    loaded.get_or_insert_with(|| (sources, Instant::now(), Trust::system())).2.clone()
}
