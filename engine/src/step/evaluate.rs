//! Evaluating expressions inside a transaction, which must read all that they name.

use porpoise_schema::{
    RunId,
    expr::{self, Scope},
    keys,
    units::format_size,
};

use super::Step;
use crate::{
    Error,
    facts::{Detail, Facts, parse_object, read_facts, read_item},
};

const MAX_READ_BYTES: u64 = 8 << 20;

impl Step<'_> {
    /// Gives `expressions` the scope of `task`. The inner error is the task's own fault.
    pub(super) async fn evaluate<T>(
        &mut self,
        id: RunId,
        task: u32,
        reads: &[u32],
        expressions: impl FnOnce(&Scope) -> Result<T, expr::Error>,
    ) -> Result<Result<T, String>, Error> {
        self.fetch_tasks(id, reads).await?;
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let named: Vec<_> = reads.iter().map(|&task| (task, loaded.task(task).clone())).collect();
        let bytes: u64 = named.iter().map(|(_, task)| Detail::Results.bytes(task)).sum();
        if bytes > MAX_READ_BYTES {
            let limit = format_size(MAX_READ_BYTES);
            return Ok(Err(format!("the outputs of the tasks that it names are over the limit of {limit}")));
        }
        // An expression costs about as much as a few visits, and each kilobyte given to it as one.
        self.spend(4 + bytes as usize / 1024);
        let params_key = keys::params(id);
        let (tasks, params, item) = tokio::join!(
            read_facts(self.tx, id, &plan, &named, Detail::Results),
            self.tx.snapshot_get(&params_key),
            read_item(self.tx, id, &plan, task),
        );
        let params = parse_object(&params?.unwrap_or_default())?;
        let facts = Facts { params, run: self.engine.run_facts(id, &run), tasks: tasks?, item: item? };
        Ok(expressions(&facts.scope(&plan)).map_err(|error| error.to_string()))
    }
}
