//! An attempt's folder: its script, input and output files, and `work/`, which it starts in.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::{ffi::OsStrExt, process::CommandExt};
use std::path::{Component, Path, PathBuf};
use std::{ffi::OsStr, process::Command};

use porpoise_proto::MAX_OUTPUTS_BYTES;
use rustix::fs::OFlags;

use super::protocol::Spec;
use crate::fitness::{AttemptError, Fault};
use crate::machine::resolve_program;

/// The part of the attempt's folder that holds the workflow's files.
pub(crate) const FILES: &str = "work";
const INPUT: &str = "input.json";
const OUTPUT: &str = "output";
/// Linux's `MAX_ARG_STRLEN` with 4 KiB pages: `NAME=value` and its closing NUL.
const MAX_VARIABLE_BYTES: usize = 128 << 10;

/// Removed when dropped.
pub(super) struct Folder {
    path: PathBuf,
    /// Still readable if the folder is deleted while the task runs.
    output: Option<File>,
}

impl Folder {
    pub fn new(spec: &Spec) -> Self {
        Self { path: OsStr::from_bytes(&spec.folder).into(), output: None }
    }

    /// The worker's folder for attempts.
    pub fn parent(&self) -> &Path {
        self.path.parent().expect("an attempt's folder is in the worker's")
    }

    /// Fills the folder and returns the command to run and the true path of the folder that it runs in.
    pub fn prepare(&mut self, spec: &Spec) -> Result<(Command, PathBuf), AttemptError> {
        let (work, script) = (self.path.join(FILES), self.path.join(&spec.script_name));
        let (input, output) = (self.path.join(INPUT), self.path.join(OUTPUT));
        let made = fs::create_dir(&self.path)
            .and_then(|()| fs::create_dir(&work))
            .and_then(|()| fs::write(&script, &spec.script))
            .and_then(|()| fs::write(&input, &spec.input_json))
            .and_then(|()| File::create_new(&output));
        self.output = Some(made.map_err(|error| Fault::unwritable(self.parent(), &error))?);
        for file in &spec.files {
            place(Path::new(OsStr::from_bytes(&spec.blobs)), file, &work).map_err(|error| {
                let fault = Fault::disk(format_args!("place the file {}", file.path), &error);
                if is_bad_path(&error) { AttemptError::Task(fault.cause) } else { fault.into() }
            })?;
        }
        let workdir = if spec.workdir.is_empty() { &work } else { Path::new(&spec.workdir) };
        // Starting the process would give the same error for this as for a missing interpreter.
        let real = fs::metadata(workdir.join("."))
            .and_then(|_| if spec.workdir.is_empty() { Ok(work.clone()) } else { workdir.canonicalize() })
            .map_err(|error| format!("cannot enter the workdir {}: {error}", workdir.display()))?;

        let (program, arguments) =
            spec.interpreter.split_first().expect("every task type has an interpreter");
        let env = spec.env.iter().map(|entry| variable(entry)).collect::<Result<Vec<_>, _>>()?;
        // Left to search another PATH, the standard library would fork, which costs far more than `posix_spawn`.
        let path = env.iter().rfind(|(name, _)| *name == "PATH");
        let found = path.and_then(|(_, path)| resolve_program(program, path));
        let mut command = Command::new(found.unwrap_or_else(|| program.into()));
        command.arg0(program).args(arguments).arg(script).current_dir(workdir).env_clear().envs(env);
        command.env("PORPOISE_INPUT", input).env("PORPOISE_OUTPUT", output).env("PORPOISE_FILES", &work);
        Ok((command, real))
    }

    /// The output file, up to one byte past its limit. One that the task removed is empty.
    pub fn read_output(&mut self) -> Result<Vec<u8>, String> {
        let mut read = || {
            // Opening a named pipe would otherwise wait for a writer for ever.
            let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
            let opened = OpenOptions::new().read(true).custom_flags(flags).open(self.path.join(OUTPUT));
            let file =
                opened.or_else(|error| self.output.take().filter(|_| !self.path.exists()).ok_or(error))?;
            let mut bytes = Vec::new();
            file.take(MAX_OUTPUTS_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            io::Result::Ok(bytes)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| format!("cannot read PORPOISE_OUTPUT as a plain file: {error}")),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Some tools leave read-only folders. What cannot be removed goes with the worker's own folder.
        if fs::remove_dir_all(&self.path).is_err() {
            let _ = make_writable(&self.path);
            let _ = fs::remove_dir_all(&self.path);
        }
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

fn variable(entry: &[u8]) -> Result<(&OsStr, &OsStr), String> {
    let mut parts = entry.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if entry.contains(&0) {
        Err(format!("the variable {} holds a NUL character; read it from PORPOISE_INPUT", name.display()))
    } else if entry.len() >= MAX_VARIABLE_BYTES {
        Err(format!(
            "the variable {} is over the limit of 128 KiB; read it from PORPOISE_INPUT",
            name.display()
        ))
    } else {
        Ok((name, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn a_variable_that_no_process_could_get_is_refused_by_name() {
        let entry = |length: usize| format!("big={}", "=".repeat(length - 4)).into_bytes();
        assert_eq!(variable(&entry(MAX_VARIABLE_BYTES - 1)).unwrap().0, "big");
        assert!(variable(&entry(MAX_VARIABLE_BYTES)).unwrap_err().contains("big is over"));
        assert!(variable(b"odd=a\0b").unwrap_err().contains("odd holds a NUL"));
    }
}
