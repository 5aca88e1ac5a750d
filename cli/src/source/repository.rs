//! The repository that a workflow file is in: how far its paths may lead, and how its clones know each other.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use porpoise_schema::api::Origin;

pub(super) fn git_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

/// What `include` and `files` may reach from `folder`. Outside git that is the current folder if it is above, or else the one
/// that was `given` to the command. No link is left in any of these paths.
pub(super) fn root(folder: &Path, given: Option<&Path>) -> PathBuf {
    let current = || Path::new(".").canonicalize().ok().filter(|it| given.unwrap_or(folder).starts_with(it));
    git_root(folder).map(Into::into).or_else(current).unwrap_or_else(|| given.unwrap_or(folder).into())
}

/// `folder` has no link left in its path.
pub fn origin(folder: &Path) -> Origin {
    let git = |args: &[&str]| {
        let output =
            Command::new("git").args(args).current_dir(folder).stderr(Stdio::null()).output().ok()?;
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .last()
            .filter(|_| output.status.success())
            .map(String::from)
    };
    let remote = git(&["config", "--get", "remote.origin.url"]).and_then(|url| host_and_path(&url));
    let first_commit = git(&["rev-list", "--max-parents=0", "HEAD"]);
    let inside = git_root(folder).filter(|_| remote.is_some() || first_commit.is_some());
    let path = inside.and_then(|root| Some(Path::new(".").join(folder.strip_prefix(root).ok()?)));
    Origin { folder: path.as_deref().unwrap_or(folder).display().to_string(), remote, first_commit }
}

/// The same over HTTPS and SSH, and without the credentials that CI puts there. `None` for a path on this machine.
fn host_and_path(remote: &str) -> Option<String> {
    let url = match remote.split_once(':') {
        Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
            format!("ssh://{host}/{path}")
        }
        _ => remote.into(),
    };
    let url = reqwest::Url::parse(&url).ok()?;
    let path = url.path().trim_matches('/').trim_end_matches(".git");
    Some(format!("{}/{path}", url.host_str()?).to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::host_and_path;

    #[test]
    fn a_remote_is_the_same_however_it_is_reached() {
        for remote in [
            "git@example.com:Team/flows.git",
            "ssh://git@example.com:2222/team/flows.git",
            "https://ci:secret@example.com/team/flows/",
        ] {
            assert_eq!(host_and_path(remote).as_deref(), Some("example.com/team/flows"), "{remote}");
        }
        for local in ["/srv/git/flows.git", "../flows", "file:///srv/flows"] {
            assert_eq!(host_and_path(local), None, "{local}");
        }
    }
}
