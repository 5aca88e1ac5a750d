//! Finds the files that a job leaves behind, and passes them to the worker.
//!
//! The keeper reads them with the task's own rights, once all the task's processes have gone.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use porpoise_proto::{MAX_ARTIFACT_PATH_BYTES, MAX_ARTIFACTS};

use super::{
    control::Control,
    wire::{Halt, News, Order},
};

const PART_BYTES: u64 = 256 << 10;

/// An error is how the attempt ends instead.
pub(super) fn send(root: &Path, named: &[String], control: &mut Control) -> Result<(), Halt> {
    for (path, real) in find(root, named)? {
        let executable =
            pass(&real, control).map_err(|error| format!("the artifact {path:?}: {error}"))??;
        control.tell(News::Artifact(porpoise_proto::File { path, executable, ..Default::default() }));
    }
    Ok(())
}

/// Says whether the file is executable, unless the job is stopped meanwhile.
fn pass(path: &Path, control: &mut Control) -> io::Result<Result<bool, Halt>> {
    let file = File::open(path)?;
    loop {
        while let Some(order) = control.poll()? {
            if let Order::Halt(halt) = order {
                return Ok(Err(halt));
            }
        }
        control.socket().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut data = Vec::new();
        if (&file).take(PART_BYTES).read_to_end(&mut data)? == 0 {
            return Ok(Ok(file.metadata()?.permissions().mode() & 0o100 != 0));
        }
        control.tell(News::Data(data));
    }
}

/// Each file's path as others will get it, and its true one.
fn find(root: &Path, named: &[String]) -> Result<BTreeMap<String, PathBuf>, String> {
    let (mut found, mut waiting) = (BTreeMap::new(), named.to_vec());
    while let Some(path) = waiting.pop() {
        match examine(root, &path).map_err(|error| format!("the artifact {path:?} {error}"))? {
            Entry::File(real) => _ = found.insert(path, real),
            Entry::Folder(names) => waiting.extend(names.iter().map(|name| format!("{path}/{name}"))),
        }
        if found.len() > MAX_ARTIFACTS {
            return Err(format!(
                "its artifacts are more than the limit of {MAX_ARTIFACTS} files: pack them with tar"
            ));
        }
    }
    Ok(found)
}

enum Entry {
    File(PathBuf),
    Folder(Vec<String>),
}

fn examine(root: &Path, path: &str) -> Result<Entry, String> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound if path.contains('*') => {
            "does not exist; `*` is not expanded, so name a folder".into()
        }
        io::ErrorKind::NotFound => "does not exist".into(),
        _ => format!("cannot be read: {error}"),
    };
    if path.len() > MAX_ARTIFACT_PATH_BYTES {
        return Err(format!("has a path over the limit of {MAX_ARTIFACT_PATH_BYTES} bytes"));
    }
    let real = root.join(path).canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) {
        return Err("leads outside the task's folder".into());
    }
    let kind = real.metadata().map_err(unreadable)?;
    if kind.is_file() {
        return Ok(Entry::File(real));
    }
    if !kind.is_dir() || root.join(path).is_symlink() {
        return Err("is not a file, a folder or a link to a file".into());
    }
    let name = |entry: io::Result<fs::DirEntry>| {
        entry
            .map_err(unreadable)?
            .file_name()
            .into_string()
            .map_err(|_| "holds a name that is not UTF-8".into())
    };
    fs::read_dir(&real).map_err(unreadable)?.map(name).collect::<Result<_, String>>().map(Entry::Folder)
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        os::unix::{fs::symlink, net::UnixStream},
    };

    use super::*;
    use crate::{
        Stop,
        keeper::wire::{Envelope, frame},
    };

    #[test]
    fn a_stop_while_they_are_passed_on_keeps_its_own_outcome() {
        let (folder, (keeper, mut worker)) = (tempfile::tempdir().unwrap(), UnixStream::pair().unwrap());
        fs::write(folder.path().join("a"), "").unwrap();
        worker.write_all(&frame(&Envelope { order: Some(Order::Halt(Stop::Drained.into())) })).unwrap();
        let sent = send(&folder.path().canonicalize().unwrap(), &["a".into()], &mut Control::new(keeper));
        assert_eq!(sent, Err(Stop::Drained.into()));
    }

    #[test]
    fn no_path_or_link_leads_outside() {
        let folder = tempfile::tempdir().unwrap();
        let above = folder.path().canonicalize().unwrap();
        let root = above.join("work");
        fs::create_dir_all(root.join("out/deep")).unwrap();
        for file in ["private", "work/out/a", "work/out/deep/b"] {
            fs::write(above.join(file), "").unwrap();
        }
        for (link, target) in [("out/same", "a"), ("leak", "../private"), ("up", ".."), ("again", ".")] {
            symlink(target, root.join(link)).unwrap();
        }
        let find = |path: &str| find(&root, &[path.into()]).map(|found| Vec::from_iter(found.into_keys()));
        assert_eq!(find("out").unwrap(), ["out/a", "out/deep/b", "out/same"]);
        for path in ["leak", "up", "up/private", "../private"] {
            assert!(find(path).unwrap_err().contains("leads outside"), "{path}");
        }
        assert!(find("again").unwrap_err().contains("is not a file"));
        assert!(find("out/*").unwrap_err().contains("name a folder"));
    }
}
