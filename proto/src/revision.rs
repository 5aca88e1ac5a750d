//! Which gateways and workers can work together.

use crate::Revision;

/// This build's version, which is for people. Only the revision decides.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const REVISION: Revision = Revision { own: 2, oldest_peer: 1 };
const UNSTATED: Revision = Revision { own: 1, oldest_peer: 1 };

/// Whether a worker of this revision reads `Assignment.project`. One that does not would share environments and kept
/// folders between projects.
pub fn keeps_projects_apart(worker: Option<Revision>) -> bool {
    worker.unwrap_or(UNSTATED).own >= 2
}

/// Takes each side's version and revision, and says which to upgrade if they cannot work together.
pub fn check_pair(gateway: (&str, Option<Revision>), worker: (&str, Option<Revision>)) -> Result<(), String> {
    let [gateway, worker] = [("gateway", gateway), ("worker", worker)]
        .map(|(role, (version, revision))| (role, version, revision.unwrap_or(UNSTATED)));
    for ((role, version, revision), (other, other_version, needs)) in [(gateway, worker), (worker, gateway)] {
        if revision.own < needs.oldest_peer {
            return Err(format!(
                "upgrade the {role}: its version {version:?} speaks revision {} of the contract, and the \
                 {other}'s version {other_version:?} needs revision {} or later",
                revision.own, needs.oldest_peer
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_older_side_is_named_once_the_newer_needs_more() {
        let build = |own, oldest_peer| ("v", Some(Revision { own, oldest_peer }));
        assert_eq!(check_pair(build(3, 2), build(2, 1)), Ok(()));
        assert_eq!(check_pair(("", None), build(2, 1)), Ok(()));
        assert!(check_pair(build(3, 2), ("", None)).unwrap_err().starts_with("upgrade the worker"));
        assert!(check_pair(build(2, 1), build(3, 3)).unwrap_err().starts_with("upgrade the gateway"));
    }
}
