//! A known token, and what its role and groups allow.

use porpoise_schema::{Digest, Role, name, record::Worker, workflow::DEFAULT_GROUP};

/// Among a worker token's groups, stands for all of them.
pub(crate) const ANY_GROUP: &str = "*";

#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(super) groups: Vec<String>,
    pub(crate) secret: Digest,
    pub(super) is_fixed: bool,
}

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    AnyToken,
    Read,
    Operate,
    Administer,
    Work,
}

impl Caller {
    pub(crate) fn may(&self, access: Access) -> bool {
        matches!(
            (self.role, access),
            (Role::Admin, _)
                | (_, Access::AnyToken)
                | (Role::Operator, Access::Read | Access::Operate)
                | (Role::Viewer, Access::Read)
                | (Role::Worker, Access::Work)
        )
    }

    fn may_serve(&self, group: &str) -> bool {
        self.role == Role::Admin
            || self.groups.iter().any(|allowed| allowed == ANY_GROUP || name::normalize(allowed) == group)
            || self.groups.is_empty() && group == DEFAULT_GROUP
    }

    /// The groups that a worker with this token serves, of those that it asks for. Workers ask for
    /// `default` unless told not to, so that one is left out without a refusal. So is any group when
    /// a session is resumed, since a refusal would end the tasks that it is running.
    pub(crate) fn allowed_groups(&self, mut asked: Vec<String>, resume: bool) -> Result<Vec<String>, String> {
        let has_others = asked.iter().any(|group| group != DEFAULT_GROUP);
        asked.retain(|group| self.may_serve(group) || !(resume || has_others && group == DEFAULT_GROUP));
        match asked.iter().find(|group| !self.may_serve(group)) {
            Some(group) => Err(format!("token {:?} may not serve group {group:?}", self.name)),
            None => Ok(asked),
        }
    }

    /// Whether this is the token that a session attached with.
    pub(crate) fn owns(&self, session: &Worker) -> bool {
        let is_numbered =
            |name: &str| name.strip_prefix("worker-").is_some_and(|it| it.parse::<u32>().is_ok());
        if !session.token.is_empty() {
            session.token == self.secret.0
        } else if self.is_fixed && is_numbered(&self.name) {
            // It knows its token only by a position in a list, which may have changed. Its next attach settles that.
            is_numbered(&session.owner) && session.groups.iter().any(|group| self.may_serve(group))
        } else {
            session.owner == self.name
        }
    }
}
