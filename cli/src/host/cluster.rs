//! A gateway's flags for FoundationDB.

use std::path::{Path, PathBuf};

use porpoise_store::Store;

use crate::error::{Error, Result};

#[derive(clap::Args)]
#[group(id = "cluster-flags")]
pub struct Flags {
    /// Keep everything in the FoundationDB cluster that this file names, which many gateways can share
    #[arg(long, env = "PORPOISE_FDB", value_name = "CLUSTER_FILE", conflicts_with = "data")]
    fdb: Option<PathBuf>,
    /// The name of this install's keys, so that installs can share a cluster [default: porpoise]
    #[arg(long, env = "PORPOISE_FDB_PREFIX", value_name = "NAME", requires = "fdb")]
    fdb_prefix: Option<String>,
}

impl Flags {
    /// `None` if no cluster is named.
    pub async fn store(self, has_admin_token: bool) -> Result<Option<Store>> {
        let Some(file) = self.fdb else { return Ok(None) };
        if cfg!(feature = "fdb") && !has_admin_token {
            let advice = "set PORPOISE_TOKEN to the same long random text on every gateway";
            return Err(Error::Input(format!(
                "with --fdb there is no folder to keep an admin token in: {advice}"
            )));
        }
        connect(&file, self.fdb_prefix.as_deref().unwrap_or("porpoise")).await.map(Some)
    }
}

#[cfg(feature = "fdb")]
async fn connect(file: &Path, prefix: &str) -> Result<Store> {
    Store::foundationdb(file, prefix).await.map_err(|error| Error::Failed(error.to_string()))
}

#[cfg(not(feature = "fdb"))]
async fn connect(_: &Path, _: &str) -> Result<Store> {
    Err(Error::Input(
        "this build has no FoundationDB support: install FoundationDB's client package and libclang, then build with \
         `cargo install --locked --path cli --features fdb`"
            .into(),
    ))
}
