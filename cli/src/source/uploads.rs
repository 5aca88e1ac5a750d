//! Gathers the files that a workflow's `files` names.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use porpoise_schema::api::{File, MAX_BLOB_BYTES, MAX_FILES};
use porpoise_schema::{Digest, units::format_size, workflow};
use sha2::{Digest as _, Sha256};

pub fn digest(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hash, mut buffer) = (fs::File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Digest(hash.finalize().into())),
            length => hash.update(&buffer[..length]),
        }
    }
}

/// A file to upload. Its bytes stay on disk until they are needed.
pub struct Upload {
    pub file: File,
    pub from: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("`{0}` does not exist")]
    Missing(PathBuf),
    #[error("cannot read `{0}`: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("`{0}` leads outside the workflow's folder")]
    Outside(PathBuf),
    #[error("`{0}` leads outside the repository, {1}")]
    OutsideRepository(PathBuf, PathBuf),
    #[error("two different files would both be `{0}` in a task's folder")]
    Clash(PathBuf),
    #[error("`{0}` is a link to a folder that holds it")]
    Loop(PathBuf),
    #[error("`{0}` is neither a file nor a folder")]
    Special(PathBuf),
    #[error("the name of `{0}` is not UTF-8")]
    Name(PathBuf),
    #[error("`{0}` is over the limit of {limit} for one file", limit = format_size(MAX_BLOB_BYTES))]
    TooLarge(PathBuf),
    #[error("`files` holds more than the limit of {MAX_FILES} files")]
    TooMany,
}

impl Fault {
    pub fn help(&self) -> Option<&'static str> {
        match self {
            Self::Missing(_) => Some("paths in `files` and `requirements` are relative to the workflow file"),
            Self::Outside(_) => {
                Some("name it by a path that starts with `../`, or copy it into the workflow's folder")
            }
            Self::OutsideRepository(..) => Some("copy it into the repository"),
            Self::TooLarge(_) | Self::TooMany => Some("have a task fetch bulky data instead"),
            _ => None,
        }
    }
}

pub struct Collector {
    folder: PathBuf,
    repository: PathBuf,
    /// By path, so that the same files always make the same manifest.
    found: BTreeMap<String, Upload>,
}

impl Collector {
    /// For a workflow in `folder`. No link is left in either path.
    pub fn new(folder: PathBuf, repository: PathBuf) -> Self {
        Self { folder, repository, found: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &str) -> Result<(), Fault> {
        let path =
            PathBuf::from_iter(Path::new(entry).components().filter(|part| *part != Component::CurDir));
        self.visit(&path, &mut Vec::new())
    }

    pub fn finish(self) -> Vec<Upload> {
        self.found.into_values().collect()
    }

    fn visit(&mut self, path: &Path, above: &mut Vec<PathBuf>) -> Result<(), Fault> {
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Fault::Missing(path.into()),
            _ => Fault::Unreadable(path.into(), error),
        };
        let real = self.folder.join(path).canonicalize().map_err(unreadable)?;
        // A link takes in nothing from outside the folder that its author has not asked for in so many words.
        if !path.starts_with("..") && !real.starts_with(&self.folder) {
            return Err(Fault::Outside(path.into()));
        } else if !real.starts_with(&self.repository) {
            return Err(Fault::OutsideRepository(path.into(), self.repository.clone()));
        }
        if real.is_dir() {
            if above.contains(&real) {
                return Err(Fault::Loop(path.into()));
            }
            let children = fs::read_dir(&real).map_err(unreadable)?;
            above.push(real);
            for child in children {
                self.visit(&path.join(child.map_err(unreadable)?.file_name()), above)?;
            }
            above.pop();
            return Ok(());
        }
        self.add_from(path, &real)
    }

    /// Adds the file at `from`, wherever that is, under `path`.
    pub fn add_from(&mut self, path: &Path, from: &Path) -> Result<(), Fault> {
        let unreadable = |error| Fault::Unreadable(path.into(), error);
        let real = from.canonicalize().map_err(unreadable)?;
        let metadata = real.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Fault::Special(path.into()));
        }
        if metadata.len() > MAX_BLOB_BYTES {
            return Err(Fault::TooLarge(path.into()));
        }
        let name = &workflow::placed(path.to_str().ok_or_else(|| Fault::Name(path.into()))?);
        let file = File {
            path: name.to_owned(),
            sha256: digest(&real).map_err(unreadable)?.to_string(),
            size: metadata.len(),
            executable: metadata.permissions().mode() & 0o100 != 0,
        };
        if self.found.get(name).is_some_and(|other| other.file.sha256 != file.sha256) {
            return Err(Fault::Clash(name.into()));
        }
        self.found.insert(name.to_owned(), Upload { file, from: real });
        if self.found.len() > MAX_FILES { Err(Fault::TooMany) } else { Ok(()) }
    }
}
