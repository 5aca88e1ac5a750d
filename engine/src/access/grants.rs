//! The roles that users and groups have, in one project or in all.

use std::time::Duration;

use futures::future::try_join_all;
use porpoise_schema::api::{self, MAX_GRANTS, MAX_PROJECTS};
use porpoise_schema::{ALL_PROJECTS, Actor, Project, Role, keys, person::Grantee, record};
use porpoise_store::Direction;
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::format::require_format;
use crate::storage::{self, Db, after_key, decode};
use crate::time::{Now, timestamp};

/// Where its methods take an optional project, `None` stands for all projects.
pub struct Grants {
    pub(crate) db: Db,
}

impl Grants {
    /// Replaces the role that the grantee had there.
    pub async fn set(
        &self,
        project: Option<&Project>,
        to: &Grantee,
        role: Role,
        by: &Actor,
        now: Now,
    ) -> Result<api::Grant> {
        if role == Role::Worker {
            return Err(Error::Invalid(
                "the role worker is for tokens: grant viewer, runner, operator or admin".into(),
            ));
        }
        let (Grantee::User(name) | Grantee::Group(name)) = to;
        let grant = &record::Grant {
            project: name_of(project).into(),
            name: name.clone(),
            is_group: matches!(to, Grantee::Group(_)),
            role: role.into(),
            created_at: now.wall,
            created_by: by.name.clone(),
        };
        let set = self.db.transact(|tx| async move {
            require_format(&tx, 5, "a grant").await?;
            if let Some(project) = project {
                storage::projects::require(&tx, project).await?;
            }
            if tx.get(&keys::grant(&grant.project, to)).await?.is_none()
                && tx.range(keys::grants_in(&grant.project), MAX_GRANTS, Direction::Forward).await?.len()
                    == MAX_GRANTS
            {
                return Err(Error::Conflict(format!(
                    "a project has at most {MAX_GRANTS} grants: grant to groups"
                )));
            }
            storage::grants::write(&tx, grant);
            audit::write(&tx, by, now, Change::new("grant.set", project, to).with(role));
            Ok(())
        });
        set.await.map(|()| describe(grant.clone()))
    }

    pub async fn revoke(&self, project: Option<&Project>, to: &Grantee, by: &Actor, now: Now) -> Result<()> {
        let key = &keys::grant(name_of(project), to);
        let place = project.map_or("on all projects".into(), |project| format!("in project {project:?}"));
        let missing = || Error::NotFound(format!("{:?} has no grant {place}", to.to_string()));
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.db.get(key).await?.ok_or_else(missing)?;
        let revoke = self.db.transact(|tx| async move {
            if tx.get(key).await?.is_some() {
                storage::grants::clear(&tx, name_of(project), to);
                audit::write(&tx, by, now, Change::new("grant.revoke", project, to));
            }
            Ok(())
        });
        revoke.await
    }

    /// Those of one project, or else every grant: by project, users before groups, and then by name.
    pub async fn list(
        &self,
        project: Option<&Project>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Grant>> {
        let all = project.map_or(keys::grants(), |project| keys::grants_in(project.as_str()));
        let last =
            after.map(|cursor| key_at(cursor).filter(|key| all.contains(key)).ok_or_else(Error::bad_cursor));
        let range = (after_key(all.clone(), last.transpose()?), Direction::Forward);
        self.db.list(range, limit, |(_, it)| decode(it).map(describe), cursor).await
    }

    /// Each project, or `*`, with a role that a person or one of their groups has there. A project may repeat.
    pub async fn held(&self, person: &str, groups: &[String]) -> Result<Vec<(String, Role)>> {
        let grantees = groups.iter().cloned().map(Grantee::Group).chain([Grantee::User(person.into())]);
        let ranges = &Vec::from_iter(grantees.map(|to| keys::grants_to(&to)));
        let read = self.db.transact(|tx| async move {
            let each = ranges
                .iter()
                .map(|range| tx.snapshot_range(range.clone(), MAX_PROJECTS + 2, Direction::Forward));
            try_join_all(each).await
        });
        // A role that this build does not know gives nothing, and takes nothing from the others.
        let known = |stored: &[u8]| {
            let grant = record::Grant::decode(stored).ok()?;
            Some((grant.project, Role::try_from(grant.role).ok()?))
        };
        Ok(read.await?.iter().flatten().filter_map(|(_, stored)| known(stored)).collect())
    }

    /// Returns once what a person [holds](Self::held) is no longer enough. It looks again every `poll` in case a watch is lost.
    pub async fn until_short(
        &self,
        person: &str,
        groups: &[String],
        is_enough: impl Fn(Vec<(String, Role)>) -> bool,
        poll: Duration,
    ) {
        let signal = keys::grant_signal();
        loop {
            match (self.db.get(&signal).await, self.held(person, groups).await.map(&is_enough)) {
                (_, Ok(false)) => return,
                (Ok(seen), Ok(true)) => self.db.watch(&signal, seen.as_deref(), poll).await,
                _ => tokio::time::sleep(poll).await,
            }
        }
    }
}

fn name_of(project: Option<&Project>) -> &str {
    project.map_or(ALL_PROJECTS, Project::as_str)
}

fn cursor(api::Grant { project, user, group, .. }: &api::Grant) -> String {
    format!("{project}/{}/{}", user.as_deref().unwrap_or_default(), group.as_deref().unwrap_or_default())
}

fn key_at(cursor: &str) -> Option<keys::Key> {
    let (project, rest) = cursor.split_once('/')?;
    let to = match rest.split_once('/')? {
        ("", group) => Grantee::Group(group.into()),
        (user, _) => Grantee::User(user.into()),
    };
    Some(keys::grant(project, &to))
}

fn describe(grant: record::Grant) -> api::Grant {
    let (role, created_at) = (grant.role(), timestamp(grant.created_at));
    let (user, group) = if grant.is_group { (None, Some(grant.name)) } else { (Some(grant.name), None) };
    api::Grant { project: grant.project, role, user, group, created_at, created_by: grant.created_by }
}
