//! An attempt's folder: its script, input and output files, and `work/`, which it starts in.
//!
//! Making and removing one costs more than a whole call may, so one that an attempt has left untouched can serve the next.

mod stamps;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use porpoise_proto::{MAX_OUTPUTS_BYTES, VALUES_FOLDER};
use rustix::fs::OFlags;

use self::stamps::Stamps;
use super::protocol::Spec;
use crate::fitness::{AttemptError, Fault, probe};

/// The part of the attempt's folder that holds the workflow's files.
pub(crate) const FILES: &str = "work";
pub(super) const INPUT: &str = "input.json";
pub(super) const OUTPUT: &str = "output";
/// A folder that has stood for longer is looked at again before it is used: a cleaner of old files may have come by.
const TRUSTED_FOR: Duration = Duration::from_millis(10);

const MAX_PADDING: usize = 1024;

/// Removed when dropped.
pub(super) struct Folder {
    /// Where it is between attempts.
    own_path: PathBuf,
    path: PathBuf,
    /// The true path of the folder that the attempt runs in.
    workdir: PathBuf,
    /// Whether there may be anything at `path`.
    is_made: bool,
    contents: Option<Contents>,
}

struct Contents {
    project: String,
    files: Vec<porpoise_proto::File>,
    script_name: String,
    script: Rewritable,
    input: Rewritable,
    /// Still readable if the folder is deleted while the task runs.
    output: File,
    stamps: Stamps,
    checked: Instant,
}

struct Rewritable {
    file: File,
    length: usize,
}

impl Rewritable {
    fn create(path: &Path, content: &[u8]) -> io::Result<Self> {
        let mut created = Self { file: File::create_new(path)?, length: 0 };
        created.write(content).map(|()| created)
    }

    fn write(&mut self, content: &[u8]) -> io::Result<()> {
        self.file.write_all_at(content, 0)?;
        if content.len() < self.length {
            self.file.set_len(content.len() as u64)?;
        }
        self.length = content.len();
        Ok(())
    }

    /// Shortening a file costs several times as much as writing it, and JSON may end in spaces.
    fn write_padded(&mut self, json: &[u8]) -> io::Result<()> {
        match self.length.checked_sub(json.len()) {
            Some(spare @ 1..=MAX_PADDING) => self.write(&[json, &[b' '; MAX_PADDING][..spare]].concat()),
            _ => self.write(json),
        }
    }

    /// Its content is replaced anyway, so only what would outlast that counts.
    fn is_intact(&self) -> bool {
        stamps::is_sole_and_readable(&self.file, self.length)
    }
}

