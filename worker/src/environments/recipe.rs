//! What an environment is made of. A build is given only this, so nothing that its key leaves out can change it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use porpoise_proto::{File, VALUES_FOLDER};
use sha2::{Digest, Sha256};

/// The name that listed requirements get in the build's folder.
const LISTED: &str = "porpoise-requirements.txt";
/// The options that name another requirements file.
const INCLUDES: [&str; 4] = ["--requirement", "--constraint", "-r", "-c"];
const FIND_LINKS: [&str; 2] = ["--find-links", "-f"];
const EDITABLE: [&str; 2] = ["--editable", "-e"];
const ARCHIVES: [&str; 6] = [".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"];

/// A requirements file, as it is given to the installer.
#[derive(Debug, Default)]
pub(crate) struct RequirementsFile {
    pub text: String,
    digest: [u8; 32],
    /// The requirements files that it names, relative to itself.
    includes: Vec<String>,
    /// What may be the paths of wheels, projects and folders of wheels.
    paths: Vec<String>,
}

impl RequirementsFile {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut file = Self::default();
        for line in decode(bytes).lines().map(str::trim) {
            // An editable project would be a link into the build's folder, which is removed.
            let line = value_of(line, &EDITABLE).unwrap_or(line);
            file.text.extend([line, "\n"]);
            let line = line.split(" #").next().filter(|line| !line.starts_with('#')).unwrap_or_default();
            match value_of(line, &INCLUDES) {
                Some(path) => file.includes.push(path.to_owned()),
                None => file
                    .paths
                    .extend(value_of(line, &FIND_LINKS).or_else(|| local_path(line)).map(Into::into)),
            }
        }
        file.paths.retain(|path| !path.contains("://") && !path.starts_with(['/', '-', '$']));
        Self { digest: Sha256::digest(&file.text).into(), ..file }
    }
}

/// Windows' shells write UTF-16.
fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], read: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(read)))
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

fn value_of<'a>(line: &'a str, options: &[&str]) -> Option<&'a str> {
    let value = options.iter().find_map(|option| line.strip_prefix(option))?;
    Some(value.trim_start_matches('=').trim().trim_matches(['"', '\'']))
}

/// The path in a line such as `./pkg[extra]; marker` or `name @ file:a.whl --hash=...`.
fn local_path(line: &str) -> Option<&str> {
    let target = line.split(';').next()?.split(" --").next().filter(|it| !it.contains("://"))?;
    let target = target.rsplit('@').next()?;
    let path = target.split(['[', '#', '\\']).next()?.trim().trim_start_matches("file:");
    let is_path = path.starts_with('.') || path.contains('/') || ARCHIVES.iter().any(|it| path.ends_with(it));
    is_path.then_some(path)
}

