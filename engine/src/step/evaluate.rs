//! Evaluating expressions inside a transaction, which must read all that they name.

use std::collections::BTreeSet;

use porpoise_schema::{
    RunId,
    expr::{self, Scope},
    units::format_size,
};

use super::Step;
use crate::{
    Error,
    facts::{Hidden, Reader},
};

const MAX_READ_BYTES: u64 = 8 << 20;

impl Step<'_> {
    /// Gives `expressions` the scope of `task`. Their value comes with the secrets that it may hold, which must
    /// be neither stored in clear nor shown. The inner error is the task's own fault.
    pub(super) async fn evaluate<T>(
        &mut self,
        id: RunId,
        task: u32,
        reads: &[u32],
        expressions: impl FnOnce(&Scope) -> Result<T, expr::Error>,
    ) -> Result<Result<(T, BTreeSet<String>), String>, Error> {
        self.fetch_tasks(id, reads).await?;
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let named: Vec<_> = reads.iter().map(|&task| (task, loaded.task(task).clone())).collect();
        let (engine, tx) = (self.engine, self.tx);
        let reader = Reader { engine, tx, id, run: &run, plan: &plan, limit: MAX_READ_BYTES };
        let read = Box::pin(async {
            let facts = engine.read_facts(tx, (id, &run), &plan, task);
            if plan.item(task).is_none() {
                return tokio::try_join!(facts, reader.whole(&named));
            }
            let facts = facts.await?;
            reader.for_item(&named, task, &facts).await.map(|ancestors| (facts, ancestors))
        });
        let (facts, ancestors) = match read.await {
            Ok((facts, Some(ancestors))) => (facts, ancestors),
            Ok((_, None)) => {
                let limit = format_size(MAX_READ_BYTES);
                return Ok(Err(format!(
                    "the outputs of the tasks that it names are over the limit of {limit}"
                )));
            }
            Err(Error::Conflict(missing_key)) => return Ok(Err(missing_key)),
            Err(error) => return Err(error),
        };
        // An expression costs about as much as a few visits, and each kilobyte given to it as one.
        self.spend(4 + ancestors.bytes as usize / 1024);
        let secrets = &facts.inherited | &ancestors.secrets;
        Ok(match expressions(&facts.scope(&plan, &ancestors)) {
            Ok(value) => Ok((value, secrets)),
            Err(error) => Err(Hidden::new(&secrets).text(&error.to_string())),
        })
    }
}
