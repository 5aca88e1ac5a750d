//! Which projects a worker may serve.

use std::collections::BTreeSet;

use porpoise_schema::{ALL_PROJECTS, Digest, Project, record};

/// The class of the workers that serve every project.
pub(crate) const SHARED: &str = "";
/// Begins the class of those whose tokens list projects. Any other class is a claimed group, whose name cannot hold this.
const BY_TOKEN: char = '/';

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scope<'a> {
    /// As in [`record::Worker::projects`].
    token: &'a [String],
    /// Those of its groups that some project lists, beginning with the one that the fewest do.
    claimed: Vec<&'a str>,
    /// How many projects list the first of those.
    claimants: Option<usize>,
}

/// Why a worker may not serve a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal<'a> {
    /// The project does not list this group of the worker's, and others do.
    Claimed(&'a str),
    Token,
}

impl<'a> Scope<'a> {
    /// `claimants` gives the number of projects that list a group.
    pub fn of(worker: &'a record::Worker, claimants: impl Fn(&str) -> usize) -> Self {
        let groups = worker.groups.iter().map(String::as_str);
        let mut claimed = Vec::from_iter(groups.filter(|group| claimants(group) > 0));
        claimed.sort_by_key(|&group| (claimants(group), group));
        Self { token: &worker.projects, claimants: claimed.first().map(|group| claimants(group)), claimed }
    }

    /// `lists` says whether the project lists a group.
    pub fn refusal(&self, project: &Project, lists: impl Fn(&str) -> bool) -> Option<Refusal<'a>> {
        let has_token = match self.token {
            [] => project.is_default() || !self.claimed.is_empty(),
            names => project.is_among(names),
        };
        let unlisted = self.claimed.iter().copied().find(|group| !lists(group));
        unlisted.map(Refusal::Claimed).or((!has_token).then_some(Refusal::Token))
    }

    pub fn admits(&self, project: &Project, settings: &record::Project) -> bool {
        self.refusal(project, |group| settings.groups.iter().any(|it| it == group)).is_none()
    }

    /// The workers together with which it is shared out.
    pub fn class(&self) -> String {
        if let Some(class) = self.backlog() {
            return class.into();
        }
        let projects = BTreeSet::from_iter(self.token.iter().map(String::as_str));
        let groups = BTreeSet::from_iter(self.claimed.iter().copied());
        let names = [projects, groups].map(|names| Vec::from_iter(names).join("\0")).join("/");
        let Digest(hash) = Digest::of(names.as_bytes());
        format!("{BY_TOKEN}{:016x}", u64::from_be_bytes(std::array::from_fn(|at| hash[at])))
    }

    /// Its class, if it finds its projects in the backlog of that.
    pub fn backlog(&self) -> Option<&'a str> {
        self.named().is_none().then(|| self.claimed.first().copied().unwrap_or(SHARED))
    }

    /// About how many projects it may serve. It is the same throughout a class.
    pub fn breadth(&self) -> usize {
        self.named().map(<[_]>::len).or(self.claimants).unwrap_or(usize::MAX)
    }

    /// The only projects besides `default` that it can serve, if its token settles that.
    pub fn named(&self) -> Option<&'a [String]> {
        let is_open = match self.token {
            [] => !self.claimed.is_empty(),
            names => names.iter().any(|name| name == ALL_PROJECTS),
        };
        (!is_open).then_some(self.token)
    }
}

/// The classes in whose backlogs a project with these settings is listed.
pub(crate) fn classes(settings: &record::Project) -> impl Iterator<Item = &str> {
    [SHARED].into_iter().chain(settings.groups.iter().map(String::as_str))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those that it serves of `default`, `a` with the group `x`, `b` with `x` and `y`, and `c` with none.
    fn served(token: &[&str], groups: &[&str]) -> String {
        let strings = |all: &[&str]| all.iter().map(|it| it.to_string()).collect();
        let worker =
            record::Worker { projects: strings(token), groups: strings(groups), ..Default::default() };
        let projects: [(_, &[_]); 4] = [("default", &[]), ("a", &["x"]), ("b", &["x", "y"]), ("c", &[])];
        let scope = Scope::of(&worker, |group| projects.iter().filter(|it| it.1.contains(&group)).count());
        let admitted = projects.iter().filter(|(name, listed)| {
            scope.refusal(&Project::from_stored(name), |group| listed.contains(&group)).is_none()
        });
        Vec::from_iter(admitted.map(|it| it.0)).join(" ")
    }

    #[test]
    fn a_worker_serves_the_projects_that_list_all_its_claimed_groups_and_that_its_token_has() {
        assert_eq!(served(&["*"], &["default", "z"]), "default a b c");
        assert_eq!(served(&["*"], &["default", "x"]), "a b");
        assert_eq!(served(&["*"], &["x", "y"]), "b");
        assert_eq!(served(&["a", "c"], &["default"]), "a c");
        assert_eq!(served(&["a", "c"], &["default", "x"]), "a");
        assert_eq!(served(&[], &["default", "z"]), "default");
        assert_eq!(served(&[], &["default", "x"]), "a b");
    }
}
