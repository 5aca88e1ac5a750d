//! Finds the files that an attempt leaves behind, and passes them to the worker.
//!
//! The supervisor reads them with the task's own rights, once all the task's processes have gone. A link is kept
//! as a copy of what it leads to, so it is usable even where its target is no artifact.

mod pattern;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, os::unix::fs::PermissionsExt};

use porpoise_proto::{MAX_ARTIFACT_PATH_BYTES, MAX_ARTIFACTS};

pub(crate) use self::pattern::expand;
use super::control::Control;
use super::protocol::{Event, Instruction, Termination};

const PART_BYTES: u64 = 256 << 10;
/// Links can multiply folders without end, and those that are empty meet no limit on files.
const MAX_LINKED_FOLDERS: usize = 10_000;
const OUTSIDE: &str = "leads outside the task's folder";

/// Each of `sets` is a folder and what is named in it. An error is how the attempt ends instead.
pub(super) fn send(sets: &[(&Path, &[String])], control: &mut Control) -> Result<(), Termination> {
    let mut found = BTreeMap::new();
    for (root, named) in sets {
        found.extend(find(root, named)?);
    }
    if found.len() > MAX_ARTIFACTS {
        return Err(too_many(&format!("{MAX_ARTIFACTS} files")).into());
    }
    for (path, real) in found {
        let executable =
            send_content(&real, control).map_err(|error| format!("the artifact {path:?}: {error}"))??;
        control.send(Event::Artifact(porpoise_proto::File { path, executable, ..Default::default() }));
    }
    Ok(())
}

/// Says whether the file is executable, unless the attempt is stopped meanwhile.
fn send_content(path: &Path, control: &mut Control) -> io::Result<Result<bool, Termination>> {
    let file = File::open(path)?;
    loop {
        while let Some(instruction) = control.poll()? {
            if let Instruction::Terminate(termination) = instruction {
                return Ok(Err(termination));
            }
        }
        control.socket().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut data = Vec::new();
        if (&file).take(PART_BYTES).read_to_end(&mut data)? == 0 {
            return Ok(Ok(file.metadata()?.permissions().mode() & 0o100 != 0));
        }
        control.send(Event::ArtifactData(data));
    }
}

/// A path that is yet to be looked at.
struct Pending {
    path: String,
    /// The true paths of the folders that were entered on the way to it.
    above: Vec<PathBuf>,
    /// One of those was entered twice, through a link that leads back to it.
    has_looped: bool,
}

/// Each file's path as others will get it, and its true one.
fn find(root: &Path, named: &[String]) -> Result<BTreeMap<String, PathBuf>, String> {
    let refusal = |path: &str, why: String| format!("the artifact {path:?} {why}");
    let (mut found, mut waiting, mut linked) = (BTreeMap::new(), Vec::new(), 0);
    for text in named {
        let paths = pattern::expand(root, text).map_err(|why| refusal(text, why))?;
        waiting.extend(paths.into_iter().map(|path| Pending { path, above: Vec::new(), has_looped: false }));
    }
    while let Some(Pending { path, mut above, has_looped }) = waiting.pop() {
        match examine(root, &path).map_err(|why| refusal(&path, why))? {
            Entry::File(real) => _ = found.insert(path, real),
            Entry::Folder(real, names) => {
                let loops =
                    root.join(&path).is_symlink() && above.iter().any(|folder| folder.starts_with(&real));
                if loops && has_looped {
                    continue;
                }
                linked += usize::from(real != root.join(&path));
                above.push(real);
                waiting.extend(names.iter().map(|name| Pending {
                    path: format!("{path}/{name}"),
                    above: above.clone(),
                    has_looped: has_looped || loops,
                }));
            }
        }
        let excess = if found.len() > MAX_ARTIFACTS {
            format!("{MAX_ARTIFACTS} files")
        } else if linked > MAX_LINKED_FOLDERS {
            format!("{MAX_LINKED_FOLDERS} folders behind links")
        } else {
            continue;
        };
        return Err(too_many(&excess));
    }
    Ok(found)
}

fn too_many(limit: &str) -> String {
    format!("its artifacts are more than the limit of {limit}: pack them with tar")
}

enum Entry {
    File(PathBuf),
    Folder(PathBuf, Vec<String>),
}

