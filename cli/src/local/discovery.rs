//! How commands find a gateway that the same user runs on the same machine.
//!
//! A gateway writes its address into its data folder and holds a lock on that file for as long as it lives,
//! so its token is never sent to a port that something else has taken since. A link in the user's state
//! folder leads to the data folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use porpoise_schema::Digest;
use serde::{Deserialize, Serialize};

use super::folder::{TOKEN_FILE, create_private, links_folder, read_stored, write_private};
use super::sign_ins;
use crate::error::{Context, Error, Result};
use crate::flags::{Access, parse};

const DEFAULT_URL: &str = "http://127.0.0.1:7470";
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

/// The gateway that a person means, whether or not they have a token for it.
pub fn url(given: Option<&str>, access: &Access) -> Result<String> {
    match (given, &access.data) {
        (Some(url), _) => Ok(url.into()),
        (None, Some(data)) => Ok(running_on(data)?.url),
        (None, None) => match &running()[..] {
            [] => Ok(DEFAULT_URL.into()),
            [only] => Ok(only.url.clone()),
            several => Err(Error::Input(ambiguous(several))),
        },
    }
}

/// As [`url`], but that the gateway on `--data` may have stopped.
pub fn last_url(given: Option<&str>, access: &Access) -> Result<String> {
    let (None, Some(data)) = (given, &access.data) else { return url(given, access) };
    let path = data.join(ADDRESS_FILE);
    let doing = format!("cannot read {}", path.display());
    let address: Address = serde_json::from_slice(&fs::read(&path).context(&doing)?).context(&doing)?;
    Ok(address.url)
}

/// What names the data folder of the user's own gateway at `url`, if one is running there.
pub fn own_folder(url: &str, access: &Access) -> Option<String> {
    let given = access.data.as_deref().and_then(|data| running_on(data).ok());
    let own = given.into_iter().chain(running()).find(|address| address.url == url)?;
    Some(folder_name(&own.data.canonicalize().ok()?))
}

/// The secret of the sign-in at `url`, unless its gateway has stopped or another has taken its place.
pub fn sign_in(url: &str, access: &Access) -> Result<Option<String>> {
    Ok(sign_ins::read(url)?.filter(|kept| kept.folder == own_folder(url, access)).map(|kept| kept.secret))
}

/// As [`target`], but that a sign-in to the gateway comes before its kept admin token.
pub fn client_target(given: Option<&str>, access: &Access) -> Result<Target> {
    if access.token.is_none()
        && let url = url(given, access)?
        && let Some(token) = sign_in(&url, access)?
    {
        return Ok(Target { urls: vec![url], token });
    }
    target(given.map(String::from).as_slice(), access)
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
    Ok(Target { token: read_stored(&address.data.join(TOKEN_FILE))?, urls: vec![address.url] })
}

/// Picks the gateway whose stored token may be used. Every URL asked for must be that gateway's own.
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
        ([], _) => {
            format!("no token for {}: set PORPOISE_TOKEN, or sign in with `porpoise login`", urls.join(", "))
        }
        (several, _) => ambiguous(several),
    };
    Err(Error::Input(message))
}

fn ambiguous(several: &[Address]) -> String {
    let each: Vec<_> = several.iter().map(|a| format!("{} on {}", a.url, a.data.display())).collect();
    format!("several gateways are running ({}): choose one with --url or --data", each.join(", "))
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
        let url = parse::url(url).map_err(Error::Input)?;
        let address = Address { url, keeps_token, data: PathBuf::new() };
        let json = serde_json::to_string(&address).expect("an address is JSON");
        let path = data.join(ADDRESS_FILE);
        // On a full disk, the new one needs the space of the old.
        let _ = fs::remove_file(&path);
        let lock = write_private(&path, &json).and_then(|file| file.lock().map(|()| file));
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

fn folder_name(canonical: &Path) -> String {
    Digest::of(canonical.as_os_str().as_bytes()).to_string()
}

fn link_to(data: &Path) -> Result<PathBuf> {
    let data = data.canonicalize().context(data.display())?;
    let folder = links_folder()?;
    create_private(&folder)?;
    let link = folder.join(folder_name(&data));
    match symlink(&data, &link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.context(format_args!("cannot create {}", link.display()))?,
    }
    Ok(link)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Address {
        Address { url: url.into(), keeps_token: true, data: url.into() }
    }

    #[test]
    fn a_stored_token_goes_only_to_its_own_gateway() {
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
