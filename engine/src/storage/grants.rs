//! Grants, each of which is stored by its project and by its grantee.

use porpoise_schema::{Project, api::MAX_GRANTS, keys, person::Grantee, record::Grant};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use crate::error::{Result, damaged};

pub(crate) fn write(tx: &Transaction, grant: &Grant) {
    tx.set(keys::grant(&grant.project, &grant.grantee()), grant.encode_to_vec());
    tx.set(keys::grant_to(&grant.grantee(), &grant.project), grant.encode_to_vec());
    tx.add(keys::grant_signal(), 1);
}

pub(crate) fn clear(tx: &Transaction, project: &str, to: &Grantee) {
    tx.clear(keys::grant(project, to));
    tx.clear(keys::grant_to(to, project));
    tx.add(keys::grant_signal(), 1);
}

/// So that a later project of the same name begins with none.
pub(crate) async fn clear_project(tx: &Transaction, project: &Project) -> Result<()> {
    // A restore adds its grants to the store's own, so there may be more than can be made.
    for (_, stored) in tx.range(keys::grants_in(project.as_str()), 2 * MAX_GRANTS, Direction::Forward).await?
    {
        clear(tx, project.as_str(), &Grant::decode(&*stored).map_err(damaged)?.grantee());
    }
    Ok(())
}
