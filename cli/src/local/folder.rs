//! Where a gateway's data folder is, and the private files in it beside the store.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use porpoise_gateway::Keyring;
use tempfile::NamedTempFile;

use crate::error::{Context, Error, Result};

pub const TOKEN_FILE: &str = "admin-token";
pub const KEY_FILE: &str = "secret-key";

/// The admin token kept in a data folder, made on first use. The caller has the folder's store open.
pub fn admin_token(data: &Path) -> Result<String> {
    read_or_create(&data.join(TOKEN_FILE), porpoise_gateway::new_secret)
}

/// The keys for secrets that are kept in a data folder, in the same way.
pub fn keyring(data: &Path) -> Result<Keyring> {
    let path = data.join(KEY_FILE);
    read_or_create(&path, Keyring::generate)?
        .parse()
        .map_err(|advice| Error::Input(format!("{}: {advice}", path.display())))
}

fn read_or_create(path: &Path, make: fn() -> String) -> Result<String> {
    if !path.exists() {
        write_private(path, &format!("{}\n", make()))
            .context(format_args!("cannot write {}", path.display()))?;
    }
    read_stored(path)
}

pub fn read_stored(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).context(format_args!("cannot read {}", path.display()))?;
    match text.trim() {
        "" => Err(Error::Failed(format!("{} is empty: delete it to have a new one made", path.display()))),
        token => Ok(token.to_owned()),
    }
}

/// Writes a file of mode 0600 that a crash leaves whole or absent.
pub fn write_private(path: &Path, text: &str) -> io::Result<File> {
    let folder = path.parent().expect("the file is in a data folder");
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    let file = file.persist(path)?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

/// Creates a folder that only its owner may enter. One that exists keeps its mode.
pub fn create_private(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.context(format_args!("cannot create {}", folder.display()))
}

pub fn data_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    given.map_or_else(|| xdg("XDG_DATA_HOME", ".local/share"), Ok)
}

pub fn links_folder() -> Result<PathBuf> {
    Ok(xdg("XDG_STATE_HOME", ".local/state")?.join("gateways"))
}

pub fn sign_ins_folder() -> Result<PathBuf> {
    Ok(xdg("XDG_STATE_HOME", ".local/state")?.join("sign-ins"))
}

fn xdg(variable: &str, under_home: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = named.or_else(|| Some(std::env::home_dir()?.join(under_home)));
    Ok(base.ok_or_else(|| Error::Input(format!("neither {variable} nor HOME is set")))?.join("porpoise"))
}
