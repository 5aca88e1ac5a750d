//! Traces a Python file into workflow files, with the user's Python and the package that is built in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use porpoise_schema::api;
use serde::Deserialize;
use tempfile::TempDir;

use super::faults::{self, Fault, Invalid};

macro_rules! package {
    ($($module:literal)*) => {
        &[$((concat!($module, ".py"), include_str!(concat!("../../../sdk/python/porpoise/", $module, ".py")))),*]
    };
}

const PACKAGE: &[(&str, &str)] = package![
    "__init__" "_artifacts" "_captures" "_client" "_context" "_document" "_flow" "_future" "_gateway" "_graph"
    "_group" "_items" "_keys" "_load" "_modules" "_nested" "_params" "_places" "_results" "_scalars" "_steps"
    "_task" "_terms" "_trace" "_types" "_values" "_workflow"
];

/// It takes the place of the current folder on the path, and so of any installed copy of the package.
const START: &str = "\
import sys
if sys.version_info < (3, 9):
    sys.exit('Python 3.9 or later is needed, and %s is %s' % (sys.executable, sys.version.split()[0]))
folder = sys.argv.pop()
sys.path[:] = [folder] + [entry for entry in sys.path if entry]
del sys.argv[0]
from porpoise._load import main
main(sys.argv[0], folder)";

/// The workflows of a file, and those of other modules that they start.
#[derive(Deserialize)]
pub(super) struct Traced {
    /// The folder that `files` are relative to.
    pub root: PathBuf,
    /// Where the modules among `files` are, by their paths there.
    pub files: BTreeMap<String, PathBuf>,
    pub workflows: Vec<Document>,
}

#[derive(Deserialize)]
pub(super) struct Document {
    /// A workflow file.
    pub text: String,
    /// Where each of its lines comes from.
    places: Vec<Place>,
    pub is_imported: bool,
}

/// A file, a line and a column.
#[derive(Deserialize)]
struct Place(PathBuf, usize, usize);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Traced(Traced),
    Fault { place: Place, message: String, help: Option<String> },
}

pub(super) fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

/// Whether a file is worth importing, which runs it. A task's script must not be, so this goes by the decorator's use.
pub(super) fn may_define_workflows(text: &str) -> bool {
    let decorates = |line: &str| {
        let name = line.strip_prefix('@').and_then(|rest| rest.split(['(', ' ', '#']).next());
        name.is_some_and(|name| name.rsplit('.').next() == Some("workflow"))
    };
    let calls = |line: &str| ["= workflow(", ".workflow(", "workflow as "].iter().any(|it| line.contains(it));
    // Flyte has a decorator of the same name.
    let is_ours = text.contains("porpoise") || !text.contains("flytekit") && text.contains("\n@workflow");
    let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    is_ours && lines.any(|line| decorates(line) || calls(line))
}

/// Whether all that is wrong with a file is that tracing has found no workflow in it.
pub(super) fn defines_none(invalid: &Invalid) -> bool {
    invalid.errors.iter().all(|it| it.fault.message == "the file defines no workflow")
}

/// Some of the `files` are in the folder that comes with them. `path` has no link left in its folder.
pub(super) fn trace(path: &Path, shown: &str) -> Result<(Traced, TempDir), Invalid> {
    let failed = |message: String| {
        let help = "a Python file is imported to find its workflows; --python chooses the interpreter";
        Invalid::whole(shown, message, Some(help.into()))
    };
    let folder = unpack().map_err(|error| failed(format!("cannot write a temporary folder: {error}")))?;
    let status = Command::new("python3")
        .args(["-B", "-c", START])
        .args([path, folder.path()])
        // So that a loop over a set gives the same workflow each time.
        .env("PYTHONHASHSEED", "0")
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .map_err(|error| failed(format!("cannot run python3: {error}")))?;
    let report = fs::read(folder.path().join("report.json"))
        .map_err(|_| failed(format!("Python ended before it had traced the file ({status})")))?;
    match serde_json::from_slice(&report) {
        Ok(Report::Traced(traced)) => Ok((traced, folder)),
        Ok(Report::Fault { place, message, help }) => {
            Err(Invalid { file: shown.to_owned(), errors: vec![place.fault(path, message, help)] })
        }
        Err(error) => Err(failed(format!("cannot understand the trace: {error}"))),
    }
}

fn unpack() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("porpoise-trace-").tempdir()?;
    let package = folder.path().join("porpoise");
    fs::create_dir(&package)?;
    PACKAGE.iter().try_for_each(|(name, text)| fs::write(package.join(name), text))?;
    Ok(folder)
}

impl Document {
    /// Moves a fault of its text to the Python that the line came from.
    pub fn locate(&self, api::Fault { line, message, help, .. }: api::Fault, traced: &Path) -> Fault {
        let whole = Place(traced.to_owned(), 0, 0);
        line.checked_sub(1)
            .and_then(|index| self.places.get(index))
            .unwrap_or(&whole)
            .fault(traced, message, help)
    }
}

impl Place {
    fn fault(&self, traced: &Path, message: String, help: Option<String>) -> Fault {
        let &Self(ref file, line, column) = self;
        let mut fault =
            Fault::new(api::Fault { line, column, message, help }, &fs::read(file).unwrap_or_default());
        if file != traced {
            fault.file = Some(faults::shown(file));
        }
        fault
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_module_of_the_package_is_built_in() {
        let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../sdk/python/porpoise")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        let modules: BTreeSet<_> = names.filter(|name| name.ends_with(".py")).collect();
        assert_eq!(modules, PACKAGE.iter().map(|(name, _)| name.to_string()).collect());
    }
}