/// `path` as seen from the file `from`, unless it leaves the workflow's folder. That folder is the empty path.
fn resolve(from: &str, path: &str) -> Option<String> {
    let mut parts = Vec::from_iter(from.split('/'));
    parts.pop();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

/// Which word of an `interpreter` is the Python. Those before it start it, as `nice` does.
pub(crate) fn python_position(interpreter: &[String]) -> Option<usize> {
    let is_python = |word: &String| {
        let name = word.rsplit('/').next().unwrap_or_default();
        !word.contains('=') && (name.starts_with("python") || name.starts_with("pypy"))
    };
    interpreter.iter().position(is_python)
}

pub(crate) struct Recipe {
    /// As its assignment names it. A task can change its environment, so no two projects share one.
    pub project: String,
    /// The command that starts the Python that it is made from.
    pub python: Vec<String>,
    /// The path of the requirements file to install.
    pub first: String,
    /// That and the others that it leads to, by path.
    pub texts: BTreeMap<String, Arc<RequirementsFile>>,
    /// The task's other files that they name, by path.
    pub files: BTreeMap<String, File>,
    /// The first path that they name which is none of the task's files. It may explain a failure.
    pub absent: Option<String>,
}

impl Recipe {
    /// `file` is empty if the requirements are listed. Call [`add`](Self::add) for [`first`](Self::first) next.
    pub fn new(project: &str, python: &[String], file: &str) -> Self {
        let first = if file.is_empty() { LISTED } else { file }.to_owned();
        let (project, python) = (project.to_owned(), python.to_vec());
        Self { project, python, first, texts: BTreeMap::new(), files: BTreeMap::new(), absent: None }
    }

    /// Adds a requirements file and those of `available` that it names, and gives the requirements files that it
    /// includes. One that is a URL, or lies elsewhere on the worker, is left to the installer.
    pub fn add(&mut self, path: &str, text: Arc<RequirementsFile>, available: &[File]) -> Vec<String> {
        // A project is relative to the installer's folder, and a folder of wheels to the file that names it.
        let meanings = |named: &String| [resolve("", named), resolve(path, named)].into_iter().flatten();
        let named = BTreeSet::from_iter(text.paths.iter().flat_map(meanings).map(PathBuf::from));
        let mut found = BTreeSet::new();
        for file in available.iter().filter(|it| !named.is_empty() && !it.path.starts_with(VALUES_FOLDER)) {
            for place in Path::new(&file.path).ancestors().filter(|it| named.contains(*it)) {
                found.insert(place);
                self.files.insert(file.path.clone(), file.clone());
            }
        }
        let is_absent = |named: &&String| meanings(named).all(|it| !found.contains(Path::new(&it)));
        self.absent = self.absent.take().or_else(|| text.paths.iter().find(is_absent).cloned());
        let local = text.includes.iter().filter(|it| !it.contains("://"));
        let includes = local.filter_map(|it| resolve(path, it)).collect();
        self.texts.insert(path.to_owned(), text);
        includes
    }

    /// The same for equal contents, whichever of a project's workflows they are in.
    pub fn key(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        let mut add = |kind: u8, part: &[u8]| {
            [&[kind][..], &part.len().to_le_bytes(), part].into_iter().for_each(|it| hash.update(it));
        };
        if !self.project.is_empty() {
            add(7, self.project.as_bytes());
        }
        self.python.iter().for_each(|word| add(0, word.as_bytes()));
        // Where a requirements file lies matters only to the paths in it.
        let has_paths = self.texts.len() > 1 || !self.files.is_empty();
        for (path, text) in &self.texts {
            add(1 + u8::from(*path == self.first), if has_paths { path.as_bytes() } else { b"" });
            add(3, &text.digest);
        }
        for (path, file) in &self.files {
            add(4 + u8::from(file.executable), path.as_bytes());
            add(6, &file.sha256);
        }
        hash.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [&str; 6] =
        ["deps/wheels/a.whl", "b 1.whl", "pkg/setup.py", "pkg2/setup.py", "six/x.py", ".porpoise/values/0"];

    /// With the requirements files that it includes. Each of the workflow's files holds `content`.
    fn recipe(path: &str, text: impl AsRef<[u8]>, content: u8) -> (Recipe, Vec<String>) {
        let files = FILES.map(|path| File { path: path.into(), sha256: vec![content], ..File::default() });
        let mut recipe = Recipe::new("", &["python3".into()], path);
        let includes =
            recipe.add(&recipe.first.clone(), RequirementsFile::parse(text.as_ref()).into(), &files);
        (recipe, includes)
    }

    #[test]
    fn a_build_gets_the_files_that_its_requirements_name() {
        for (line, expected) in [
            ("six>=1 ; os_name != 'a/b'  # ./pkg", &[][..]),
            ("# ./pkg", &[]),
            ("a @ https://example.test/pkg", &[]),
            ("--find-links=wheels", &FILES[..1]),
            ("b 1.whl --hash=sha256:00", &FILES[1..2]),
            ("-e ./pkg[extra]", &FILES[2..3]),
            ("name @ file:pkg/ ; os_name == 'posix'", &FILES[2..3]),
            (".", &FILES[..5]),
        ] {
            let mut expected = expected.to_vec();
            expected.sort_unstable();
            assert_eq!(Vec::from_iter(recipe("deps/r.txt", line, 0).0.files.into_keys()), expected, "{line}");
        }
        let absent = |line| recipe("", line, 0).0.absent;
        assert_eq!(
            absent("./pkg\ngit+ssh://git@example.test/a\n-f /opt/wheels\n./other"),
            Some("./other".into())
        );
        let text =
            "-r ../base.txt # all\n--constraint=pins.txt\n-r https://example.test/r.txt\n-c /etc/pins.txt";
        assert_eq!(recipe("deps/r.txt", text, 0).1, ["base.txt", "deps/pins.txt"]);
    }

    #[test]
    fn the_key_follows_the_content_and_the_project_alone() {
        let key = |path, text: &[u8], content| recipe(path, text, content).0.key();
        let wide = Vec::from_iter("\u{feff}a\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        let listed = key("", b"a\nb", 0);
        assert_eq!([key("r.txt", "\u{feff}a\r\nb\r\n".as_bytes(), 1), key("s.txt", &wide, 2)], [listed; 2]);
        assert_ne!(key("", b"a\nc", 0), listed);
        assert_ne!(key("", b"./pkg", 0), key("", b"./pkg", 1));
        assert_ne!(Recipe { project: "a".into(), ..recipe("", "a\nb", 0).0 }.key(), listed);
    }

    #[test]
    fn the_python_of_an_interpreter_is_found_behind_what_starts_it() {
        let position = |line: &str| python_position(&Vec::from_iter(line.split(' ').map(String::from)));
        let lines = ["python3.12 -u", "env A=/python nice /opt/bin/pypy3 -m python", "uv run"];
        assert_eq!(lines.map(position), [Some(0), Some(3), None]);
    }
}
