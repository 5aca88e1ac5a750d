//! A `load` into MySQL: by `load data local` where the server allows it, and else by inserts of many rows.
//!
//! Neither says reliably which row it refuses, and the first makes a warning of every fault. So a batch that does
//! not go in cleanly is undone, and sent again row by row.

use bytes::Bytes;
use futures::{StreamExt, stream};
use mysql_async::{Conn, Error, Value, prelude::Queryable};

use crate::executors::sql::load::{Batch, Kind, Source};
use crate::runner::{Failure, Result, fail};

const MAX_PLACEHOLDERS: usize = 65_535;
const ROWS_PER_INSERT: usize = 1000;
/// Whatever the server's own mode, a value that does not fit is refused, and a backslash escapes.
const STRICT: &str = "set sql_notes = 0, sql_mode = concat_ws(',', \
    nullif(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES')";

pub(super) async fn load(connection: &mut Conn, source: &mut Source<'_>) -> Result<()> {
    let probe = connection.prep(source.probe()).await.map_err(plain)?;
    let names = Vec::from_iter(probe.columns().iter().map(|column| column.name_str().into_owned()));
    let columns = source.column_list(&Vec::from_iter(names.iter().map(String::as_str)), "`")?;
    connection.query_drop(STRICT).await?;
    let is_local = connection.query_first("select @@local_infile").await? == Some(true);
    let most =
        if is_local { usize::MAX } else { ROWS_PER_INSERT.min(MAX_PLACEHOLDERS / source.width().max(1)) };
    while let Some(batch) = source.next(most)? {
        connection.query_drop("savepoint porpoise").await?;
        let sent = if is_local {
            let data = Bytes::from(batch.as_tab_separated(["0", "1"]));
            connection.set_infile_handler(async { Ok(stream::iter([Ok(data)]).boxed()) });
            let table = source.table();
            connection
                .query_drop(format!(
                    "load data local infile 'rows' into table {table} character set utf8mb4 ({columns})"
                ))
                .await
        } else {
            let values = Vec::from_iter(batch.rows().flat_map(|row| row.fields()).map(native));
            connection.exec_drop(source.insert(&columns, batch.len()), values).await
        };
        if sent.is_err() || connection.get_warnings() > 0 || connection.affected_rows() != batch.len() as u64
        {
            // A deadlock takes the whole transaction with it.
            if let Err(undoing) = connection.query_drop("rollback to savepoint porpoise").await {
                return Err(plain(sent.err().unwrap_or(undoing)));
            } else if connection.get_warnings() > 0 {
                let line = batch.rows().next().map_or(0, |row| row.line);
                return fail(format!(
                    "a row from line {line} on is refused, and the table's engine cannot undo the others"
                ));
            }
            row_by_row(connection, source, &columns, &batch).await?;
        }
    }
    Ok(())
}

async fn row_by_row(connection: &mut Conn, source: &Source<'_>, columns: &str, batch: &Batch) -> Result<()> {
    let insert = connection.prep(source.insert(columns, 1)).await.map_err(plain)?;
    for row in batch.rows() {
        let sent = connection.exec_drop(&insert, Vec::from_iter(row.fields().map(native))).await;
        sent.map_err(|error| source.blame(row.line, Failure(plain(error).0.replace(" at row 1", ""))))?;
    }
    Ok(())
}

fn native((kind, text): (Kind, &str)) -> Value {
    match kind {
        Kind::Null => Value::NULL,
        Kind::Boolean => (text == "true").into(),
        Kind::Text | Kind::Number => text.into(),
    }
}

fn plain(error: Error) -> Failure {
    match error {
        Error::Server(error) => Failure(error.to_string()),
        other => other.into(),
    }
}
