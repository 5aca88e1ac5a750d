//! The secrets that `porpoise login` keeps: one private file for each gateway's URL.

use std::{fs, io, path::PathBuf};

use porpoise_schema::Digest;

use super::folder::{create_private, sign_ins_folder, write_private};
use crate::error::{Context, Result};

fn path(url: &str) -> Result<PathBuf> {
    Ok(sign_ins_folder()?.join(Digest::of(url.as_bytes()).to_string()))
}

/// A sign-in, and the gateway that it was made with.
pub struct Kept {
    pub secret: String,
    /// If that was one of the user's own, what names its data folder.
    pub folder: Option<String>,
}

/// Someone without a home that they can enter has none.
pub fn read(url: &str) -> Result<Option<Kept>> {
    let Some(path) = path(url).ok().filter(|path| path.exists()) else { return Ok(None) };
    let text = fs::read_to_string(&path).context(format_args!("cannot read {}", path.display()))?;
    let mut lines = text.split_whitespace().map(String::from);
    Ok(Some(Kept { secret: lines.next().unwrap_or_default(), folder: lines.next() }))
}

pub fn write(url: &str, Kept { secret, folder }: &Kept) -> Result<()> {
    create_private(&sign_ins_folder()?)?;
    let path = path(url)?;
    write_private(&path, &format!("{secret}\n{}", folder.as_deref().unwrap_or_default()))
        .map(drop)
        .context(format_args!("cannot write {}", path.display()))
}

pub fn remove(url: &str) -> Result<()> {
    let path = path(url)?;
    match fs::remove_file(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.context(format_args!("cannot delete {}", path.display())),
    }
}
