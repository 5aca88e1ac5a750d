//! How commands find a gateway that the same user runs on the same machine.
//!
//! A gateway writes its address into its data folder and holds a lock on that file for as long as it lives,
//! so its token is never sent to a port that something else has taken since. A link in the user's state
//! folder leads to the data folder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use porpoise_gateway::Keyring;
use porpoise_schema::Digest;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::args::{self, Access};
use crate::error::{Context, Error, Result};

const DEFAULT_URL: &str = "http://127.0.0.1:7470";
pub const TOKEN_FILE: &str = "admin-token";
pub const KEY_FILE: &str = "secret-key";
const ADDRESS_FILE: &str = "address.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Address {
    url: String,
    /// False if the gateway was given its admin token, which makes a file from an earlier start stale.
    keeps_token: bool,
    #[serde(skip)]
    data: PathBuf,
}

/// Where a client or worker connects, and as whom.
pub struct Target {
    /// At least one.
    pub urls: Vec<String>,
    pub token: String,
}

pub fn target(urls: &[String], access: &Access) -> Result<Target> {
    if let Some(token) = access.token.clone() {
        let urls = match (urls, &access.data) {
            ([], Some(data)) => vec![running_on(data)?.url],
            ([], None) => vec![DEFAULT_URL.to_owned()],
            _ => urls.to_vec(),
        };
        return Ok(Target { urls, token });
    }
    let running = match &access.data {
        Some(data) => vec![running_on(data)?],
        None => running(),
    };
    let address = choose(urls, running)?;
    Ok(Target { token: read_kept(&address.data.join(TOKEN_FILE))?, urls: vec![address.url] })
}

/// Picks the gateway whose kept token may be used. Every URL asked for must be that gateway's own.
fn choose(urls: &[String], mut running: Vec<Address>) -> Result<Address> {
    running.retain(|address| urls.iter().all(|url| *url == address.url));
    let message = match (running.as_slice(), urls) {
        ([address], _) if address.keeps_token => return Ok(address.clone()),
        ([address], _) => {
            format!("the gateway at {} was given its token: set PORPOISE_TOKEN here too", address.url)
        }
        ([], []) => {
            return Err(Error::Failed(
                "no gateway of yours is running on this machine: start one with `porpoise server`, \
                 or set PORPOISE_URL and PORPOISE_TOKEN"
                    .into(),
            ));
        }
        ([], _) => format!("no token for {}: set PORPOISE_TOKEN", urls.join(", ")),
        (several, _) => {
            let each: Vec<_> = several.iter().map(|a| format!("{} on {}", a.url, a.data.display())).collect();
            format!("several gateways are running ({}): choose one with --url or --data", each.join(", "))
        }
    };
    Err(Error::Input(message))
}

/// The user's gateways. A link to a folder that is gone or not in use leads to none.
fn running() -> Vec<Address> {
    let links = links_folder().ok().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    links.filter_map(|link| running_on(&fs::read_link(link.ok()?.path()).ok()?).ok()).collect()
}

fn running_on(data: &Path) -> Result<Address> {
    let absent = || Error::Failed(format!("no gateway is running on {}", data.display()));
    let path = data.join(ADDRESS_FILE);
    let doing = format!("cannot read {}", path.display());
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(absent()),
        opened => opened.context(&doing)?,
    };
    match file.try_lock_shared() {
        Ok(()) => Err(absent()),
        Err(TryLockError::Error(error)) => Err(error).context(&doing),
        Err(TryLockError::WouldBlock) => {
            let address: Address = serde_json::from_reader(io::BufReader::new(file)).context(&doing)?;
            Ok(Address { data: data.to_owned(), ..address })
        }
    }
}

/// Lets local commands find a gateway until it is dropped.
pub struct Announcement {
    _lock: File,
    link: Option<PathBuf>,
}

