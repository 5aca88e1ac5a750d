//! Which workflows an apply may prune.

use porpoise_schema::api::Origin;

/// Whether both are the same folder of the same repository, in whatever clones. Forks share their first commit, so the
/// remote decides where both have one.
pub(crate) fn is_same_origin(one: &Origin, other: &Origin) -> bool {
    one.folder == other.folder
        && match (&one.remote, &other.remote) {
            (Some(one), Some(other)) => one == other,
            _ => one.first_commit == other.first_commit,
        }
}

pub(crate) fn describe(origin: &Origin) -> String {
    match (&origin.remote, &origin.first_commit) {
        (Some(remote), _) => format!("{:?} of {remote}", origin.folder),
        (None, Some(commit)) => format!("{:?} of the repository that begins with {commit}", origin.folder),
        (None, None) => format!("{:?}", origin.folder),
    }
}