fn examine(root: &Path, path: &str) -> Result<Entry, String> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => match fs::read_link(root.join(path)) {
            Ok(target) => format!("is a link to {target:?}, which does not exist"),
            Err(_) => "does not exist".into(),
        },
        _ => format!("cannot be read: {error}"),
    };
    if path.len() > MAX_ARTIFACT_PATH_BYTES {
        return Err(format!("has a path over the limit of {MAX_ARTIFACT_PATH_BYTES} bytes"));
    }
    let real = root.join(path).canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) {
        return Err(OUTSIDE.into());
    }
    let kind = real.metadata().map_err(unreadable)?;
    if kind.is_file() {
        return Ok(Entry::File(real));
    }
    if !kind.is_dir() {
        return Err("is not a file or a folder".into());
    }
    let name = |entry: io::Result<fs::DirEntry>| {
        entry
            .map_err(unreadable)?
            .file_name()
            .into_string()
            .map_err(|_| "holds a name that is not UTF-8".into())
    };
    let names = fs::read_dir(&real).map_err(unreadable)?.map(name).collect::<Result<_, String>>()?;
    Ok(Entry::Folder(real, names))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::{fs::symlink, net::UnixStream};

    use super::*;
    use crate::session::Stop;
    use crate::supervisor::protocol::{InstructionFrame, frame};

    #[test]
    fn a_stop_while_they_are_passed_on_keeps_its_own_outcome() {
        let (folder, (supervisor, mut worker)) = (tempfile::tempdir().unwrap(), UnixStream::pair().unwrap());
        fs::write(folder.path().join("a"), "").unwrap();
        worker
            .write_all(&frame(&InstructionFrame {
                instruction: Some(Instruction::Terminate(Stop::Drained.into())),
            }))
            .unwrap();
        let sent =
            send(&[(&folder.path().canonicalize().unwrap(), &["a".into()])], &mut Control::new(supervisor));
        assert_eq!(sent, Err(Stop::Drained.into()));
    }

    /// A task's folder, beside a file that is `private`. A target that starts with `/` is from that folder.
    struct Layout {
        _above: tempfile::TempDir,
        root: PathBuf,
    }

    impl Layout {
        fn new(files: &str, links: &[(&str, &str)]) -> Self {
            let above = tempfile::tempdir().unwrap();
            let root = above.path().canonicalize().unwrap().join("work");
            let place = |path: &str| {
                fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
                root.join(path)
            };
            files.split(' ').chain(["../private"]).for_each(|file| fs::write(place(file), "").unwrap());
            for (link, target) in links {
                let target = target.strip_prefix('/').map_or_else(|| target.into(), |inner| root.join(inner));
                symlink(target, place(link)).unwrap();
            }
            Self { _above: above, root }
        }

        /// The paths that are kept, or the reason for a refusal.
        fn find(&self, path: &str) -> String {
            let found = find(&self.root, &[path.into()]);
            found.map_or_else(|reason| reason, |found| Vec::from_iter(found.into_keys()).join(" "))
        }
    }

    #[test]
    fn no_path_link_or_pattern_leads_outside() {
        let links = [("leak", "../private"), ("up", ".."), ("again", "."), ("out/via", "../leak")];
        let layout = Layout::new("out/a", &links);
        for path in
            ["leak", "up", "up/private", "../private", "again", "out", "l*", "up/p*", "*/private", "up/**/x"]
        {
            assert!(layout.find(path).contains("leads outside"), "{path}: {}", layout.find(path));
        }
        assert_eq!(layout.find("**/a"), "out/a");
    }

    #[test]
    fn a_link_that_stays_inside_is_kept_as_what_it_leads_to() {
        let links = [
            ("out/latest", "v2"),
            ("out/current", "latest"),
            ("out/bin/tool", "../v2/a"),
            ("out/shared", "../lib"),
            ("out/whole", "/lib"),
            ("broken", "v3"),
            ("knot", "knot"),
        ];
        let layout = Layout::new("out/v2/a lib/b", &links);
        assert_eq!(
            layout.find("out"),
            "out/bin/tool out/current/a out/latest/a out/shared/b out/v2/a out/whole/b"
        );
        assert_eq!(layout.find("out/current"), "out/current/a");
        assert_eq!(layout.find("broken"), r#"the artifact "broken" is a link to "v3", which does not exist"#);
        assert!(layout.find("knot").contains("cannot be read"));
    }

    #[test]
    fn a_link_to_a_folder_above_it_is_followed_once() {
        let layout = Layout::new("out/a out/sub/b", &[("out/here", "."), ("out/sub/top", "..")]);
        assert_eq!(
            layout.find("out"),
            "out/a out/here/a out/here/sub/b out/sub/b out/sub/top/a out/sub/top/sub/b"
        );
    }

    #[test]
    fn links_that_multiply_empty_folders_meet_a_limit() {
        let pair =
            |level: u32| ["a", "b"].map(|name| (format!("{level}/{name}"), format!("../{}", level + 1)));
        let links = Vec::from_iter((0..30).flat_map(pair));
        let layout = Layout::new("x", &Vec::from_iter(links.iter().map(|(link, to)| (&**link, &**to))));
        fs::create_dir(layout.root.join("30")).unwrap();
        assert!(layout.find("0").contains("10000 folders behind links"));
    }

    #[test]
    fn patterns_match_as_in_a_shell() {
        let files = "a.json b.json é.json B.JSON .env.json 1.csv [1].csv out/c.json out/deep/d.json out/.git/e.json x[1]/f";
        let layout = Layout::new(files, &[("latest", "out/deep")]);
        for (pattern, expected) in [
            ("*.json", "a.json b.json é.json"),
            ("**.json", "a.json b.json é.json"),
            ("?.json", "a.json b.json é.json"),
            (".*.json", ".env.json"),
            ("[a-b].json", "a.json b.json"),
            ("[!ab].json", "é.json"),
            ("[^ab].json", "é.json"),
            ("[[:digit:]].csv", "1.csv"),
            ("[1].csv", "[1].csv"),
            ("x[1]/*", "x[1]/f"),
            ("*/*.json", "latest/d.json out/c.json"),
            ("**/[b-e].json", "b.json out/c.json out/deep/d.json"),
            ("out/**", "out/c.json out/deep/d.json"),
            ("o*", "out/.git/e.json out/c.json out/deep/d.json"),
        ] {
            assert_eq!(layout.find(pattern), expected, "{pattern}");
        }
        for pattern in ["*.pdf", "absent/**", "absent/**/a", "a.json/*", "a[.json"] {
            assert!(
                layout.find(pattern).ends_with("it matches nothing"),
                "{pattern}: {}",
                layout.find(pattern)
            );
        }
    }
}
