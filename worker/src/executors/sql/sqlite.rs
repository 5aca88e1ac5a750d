//! SQLite. A stop simply ends the process, and the database's journal undoes what was not committed.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use rusqlite::types::{Value as Native, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};
use serde_json::Value;

use super::load::{Kind, Source};
use super::{NEVER_SPLIT, Statement, Work, bytes, cannot_connect, number, options::Options, rows::Rows};
use crate::runner::{Failure, Result, fail, make_last};

/// The most that SQLite takes, so that only the task's timeout bounds a wait for another writer.
const LOCK_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

pub(super) fn run(url: &str, Work { statements, rows, source }: &mut Work) -> Result<()> {
    let connection = open(url).map_err(cannot_connect)?;
    // A transaction that reads first would fail at its first write, if another had written in between.
    let begin = if connection.is_readonly("main")? { "begin" } else { "begin immediate" };
    let begin = (!rows.task.autocommit).then_some(begin);
    // Inside a transaction, SQLite would pass over the first in silence, and refuse the second.
    let is_about =
        |it: &Statement, name| it.starts_with("pragma") && it.text.to_ascii_lowercase().contains(name);
    let pragmas = statements.iter().take_while(|it| it.starts_with("pragma")).count();
    // These hold for the whole process.
    if statements.iter().any(|it| is_about(it, "heap_limit") || is_about(it, "_directory")) {
        make_last()?;
    }
    let is_setup = |it: &Statement| is_about(it, "foreign_keys") || is_about(it, "journal_mode");
    let setup = statements[..pragmas].iter().rposition(is_setup).map_or(0, |last| last + 1);
    let steps = statements.len() + usize::from(source.is_some());
    for (position, statement) in statements.iter().enumerate() {
        let sets_foreign_keys = is_about(statement, "foreign_keys") && statement.text.contains(['=', '(']);
        if sets_foreign_keys && !connection.is_autocommit() && position + 1 < steps {
            let advice = "`pragma foreign_keys` does nothing inside a transaction: put it at the start";
            return Err(statement.labelled(Failure(advice.into())));
        }
        if let Some(begin) = begin.filter(|_| steps > 1 && position == setup) {
            connection.execute_batch(begin)?;
        }
        // A script's own `begin` joins the task's transaction, as it does on PostgreSQL.
        if begin.is_some() && statement.starts_with("begin") && !connection.is_autocommit() {
            continue;
        }
        stream(&connection, begin, statement, rows).map_err(|failure| statement.labelled(failure))?;
    }
    if let Some(source) = source {
        if connection.is_autocommit() {
            connection.execute_batch("begin immediate")?;
        }
        load(&connection, source)?;
    }
    rows.flush()?;
    if !connection.is_autocommit() {
        connection.execute_batch("commit")?;
    }
    Ok(())
}

fn open(url: &str) -> Result<Connection> {
    let (path, mut options) = Options::split(url, &["mode"])?;
    if !path.starts_with('/') {
        return fail("write it as sqlite:///absolute/path");
    }
    let flags = match options.take(&["mode"]).as_deref() {
        Some("ro") => OpenFlags::SQLITE_OPEN_READ_ONLY,
        Some("rw") => OpenFlags::SQLITE_OPEN_READ_WRITE,
        None | Some("rwc") => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        Some(_) => return fail("mode is ro, rw or rwc"),
    };
    let connection = Connection::open_with_flags(&*percent_decode_str(path).decode_utf8()?, flags)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    Ok(connection)
}

fn stream(
    connection: &Connection,
    begin: Option<&str>,
    statement: &Statement,
    rows: &mut Rows,
) -> Result<()> {
    rows.is_muted = statement.is_muted;
    let mut prepared = connection.prepare(statement.text).map_err(plain)?;
    let (values, columns) = (params_from_iter(statement.values.iter().map(native)), prepared.column_count());
    if columns == 0 {
        let before = connection.total_changes();
        let changed = prepared.execute(values)?;
        // After a statement that changes no rows, the count is still that of the one before.
        rows.changed(if connection.total_changes() > before { changed as u64 } else { 0 });
        return Ok(());
    }
    // A write whose rows are refused is undone. Some pragmas refuse a transaction.
    let is_pragma = statement.starts_with("pragma");
    if let Some(begin) = begin.filter(|_| connection.is_autocommit() && !prepared.readonly() && !is_pragma) {
        connection.execute_batch(begin)?;
    }
    rows.begin(prepared.column_names().map(Into::into).collect())?;
    let mut found = prepared.query(values)?;
    while let Some(row) = found.next()? {
        rows.push((0..columns).map(|at| Ok(cell(row.get_ref(at)?))).collect::<Result<_>>()?)?;
    }
    Ok(())
}

fn load(connection: &Connection, source: &mut Source) -> Result<()> {
    let probe = connection.prepare(&source.probe()).map_err(plain)?;
    let columns = source.column_list(&Vec::from_iter(probe.column_names()), "\"")?;
    if columns.is_empty() {
        return Ok(());
    }
    let mut insert = connection.prepare(&source.insert(&columns, 1)).map_err(plain)?;
    while let Some(batch) = source.next(usize::MAX)? {
        for row in batch.rows() {
            let values = params_from_iter(row.fields().map(loaded));
            insert.execute(values).map_err(|error| source.blame(row.line, Failure(error.to_string())))?;
        }
    }
    Ok(())
}

/// A number stays text unless it would be written the same way again. A column of a numeric type converts it.
fn loaded((kind, text): (Kind, &str)) -> ValueRef<'_> {
    let real = || text.parse().ok().filter(|real: &f64| format!("{real:?}") == text).map(ValueRef::Real);
    match kind {
        Kind::Null => ValueRef::Null,
        Kind::Boolean => ValueRef::Integer((text == "true").into()),
        Kind::Number => text.parse().map(ValueRef::Integer).ok().or_else(real).unwrap_or(text.into()),
        Kind::Text => text.into(),
    }
}

fn plain(error: rusqlite::Error) -> Failure {
    match error {
        rusqlite::Error::MultipleStatement => Failure(format!("it holds several statements; {NEVER_SPLIT}")),
        rusqlite::Error::SqlInputError { msg, .. } => Failure(msg),
        other => other.into(),
    }
}

fn native(value: &Value) -> Native {
    match value {
        Value::Null => Native::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.clone().into(),
        number if number.is_f64() => number.as_f64().into(),
        // One that is too large for an integer stays exact as text.
        number => number.as_i64().map_or_else(|| number.to_string().into(), Native::Integer),
    }
}

fn cell(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(it) => it.into(),
        ValueRef::Real(it) => number(&format!("{it:?}")),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(data) => bytes(data),
    }
}
