//! The clients that send requests. Making one costs as much as a request, and reading the system's certificates many
//! times that, so a runner keeps them. They keep no connection, cookie or TLS session.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, env, fs};

use parking_lot::Mutex;
use porpoise_tls::Trust;
use reqwest::Client;
use rustls::client::Resumption;

/// How long a change in the system's own certificates can go unseen.
const KEPT_FOR: Duration = Duration::from_secs(10);

struct Kept {
    client: Client,
    made: Instant,
    /// The identity and the time of change of what `SSL_CERT_FILE` and `SSL_CERT_DIR` name, which may be a task's files.
    certificates: [Option<(u64, i64, i64)>; 2],
}

static CLIENTS: Mutex<BTreeMap<(bool, bool), Kept>> = Mutex::new(BTreeMap::new());

pub(super) fn get(is_secure: bool, keeps_gzip: bool) -> reqwest::Result<Client> {
    let certificates = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| {
        let path = is_secure.then(|| env::var_os(name))??;
        fs::metadata(path).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
    });
    let mut clients = CLIENTS.lock();
    let kept = clients.get(&(is_secure, keeps_gzip));
    if let Some(kept) = kept.filter(|it| it.certificates == certificates && it.made.elapsed() < KEPT_FOR) {
        return Ok(kept.client.clone());
    }
    let client = make(is_secure, keeps_gzip)?;
    clients
        .insert((is_secure, keeps_gzip), Kept { client: client.clone(), made: Instant::now(), certificates });
    Ok(client)
}

fn make(is_secure: bool, keeps_gzip: bool) -> reqwest::Result<Client> {
    let mut client = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // A server may close an idle connection just as a request is sent on it, which could then not be sent again.
        .pool_max_idle_per_host(0)
        .user_agent(concat!("porpoise/", env!("CARGO_PKG_VERSION")));
    if keeps_gzip {
        client = client.no_gzip().no_deflate();
    }
    if !is_secure {
        return client.tls_certs_only([]).build();
    }
    let mut tls = Trust::system().http(None);
    tls.resumption = Resumption::disabled();
    client.tls_backend_preconfigured(tls).build()
}