impl Announcement {
    pub fn new(data: &Path, url: &str, keeps_token: bool) -> Result<Self> {
        let mut announcement = Self::unlisted(data, url, keeps_token)?;
        // A service account often has no home to write in, and the gateway itself does not need the link.
        announcement.link =
            link_to(data).inspect_err(|error| tracing::warn!("{error}; local commands need --data")).ok();
        Ok(announcement)
    }

    /// Only commands that are given `--data` find it.
    pub fn unlisted(data: &Path, url: &str, keeps_token: bool) -> Result<Self> {
        let url = args::url(url).map_err(Error::Input)?;
        let address = Address { url, keeps_token, data: PathBuf::new() };
        let json = serde_json::to_string(&address).expect("an address is JSON");
        let path = data.join(ADDRESS_FILE);
        // On a full disk, the new one needs the room of the old.
        let _ = fs::remove_file(&path);
        let lock = replace(&path, &json).and_then(|file| file.lock().map(|()| file));
        let lock = lock.context(format_args!("cannot write {}", path.display()))?;
        Ok(Self { _lock: lock, link: None })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            // A link that stays is harmless: without the lock it leads to no gateway.
            let _ = fs::remove_file(link);
        }
    }
}

fn link_to(data: &Path) -> Result<PathBuf> {
    let data = data.canonicalize().context(data.display())?;
    let folder = links_folder()?;
    create_private(&folder)?;
    let link = folder.join(Digest::of(data.as_os_str().as_bytes()).to_string());
    match symlink(&data, &link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.context(format_args!("cannot create {}", link.display()))?,
    }
    Ok(link)
}

/// The admin token kept in a data folder, made on first use. The caller has the folder's store open.
pub fn admin_token(data: &Path) -> Result<String> {
    keep(&data.join(TOKEN_FILE), porpoise_gateway::new_secret)
}

/// The keys for secrets that are kept in a data folder, in the same way.
pub fn keyring(data: &Path) -> Result<Keyring> {
    let path = data.join(KEY_FILE);
    keep(&path, Keyring::generate)?
        .parse()
        .map_err(|advice| Error::Input(format!("{}: {advice}", path.display())))
}

fn keep(path: &Path, make: fn() -> String) -> Result<String> {
    if !path.exists() {
        replace(path, &format!("{}\n", make())).context(format_args!("cannot write {}", path.display()))?;
    }
    read_kept(path)
}

fn read_kept(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).context(format_args!("cannot read {}", path.display()))?;
    match text.trim() {
        "" => Err(Error::Failed(format!("{} is empty: delete it to have a new one made", path.display()))),
        token => Ok(token.to_owned()),
    }
}

/// Writes a file of mode 0600 that a crash leaves whole or absent.
fn replace(path: &Path, text: &str) -> io::Result<File> {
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

pub fn default_data_folder() -> Result<PathBuf> {
    xdg("XDG_DATA_HOME", ".local/share")
}

fn links_folder() -> Result<PathBuf> {
    Ok(xdg("XDG_STATE_HOME", ".local/state")?.join("gateways"))
}

fn xdg(variable: &str, under_home: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = named.or_else(|| Some(std::env::home_dir()?.join(under_home)));
    Ok(base.ok_or_else(|| Error::Input(format!("neither {variable} nor HOME is set")))?.join("porpoise"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Address {
        Address { url: url.into(), keeps_token: true, data: url.into() }
    }

    #[test]
    fn a_kept_token_goes_only_to_its_own_gateway() {
        assert_eq!(choose(&[], vec![at("a")]).unwrap(), at("a"));
        assert_eq!(choose(&["b".into()], vec![at("a"), at("b")]).unwrap(), at("b"));
        assert!(choose(&["b".into()], vec![at("a")]).is_err());
        assert!(choose(&["a".into(), "b".into()], vec![at("a")]).is_err());
    }

    #[test]
    fn nothing_is_guessed() {
        assert!(choose(&[], vec![at("a"), at("b")]).unwrap_err().to_string().contains("several"));
        let given = Address { keeps_token: false, ..at("a") };
        assert!(choose(&[], vec![given]).unwrap_err().to_string().contains("PORPOISE_TOKEN"));
    }
}
