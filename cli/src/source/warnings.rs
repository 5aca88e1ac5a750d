//! Points out uploads that were probably not meant to be shared, and modules that were probably forgotten.

use std::collections::HashSet;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::read::Source;
use super::uploads::Upload;
use super::{modules, repository};
use crate::terminal::text;

/// How many files one warning names.
const NAMED: usize = 50;
/// Files and folders that hold credentials by convention.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".aws", ".env", ".envrc", ".git", ".git-credentials", ".my.cnf", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".ssh",
    "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa",
];

pub fn warnings(source: &Source) -> Vec<String> {
    let Source { folder, uploads, .. } = source;
    let (private, mut others): (Vec<_>, Vec<_>) =
        uploads.iter().partition(|it| holds_credentials(&it.file.path));
    // Git refuses a path outside its repository, where a traced workflow has some.
    others.retain(|it| repository::git_root(folder).is_some_and(|root| it.from.starts_with(root)));
    // Without git, or outside a repository, nothing is ignored.
    let ignored = ignored_by_git(folder, &others).unwrap_or_default();
    let kinds = [(private, "what usually holds credentials"), (ignored, "what git ignores")];
    let warnings = kinds.into_iter().filter(|(files, _)| !files.is_empty()).map(|(files, what)| {
        let names = text::first_of(files.iter().map(|it| format!("`{}`", it.file.path)), NAMED);
        format!("`files` takes in {what}, and any viewer can download that: {names}")
    });
    warnings.chain(modules::warnings(source)).collect()
}

fn holds_credentials(path: &str) -> bool {
    path.to_lowercase().split('/').any(|name| match name.strip_prefix(".env.") {
        Some(variant) => !["dist", "example", "sample", "template"].contains(&variant),
        None => CREDENTIALS.contains(&name),
    })
}

fn ignored_by_git<'a>(folder: &Path, uploads: &[&'a Upload]) -> io::Result<Vec<&'a Upload>> {
    if uploads.is_empty() {
        return Ok(Vec::new());
    }
    // Git refuses a path through a link, so it gets the real ones.
    let real = |upload: &'a Upload| upload.from.as_os_str().as_bytes();
    let mut paths = tempfile::tempfile()?;
    paths.write_all(&uploads.iter().flat_map(|it| [real(it), b"\0"]).collect::<Vec<_>>().concat())?;
    paths.rewind()?;
    // With the index it would refuse a path in a submodule.
    let answer = Command::new("git")
        .args(["check-ignore", "--no-index", "--stdin", "-z"])
        .current_dir(folder)
        .stdin(paths)
        .stderr(Stdio::null())
        .output()?;
    let ignored: HashSet<_> = answer.stdout.split(|&byte| byte == 0).collect();
    Ok(uploads.iter().copied().filter(|it| ignored.contains(real(it))).collect())
}
