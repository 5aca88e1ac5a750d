//! Who may do what, and to whose things. Every route and call is decided here, and what is not allowed is refused.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{ALL_PROJECTS, Project, Role};

/// What is asked of a caller's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Run,
    Operate,
    Administer,
    Work,
}

/// What a route acts on, and the access that it asks for there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// It tells nothing that is not in the manual.
    AnyToken,
    /// The caller itself. It must be able to read, unless it is a person and names no project.
    Own,
    /// The project that `?project=` names, or `default`.
    InProject(Access),
    /// The project that is the path's `{name}`.
    OfProject(Access),
    /// The project of the run, or of the backfill, that is the path's `{id}`.
    OfRun(Access),
    OfBackfill(Access),
    /// Each project in which the caller has this access, or the one that `?project=` names.
    Across(Access),
    /// Figures that sum up the install. They go with `default`, whose tokens have always had them.
    Totals,
    /// The install as a whole, which takes an admin of all projects.
    Install,
}

/// Why a request is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The caller's role there is too low.
    Role(Role, Project),
    /// It has none there. Whether that project exists is not said.
    NoRole(Project),
    /// It has this access in no project.
    Nowhere,
    NotInstallAdmin,
    /// The thing is another project's, and must look as if it did not exist.
    Hidden,
}

/// Some projects, or all that there are or will be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Projects {
    All,
    Only(BTreeSet<Project>),
}

/// A caller's role in each project.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Roles {
    in_all: Option<Role>,
    by_project: BTreeMap<Project, Role>,
}

fn allows(role: Role, access: Access) -> bool {
    matches!(
        (role, access),
        (Role::Admin, _)
            | (Role::Operator, Access::Read | Access::Run | Access::Operate)
            | (Role::Runner, Access::Read | Access::Run)
            | (Role::Viewer, Access::Read)
            | (Role::Worker, Access::Work)
    )
}

/// The one that allows the most. A worker's role is never held beside another.
fn highest(roles: impl IntoIterator<Item = Role>) -> Option<Role> {
    let order = [Role::Worker, Role::Viewer, Role::Runner, Role::Operator, Role::Admin];
    roles.into_iter().max_by_key(|role| order.iter().position(|it| it == role))
}

impl Projects {
    /// Those of a token with this role and this list.
    pub fn of_token(role: Role, listed: &[String]) -> Self {
        match listed {
            [] if role == Role::Admin => Self::All,
            [] => Self::Only([Project::default()].into()),
            _ if listed.iter().any(|name| name == ALL_PROJECTS) => Self::All,
            _ => Self::Only(listed.iter().map(|name| Project::from_stored(name)).collect()),
        }
    }

    pub fn has(&self, project: &Project) -> bool {
        match self {
            Self::All => true,
            Self::Only(projects) => projects.contains(project),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        match other {
            Self::All => *self == Self::All,
            Self::Only(projects) => projects.iter().all(|project| self.has(project)),
        }
    }

    /// As a token lists them.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::All => vec![ALL_PROJECTS.into()],
            Self::Only(projects) => projects.iter().map(Project::to_string).collect(),
        }
    }
}

impl Roles {
    /// A person's, from the project and the role of each of their grants.
    pub fn granted(grants: Vec<(String, Role)>) -> Self {
        grants.into_iter().fold(Self::default(), |roles, (project, role)| {
            roles.with(role, Projects::of_token(role, &[project]))
        })
    }

    /// Whether they allow all that the others do.
    pub fn cover(&self, others: &Self) -> bool {
        let all = [Access::Read, Access::Run, Access::Operate, Access::Administer, Access::Work];
        all.into_iter().all(|access| self.projects(access).covers(&others.projects(access)))
    }

    /// Adds a role. Where there are two, the higher holds.
    pub fn with(mut self, role: Role, projects: Projects) -> Self {
        match projects {
            Projects::All => self.in_all = highest(self.in_all.into_iter().chain([role])),
            Projects::Only(projects) => projects.into_iter().for_each(|project| {
                let held = self.by_project.entry(project).or_insert(role);
                *held = highest([*held, role]).unwrap_or(role);
            }),
        }
        self
    }

    pub fn in_project(&self, project: &Project) -> Option<Role> {
        highest(self.in_all.into_iter().chain(self.by_project.get(project).copied()))
    }

