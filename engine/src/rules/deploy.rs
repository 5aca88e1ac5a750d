//! Which workflows an apply may prune.

use porpoise_schema::api::{Apply, Origin};
use porpoise_schema::record::Member;

/// Whether both are the same folder of the same repository, in whatever clones. Forks share their first commit, so the
/// remote decides where both have one.
pub(crate) fn is_same_origin(one: &Origin, other: &Origin) -> bool {
    one.folder == other.folder
        && match (&one.remote, &other.remote) {
            (Some(one), Some(other)) => one == other,
            _ => one.first_commit == other.first_commit,
        }
}

/// What to say if this apply stores a workflow that another set, repository or folder has stored.
pub(crate) fn takeover(earlier: &Member, request: &Apply) -> Option<String> {
    if Some(&earlier.set) != request.set.as_ref() {
        return Some(format!("it moves here from the set {:?}", earlier.set));
    }
    let other = earlier
        .origin
        .as_ref()
        .filter(|it| request.origin.as_ref().is_some_and(|own| !is_same_origin(it, own)))?;
    Some(format!("it takes the place of one from another repository or folder, {}", describe(other)))
}

pub(crate) fn describe(origin: &Origin) -> String {
    match (&origin.remote, &origin.first_commit) {
        (Some(remote), _) => format!("{:?} of {remote}", origin.folder),
        (None, Some(commit)) => format!("{:?} of the repository that begins with {commit}", origin.folder),
        (None, None) => format!("{:?}", origin.folder),
    }
}
