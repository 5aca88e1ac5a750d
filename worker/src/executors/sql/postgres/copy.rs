//! A `load` into PostgreSQL.

use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::{Error, Transaction};

use crate::executors::sql::load::Source;
use crate::runner::{Failure, Result};

pub(super) async fn load(transaction: &Transaction<'_>, source: &mut Source<'_>) -> Result<()> {
    let probe = transaction.prepare(&source.probe()).await?;
    let columns = source.column_list(&Vec::from_iter(probe.columns().iter().map(|it| it.name())), "\"")?;
    if columns.is_empty() {
        return Ok(());
    }
    let mut sink =
        pin!(transaction.copy_in(&format!("copy {} ({columns}) from stdin", source.table())).await?);
    while let Some(batch) = source.next(usize::MAX)? {
        sink.send(Bytes::from(batch.as_tab_separated(["false", "true"]))).await?;
    }
    sink.finish().await.map(drop).map_err(|error| blame(error, source))
}

/// The server counts rows, which are not the file's lines. It names none for a fault that shows only at the end.
fn blame(error: Error, source: &Source) -> Failure {
    let Some(refusal) = error.as_db_error() else { return error.into() };
    let Some((row, column)) = refusal.where_().and_then(place) else { return error.into() };
    let failure = Failure(refusal.to_string());
    let failure = if column.is_empty() { failure } else { failure.during(column) };
    match source.line_of(row) {
        Some(line) => source.blame(line, failure),
        None => failure.during(&format!("row {row}")),
    }
}

/// From a context such as `COPY sales, line 3, column total: "x"`, whose words may be of any language.
fn place(context: &str) -> Option<(u64, &str)> {
    let line = context.lines().find(|line| line.starts_with("COPY "))?;
    let mut parts = line.split(':').next()?.split(", ").skip(1);
    let row = parts.next()?.split(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty())?;
    Some((row.parse().ok()?, parts.next().unwrap_or_default()))
}