    /// In any project.
    pub fn highest(&self) -> Option<Role> {
        highest(self.by_project.values().copied().chain(self.in_all))
    }

    /// By the names of the projects, with `*` for all.
    pub fn by_name(&self) -> BTreeMap<String, Role> {
        let each = self.by_project.keys().filter_map(|it| Some((it.to_string(), self.in_project(it)?)));
        each.chain(self.in_all.map(|role| (ALL_PROJECTS.into(), role))).collect()
    }

    /// The projects in which they give this access.
    pub fn projects(&self, access: Access) -> Projects {
        if self.in_all.is_some_and(|role| allows(role, access)) {
            return Projects::All;
        }
        let allowing = self.by_project.iter().filter(|(_, role)| allows(**role, access));
        Projects::Only(allowing.map(|(project, _)| project.clone()).collect())
    }

    pub fn is_install_admin(&self) -> bool {
        self.in_all == Some(Role::Admin)
    }

    /// For a project that the request has named.
    pub fn check(&self, access: Access, project: &Project) -> Result<(), Refusal> {
        match self.in_project(project) {
            Some(role) if allows(role, access) => Ok(()),
            Some(role) => Err(Refusal::Role(role, project.clone())),
            None => Err(Refusal::NoRole(project.clone())),
        }
    }

    /// The projects that a request may reach, before anything has been looked up.
    pub fn reach(&self, access: Access, named: Option<&Project>) -> Result<Projects, Refusal> {
        match (named, self.projects(access)) {
            (Some(project), _) => {
                self.check(access, project).map(|()| Projects::Only([project.clone()].into()))
            }
            (None, Projects::Only(projects)) if projects.is_empty() => Err(Refusal::Nowhere),
            (None, projects) => Ok(projects),
        }
    }

    /// For a thing that was found by its id, and is `owner`'s.
    pub fn check_found(
        &self,
        access: Access,
        named: Option<&Project>,
        owner: &Project,
    ) -> Result<(), Refusal> {
        if named.is_some_and(|named| named != owner) || self.check(Access::Read, owner).is_err() {
            return Err(Refusal::Hidden);
        }
        self.check(access, owner)
    }

    /// For handing out a role in these projects, as a token or a grant does.
    pub fn check_delegation(&self, projects: &Projects) -> Result<(), Refusal> {
        match projects {
            Projects::All => self.is_install_admin().then_some(()).ok_or(Refusal::NotInstallAdmin),
            Projects::Only(projects) => projects.iter().try_for_each(|it| self.check(Access::Administer, it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(name: &str) -> Projects {
        Projects::Only([Project::from_stored(name)].into())
    }

    #[test]
    fn a_role_holds_only_where_it_is_given_and_the_higher_of_two_counts() {
        let [finance, sales, other] = ["finance", "sales", "other"].map(Project::from_stored);
        let roles = Roles::default()
            .with(Role::Operator, only("finance"))
            .with(Role::Runner, only("finance"))
            .with(Role::Viewer, only("sales"));
        assert_eq!(roles.check(Access::Operate, &finance), Ok(()));
        assert_eq!(roles.check(Access::Run, &sales), Err(Refusal::Role(Role::Viewer, sales.clone())));
        assert_eq!(roles.check(Access::Read, &other), Err(Refusal::NoRole(other.clone())));
        assert_eq!(roles.check_found(Access::Run, None, &other), Err(Refusal::Hidden));
        assert_eq!(roles.check_found(Access::Read, Some(&sales), &finance), Err(Refusal::Hidden));
        assert_eq!(roles.reach(Access::Run, None), Ok(only("finance")));
        assert_eq!(roles.reach(Access::Administer, None), Err(Refusal::Nowhere));

        let roles = roles.with(Role::Runner, Projects::All);
        assert_eq!(
            [&finance, &sales].map(|it| roles.in_project(it)),
            [Some(Role::Operator), Some(Role::Runner)]
        );
        assert_eq!(roles.reach(Access::Operate, None), Ok(only("finance")));
    }

    #[test]
    fn nobody_hands_out_more_than_they_administer() {
        let roles = Roles::default().with(Role::Admin, only("finance")).with(Role::Operator, Projects::All);
        assert_eq!(roles.check_delegation(&only("finance")), Ok(()));
        assert!(roles.check_delegation(&only("sales")).is_err());
        assert!(roles.check_delegation(&Projects::of_token(Role::Admin, &[])).is_err());
    }
}
