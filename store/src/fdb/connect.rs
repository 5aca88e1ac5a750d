//! Starting the client library, and saying why a cluster cannot be reached.

use std::{path::Path, time::Duration};

use foundationdb::api::{FdbApiBuilder, NetworkAutoStop, get_max_api_version};
use foundationdb::{Database, FdbError, options::DatabaseOption};
use parking_lot::Mutex;
use tokio::{net::TcpStream, time::timeout};

use super::{Fdb, Prefix};
use crate::backend::{Backend, MAX_PREFIX_BYTES};
use crate::error::Error;

/// Long enough for a cluster to come through a recovery.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// A connection has 10,000 by default, and each request that waits uses one or two.
const MAX_WATCHES: i32 = 100_000;

/// The client library's thread, which can be started only once in a process.
static NETWORK: Mutex<Option<NetworkAutoStop>> = Mutex::new(None);

fn start_network() -> Result<(), FdbError> {
    let mut network = NETWORK.lock();
    if network.is_none() {
        // SAFETY: the guard must be dropped before the process exits, which `stop_foundationdb` does.
        #[expect(unsafe_code)]
        let guard = unsafe { FdbApiBuilder::default().build()?.boot()? };
        *network = Some(guard);
    }
    Ok(())
}

/// Stops the client library for good. A process that has opened FoundationDB must call this before it
/// exits, after dropping its stores, or it may crash on the way out.
pub fn stop_foundationdb() {
    NETWORK.lock().take();
}

pub(crate) async fn connect(cluster_file: &Path, prefix: &str) -> Result<Fdb, Error> {
    let failed = |cause: &dyn ToString| Error::Open { place: cluster_file.into(), cause: cause.to_string() };
    // Packed as a tuple, no install's prefix is the start of another's.
    let prefix = foundationdb::tuple::pack(&prefix);
    if prefix.len() > MAX_PREFIX_BYTES {
        return Err(failed(&format!("a key prefix is at most {} bytes", MAX_PREFIX_BYTES - 2)));
    }
    let contents = std::fs::read_to_string(cluster_file).map_err(|error| failed(&error))?;
    let library = get_max_api_version();
    start_network()
        .map_err(|error| failed(&format!("the client library, of API version {library}: {error}")))?;
    let database = Database::from_path(&cluster_file.to_string_lossy()).map_err(|error| {
        failed(&format!("{error}; a cluster file is one line of ASCII, DESCRIPTION:ID@ADDRESS:PORT"))
    })?;
    database.set_option(DatabaseOption::MaxWatches(MAX_WATCHES)).map_err(|error| failed(&error))?;

    let backend = Fdb { database, prefix: Prefix(prefix.into()) };
    match timeout(ANSWER_WITHIN, backend.snapshot()).await {
        Ok(answer) => answer.map(|_| backend).map_err(|error| failed(&error)),
        Err(_) => Err(failed(&diagnose(&contents, library).await)),
    }
}

/// The library waits for ever in all of these cases, and does not say which it is.
async fn diagnose(cluster_file: &str, library: i32) -> String {
    let coordinators = cluster_file.rsplit('@').next().unwrap_or_default().trim();
    for coordinator in coordinators.split(',') {
        let connecting = TcpStream::connect(coordinator.trim().trim_end_matches(":tls"));
        if timeout(Duration::from_secs(1), connecting).await.is_ok_and(|connected| connected.is_ok()) {
            return format!(
                "{coordinator} accepts connections, but no database answers. Either this client library ({}.{}) is not \
                 of the cluster's version, the file's DESCRIPTION:ID is not the cluster's, or the database is not \
                 configured or not available; `fdbcli --exec status` tells which",
                library / 100,
                library % 100 / 10,
            );
        }
    }
    format!(
        "no coordinator accepts connections at {coordinators}; is fdbserver running, and is this its cluster file?"
    )
}