impl Folder {
    pub fn new(own_path: PathBuf) -> Self {
        Self { path: own_path.clone(), own_path, workdir: PathBuf::new(), is_made: false, contents: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn workdir(&self) -> &Path {
        &self.workdir
    }

    /// The worker's folder for attempts.
    pub fn parent(&self) -> &Path {
        self.path.parent().expect("an attempt's folder is in the worker's")
    }

    pub fn is_kept(&self) -> bool {
        self.contents.is_some()
    }

    pub fn holds(&self, files: &[porpoise_proto::File]) -> bool {
        self.contents.as_ref().is_some_and(|contents| contents.files == files)
    }

    /// Makes it what `spec` asks for. A host that `is_running` has read its script already.
    pub fn prepare(&mut self, spec: &Spec, is_running: bool) -> Result<(), AttemptError> {
        let path = Path::new(OsStr::from_bytes(&spec.folder));
        if self.reuse(spec, path, is_running).is_none() {
            self.remove();
            (self.path, self.is_made) = (path.into(), true);
            self.contents = Some(self.fill(spec)?);
        }
        self.workdir = match Path::new(&spec.workdir) {
            _ if spec.workdir.is_empty() => self.path.join(FILES),
            // Starting the process would give the same error for this as for a missing interpreter.
            workdir => (fs::metadata(workdir.join(".")).and_then(|_| workdir.canonicalize()))
                .map_err(|error| format!("cannot enter the workdir {}: {error}", workdir.display()))?,
        };
        Ok(())
    }

    fn reuse(&mut self, spec: &Spec, path: &Path, is_running: bool) -> Option<()> {
        let kept = self
            .contents
            .as_ref()
            .filter(|it| it.project == spec.project && it.script_name == spec.script_name)?;
        let is_trusted = kept.checked.elapsed() < TRUSTED_FOR;
        // Making a new one shows what is wrong with a disk before the task has started.
        let mut is_sound = || is_trusted || self.is_untouched() && !probe::disk_is_doubtful(&self.path);
        (is_sound() && self.holds(&spec.files)).then_some(())?;
        self.move_to(path).ok()?;
        let contents = self.contents.as_mut()?;
        if is_running {
            return contents.input.write_padded(&spec.input_json).ok();
        }
        contents.script.write(&spec.script).and_then(|()| contents.input.write(&spec.input_json)).ok()
    }

    fn fill(&self, spec: &Spec) -> Result<Contents, AttemptError> {
        let work = self.path.join(FILES);
        let unwritable = |error| Fault::unwritable(self.parent(), &error);
        let make = || {
            fs::create_dir(&self.path)?;
            fs::create_dir(&work)?;
            let script = Rewritable::create(&self.path.join(&spec.script_name), &spec.script)?;
            let input = Rewritable::create(&self.path.join(INPUT), &spec.input_json)?;
            Ok((script, input, File::create_new(self.path.join(OUTPUT))?))
        };
        let (script, input, output) = make().map_err(unwritable)?;
        let mut made = BTreeSet::from([FILES, OUTPUT].map(PathBuf::from));
        for file in &spec.files {
            place(Path::new(OsStr::from_bytes(&spec.blobs)), file, &work).map_err(|error| {
                let fault = Fault::file("place", &file.path, &error);
                if is_bad_path(&error) { AttemptError::Task(fault.into_reason()) } else { fault.into() }
            })?;
            made.extend(Path::new(&file.path).ancestors().map(|path| Path::new(FILES).join(path)));
        }
        let stamps = Stamps::set(&self.path, made).map_err(unwritable)?;
        let (project, files, script_name) =
            (spec.project.clone(), spec.files.clone(), spec.script_name.clone());
        Ok(Contents { project, files, script_name, script, input, output, stamps, checked: Instant::now() })
    }

    fn move_to(&mut self, path: &Path) -> io::Result<()> {
        if self.path != path {
            fs::rename(&self.path, path)?;
            self.path = path.into();
        }
        Ok(())
    }

    /// Whether all in it is as it was made.
    pub fn is_untouched(&mut self) -> bool {
        self.contents.as_mut().is_some_and(|contents| {
            contents.checked = Instant::now();
            contents.stamps.are_unchanged() && contents.input.is_intact() && contents.script.is_intact()
        })
    }

    /// The files that have been read since they were placed. A `noatime` mount shows none.
    pub fn read_files(&self) -> impl Iterator<Item = &porpoise_proto::File> {
        self.contents.iter().flat_map(|contents| {
            contents.files.iter().filter(|file| contents.stamps.was_read(&Path::new(FILES).join(&file.path)))
        })
    }

    /// The paths in [`VALUES_FOLDER`] that the attempt was not given.
    pub fn new_values(&self) -> Vec<String> {
        let given = BTreeSet::from_iter(self.contents.iter().flat_map(|it| &it.files).map(|file| &file.path));
        let entries = fs::read_dir(self.path.join(FILES).join(VALUES_FOLDER)).into_iter().flatten().flatten();
        let paths = entries.map(|entry| format!("{VALUES_FOLDER}/{}", entry.file_name().display()));
        paths.filter(|path| !given.contains(path)).collect()
    }

    /// The output file, up to one byte past its limit. One that the task removed is empty.
    pub fn read_output(&self) -> Result<Vec<u8>, String> {
        let read = || {
            // Opening a named pipe would otherwise wait for a writer for ever.
            let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
            let opened = OpenOptions::new().read(true).custom_flags(flags).open(self.path.join(OUTPUT));
            let held = self.contents.as_ref().map(|contents| &contents.output);
            let file =
                opened.or_else(|error| held.filter(|_| !self.path.exists()).ok_or(error)?.try_clone())?;
            let mut bytes = Vec::new();
            file.take(MAX_OUTPUTS_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            io::Result::Ok(bytes)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| format!("cannot read PORPOISE_OUTPUT as a plain file: {error}")),
        }
    }

    /// Keeps an untouched folder for the next attempt, away from the path that the last one knew. It holds no room
    /// on a disk that has little.
    pub fn keep(&mut self) {
        if probe::ample_space(&self.path).is_err() || self.move_to(&self.own_path.clone()).is_err() {
            self.remove();
        }
    }

    pub fn remove(&mut self) {
        self.contents = None;
        // Some tools leave read-only folders. What cannot be removed goes with the worker's own folder.
        if std::mem::take(&mut self.is_made) && fs::remove_dir_all(&self.path).is_err() {
            let _ = make_writable(&self.path);
            let _ = fs::remove_dir_all(&self.path);
        }
    }

    /// Whether the last attempt left something at its own path that cannot be removed.
    pub fn is_blocked(&self) -> bool {
        self.contents.is_none() && self.own_path.symlink_metadata().is_ok()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Whether a file could not be placed because of its path, which would be the same on any worker.
fn is_bad_path(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, IsADirectory, NotADirectory};
    matches!(error.kind(), AlreadyExists | InvalidFilename | InvalidInput | IsADirectory | NotADirectory)
}

fn make_writable(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        fs::read_dir(path)?.try_for_each(|entry| make_writable(&entry?.path()))?;
    }
    Ok(())
}

/// A copy and not a link, so that a task that edits its file does not edit the next task's.
fn place(blobs: &Path, file: &porpoise_proto::File, work: &Path) -> io::Result<()> {
    if !Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "its path leaves the attempt's folder"));
    }
    let target = work.join(&file.path);
    fs::create_dir_all(target.parent().unwrap_or(work))?;
    let mode = if file.executable { 0o777 } else { 0o666 };
    let mut copy = OpenOptions::new().write(true).create_new(true).mode(mode).open(target)?;
    io::copy(&mut File::open(blobs.join(hex::encode(&file.sha256)))?, &mut copy).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_kept_only_for_its_own_project() {
        let parent = tempfile::tempdir().unwrap();
        let mut folder = Folder::new(parent.path().join("own"));
        let path = parent.path().join("attempt");
        let mut prepare = |project: &str| {
            let (script_name, project) = ("script".into(), project.into());
            let spec =
                Spec { folder: path.as_os_str().as_bytes().into(), script_name, project, ..Spec::default() };
            folder.prepare(&spec, false).unwrap();
            // While it is open, no other file gets its number.
            File::open(path.join(OUTPUT)).unwrap()
        };
        let [first, again, other] = ["a", "a", "b"].map(&mut prepare);
        let inode = |file: &File| std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap());
        assert!(inode(&first) == inode(&again) && inode(&first) != inode(&other));
    }

    #[test]
    fn a_file_cannot_be_placed_outside_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().join("outside");
        for path in ["../outside", outside.to_str().unwrap()] {
            let file = porpoise_proto::File { path: path.into(), ..Default::default() };
            let error = place(folder.path(), &file, &folder.path().join(FILES)).unwrap_err();
            assert!(error.to_string().contains("leaves") && !outside.exists(), "{error}");
        }
    }
}
