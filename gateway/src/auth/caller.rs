//! A known token or person, and what it may do as a worker.

use jiff::Timestamp;
use porpoise_schema::{Actor, Digest, Project, Role, name, record::Worker, workflow::DEFAULT_GROUP};

use super::policy::{Access, Projects, Refusal, Roles};

/// Among a worker token's groups, stands for all of them.
pub(crate) const ANY_GROUP: &str = "*";

#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) actor: Actor,
    pub(crate) roles: Roles,
    /// A worker's token may serve these, and an admin's any.
    pub(super) groups: Vec<String>,
    /// It is a worker's token that names its groups and no project, so it also serves the projects that claim those.
    pub(super) follows_groups: bool,
    pub(crate) secret: Digest,
    pub(super) is_fixed: bool,
    pub(crate) expires_at: Option<Timestamp>,
}

impl Caller {
    pub(super) fn of_token(
        name: &str,
        role: Role,
        groups: Vec<String>,
        projects: &[String],
        secret: Digest,
    ) -> Self {
        Self {
            actor: Actor::named(name),
            roles: Roles::default().with(role, Projects::of_token(role, projects)),
            follows_groups: role == Role::Worker
                && projects.is_empty()
                && !groups.iter().any(|it| it == ANY_GROUP),
            groups,
            secret,
            is_fixed: false,
            expires_at: None,
        }
    }

    pub(super) fn of_person(
        name: String,
        groups: Vec<String>,
        roles: Roles,
        secret: Digest,
        until: Timestamp,
    ) -> Self {
        let actor = Actor { name, is_person: true, groups, address: None };
        Self {
            actor,
            roles,
            groups: Vec::new(),
            follows_groups: false,
            secret,
            is_fixed: false,
            expires_at: Some(until),
        }
    }

    /// What it is told of a refusal that need not be hidden.
    pub(crate) fn explain(&self, refusal: &Refusal) -> String {
        let who = format!("{}{:?}", if self.actor.is_person { "" } else { "token " }, self.actor.name);
        let too_low = |role| format!("{who} has the role {role}, which may not do this");
        let own = Vec::from_iter(self.roles.by_name().into_keys());
        match (refusal, self.roles.highest()) {
            (_, None) => format!("{who} has no role in any project: ask an admin for `porpoise grant`"),
            (Refusal::Role(role, project), _) if project.is_default() => too_low(*role),
            (Refusal::Role(role, project), _) => format!("{} in project {project:?}", too_low(*role)),
            (Refusal::NoRole(project), _) => {
                let some = own[..own.len().min(10)].join(", ");
                format!(
                    "{who} has no role in project {project:?}: choose one of its own with --project or ?project= ({some})"
                )
            }
            (Refusal::NotInstallAdmin, Some(Role::Admin)) => {
                format!("this takes an admin of all projects, and {who} is not one")
            }
            (_, Some(role)) => too_low(role),
        }
    }

    /// For a token that it makes, which expires then or never. A person's sign-in is too short to be a bound.
    pub(crate) fn check_heir(&self, expires_at: Option<i64>) -> Result<(), String> {
        match self.expires_at.filter(|_| !self.actor.is_person) {
            Some(own) if expires_at.is_none_or(|at| at > own.as_microsecond()) => Err(format!(
                "token {:?} expires at {own:.0}, and cannot make one that outlives it: give an expires_in that ends by then",
                self.actor.name
            )),
            _ => Ok(()),
        }
    }

    fn may_serve(&self, group: &str) -> bool {
        self.roles.highest() == Some(Role::Admin)
            || self.groups.iter().any(|allowed| allowed == ANY_GROUP || name::normalize(allowed) == group)
            || self.groups.is_empty() && group == DEFAULT_GROUP
    }

    /// As [`Worker::projects`] has them.
    pub(crate) fn served_projects(&self) -> Vec<String> {
        if self.follows_groups { Vec::new() } else { self.roles.projects(Access::Work).names() }
    }

    /// The groups that a worker with this token serves, of those that it asks for. Workers ask for
    /// `default` unless told not to, so that one is left out without a refusal. So is any group when
    /// a session is resumed, since a refusal would end the tasks that it is running.
    pub(crate) fn allowed_groups(&self, mut asked: Vec<String>, resume: bool) -> Result<Vec<String>, String> {
        let has_others = asked.iter().any(|group| group != DEFAULT_GROUP);
        asked.retain(|group| self.may_serve(group) || !(resume || has_others && group == DEFAULT_GROUP));
        match asked.iter().find(|group| !self.may_serve(group)) {
            Some(group) => Err(format!("token {:?} may not serve group {group:?}", self.actor.name)),
            None => Ok(asked),
        }
    }

    /// Whether this is the token that a session attached with.
    pub(crate) fn owns(&self, session: &Worker) -> bool {
        let is_numbered =
            |name: &str| name.strip_prefix("worker-").is_some_and(|it| it.parse::<u32>().is_ok());
        if !session.token.is_empty() {
            session.token == self.secret.0
        } else if self.is_fixed && is_numbered(&self.actor.name) {
            // It knows its token only by a position in a list, which may have changed. Its next attach settles that.
            is_numbered(&session.owner) && session.groups.iter().any(|group| self.may_serve(group))
        } else {
            session.owner == self.actor.name && self.roles.check(Access::Work, &Project::default()).is_ok()
        }
    }
}
