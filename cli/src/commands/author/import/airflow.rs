//! Has the user's own Airflow load a folder of DAGs.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use porpoise_importer::airflow::{DESCRIBE, Described, RUNTIME, SourceFile};
use porpoise_schema::units::format_size;

use crate::error::{Context, Error, Result};
use crate::terminal::text;

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_DEPTH: usize = 32;
/// How much of the end of Python's output is shown if it fails.
const LINES_SHOWN: usize = 12;

pub(super) fn describe(python: &Path, dags: &Path) -> Result<Described> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [script, result, log] = ["describe.py", "result.json", "log"].map(|name| scratch.path().join(name));
    let prepare = || {
        fs::create_dir(scratch.path().join("porpoise_airflow"))?;
        RUNTIME.iter().try_for_each(|(path, source)| fs::write(scratch.path().join(path), source))?;
        fs::write(&script, DESCRIBE)?;
        fs::File::create(&log).and_then(|log| Ok((log.try_clone()?, log)))
    };
    let (out, errors) = prepare().context("cannot write a temporary folder")?;
    let [shown, with] = [dags, python].map(|path| text::clean(&path.display().to_string()));
    eprintln!("Loading {shown} with the Airflow of {with}. That runs its Python files, as Airflow does.");
    let mut command = Command::new(python);
    command.arg("-B").args([&script, dags, &result]).stdin(Stdio::null()).stdout(out).stderr(errors);
    let status = command.status().input(format_args!("cannot run {with}"))?;
    let Ok(json) = fs::read(&result) else {
        let log = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
        if log.contains("No module named 'airflow'") {
            return Err(Error::Input(format!(
                "{with} has no Airflow: name the Python that has, with --python"
            )));
        }
        let lines = Vec::from_iter(log.lines().map(text::clean));
        let end = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        return Err(Error::Failed(format!(
            "Airflow could not load the DAGs, and ended with {status}:\n{end}"
        )));
    };
    Described::read(&json).map_err(|error| Error::Failed(error.to_string()))
}

/// All but hidden files and Python's caches, in the order of their paths. A file stands for itself.
pub(super) fn read_folder(dags: &Path, out: &Path) -> Result<Vec<SourceFile>> {
    let out = std::path::absolute(out).input("--out names no folder")?;
    let within = out.ancestors().find_map(|it| it.canonicalize().ok());
    if within.zip(dags.canonicalize().ok()).is_some_and(|(out, dags)| out.starts_with(dags)) {
        let why = "--out is inside the folder of DAGs, where Airflow would load the copies too";
        return Err(Error::Input(why.into()));
    }
    let (mut files, mut bytes) = (Vec::new(), 0);
    let own = if dags.is_dir() {
        String::new()
    } else {
        dags.file_name().unwrap_or_default().display().to_string()
    };
    let mut line = vec![(dags.to_owned(), own)];
    while let Some((place, path)) = line.pop() {
        let unreadable = format_args!("cannot read {}", place.display());
        let found = match fs::metadata(&place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && place != dags => continue,
            found => found.input(unreadable)?,
        };
        bytes += found.len();
        if files.len() == MAX_FILES || bytes > MAX_BYTES || path.matches('/').count() > MAX_DEPTH {
            let limit = format!("{MAX_FILES} files, {} or {MAX_DEPTH} levels", format_size(MAX_BYTES));
            return Err(Error::Input(format!("{} is copied, and has more than {limit}", dags.display())));
        } else if found.is_file() {
            files.push(SourceFile { path, bytes: fs::read(&place).input(unreadable)? });
        } else if found.is_dir() {
            for entry in
                fs::read_dir(&place).and_then(Iterator::collect::<io::Result<Vec<_>>>).input(unreadable)?
            {
                let name = entry.file_name().display().to_string();
                if !name.starts_with('.') && name != "__pycache__" {
                    line.push((entry.path(), if path.is_empty() { name } else { format!("{path}/{name}") }));
                }
            }
        }
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(files)
}
