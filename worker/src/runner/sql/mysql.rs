//! MySQL and MariaDB. The driver has no handler for `LOAD DATA LOCAL`, so a server cannot read a file here.

use std::time::Duration;

use mysql_async::{
    Column, Conn, DriverError, Error, Opts, OptsBuilder, QueryResult, SslOpts, Value as Native,
    consts::ColumnType::*,
    prelude::{Protocol, Queryable},
};
use serde_json::Value;

use super::{
    Rows, Statement, bytes, cannot_connect, number,
    options::Options,
    tls::{self, Mode, Tls},
};
use crate::runner::{Failure, Result, fail, stop_signal};

const BINARY_CHARSET: u16 = 63;
const ER_UNSUPPORTED_PS: u16 = 1295;

pub(super) async fn run(url: &str, statements: &[Statement<'_>], rows: &mut Rows<'_>) -> Result<()> {
    let mut connection = connect(url).await.map_err(cannot_connect)?;
    let (id, options, mut stop) = (connection.id(), connection.opts().clone(), stop_signal()?);
    tokio::select! {
        done = execute(&mut connection, statements, rows) => done?,
        _ = stop.recv() => {
            Conn::new(options).await?.query_drop(format!("kill connection {id}")).await?;
            return fail("stopped");
        }
    }
    // The work is done. This only keeps a warning out of the server's log.
    let _ = connection.disconnect().await;
    Ok(())
}

async fn connect(url: &str) -> Result<Conn> {
    let (base, mut options) = Options::split(url, &[&tls::OPTIONS[..], &["socket"]].concat())?;
    let Tls { mode, roots } = Tls::take(&mut options)?;
    let plain = OptsBuilder::from_opts(Opts::from_url(&format!("mysql://{base}"))?)
        .prefer_socket(false)
        .socket(options.take(&["socket"]))
        .tcp_keepalive(Some(Duration::from_secs(60)));
    let secure = SslOpts::default()
        .with_disable_built_in_roots(!roots.is_empty())
        .with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect())
        .with_danger_accept_invalid_certs(mode < Mode::VerifyAuthority)
        .with_danger_skip_domain_validation(mode < Mode::VerifyName);
    match Conn::new(plain.clone().ssl_opts((mode > Mode::Disable).then_some(secure))).await {
        Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if mode == Mode::Prefer => {
            Ok(Conn::new(plain).await?)
        }
        connected => Ok(connected?),
    }
}

async fn execute(connection: &mut Conn, statements: &[Statement<'_>], rows: &mut Rows<'_>) -> Result<()> {
    // A procedure manages its own transactions.
    if !rows.is_call && !rows.task.autocommit {
        connection.query_drop("start transaction").await?;
    }
    for statement in statements {
        stream(connection, statement, rows).await.map_err(|failure| statement.blame(failure))?;
    }
    rows.flush()?;
    Ok(connection.query_drop("commit").await?)
}

async fn stream(connection: &mut Conn, statement: &Statement<'_>, rows: &mut Rows<'_>) -> Result<()> {
    rows.is_muted = statement.is_muted;
    let values: Vec<_> = statement.values.iter().map(native).collect();
    match connection.prep(statement.text).await {
        Err(Error::Server(error)) if error.code == ER_UNSUPPORTED_PS && values.is_empty() => {
            drain(connection.query_iter(statement.text).await?, rows).await
        }
        Err(Error::Server(error)) => Err(Failure(error.to_string())),
        prepared => drain(connection.exec_iter(prepared?, values).await?, rows).await,
    }
}

/// A call may give several results, and its OUT values are the last.
async fn drain<P: Protocol>(mut result: QueryResult<'_, 'static, P>, rows: &mut Rows<'_>) -> Result<()> {
    if result.columns_ref().is_empty() {
        rows.changed(result.affected_rows());
    }
    while let Some(columns) = result.columns() {
        if !columns.is_empty() {
            rows.begin(columns.iter().map(|column| column.name_str().into()).collect())?;
        }
        while let Some(row) = result.next().await? {
            rows.push(
                row.unwrap().into_iter().zip(&*columns).map(|(value, column)| cell(value, column)).collect(),
            )?;
        }
    }
    // An error that follows a result waits here.
    Ok(result.drop_result().await?)
}

fn native(value: &Value) -> Native {
    match value {
        Value::Null => Native::NULL,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.into(),
        number => (number.as_i64().map(Native::Int))
            .or(number.as_u64().map(Native::UInt))
            .unwrap_or_else(|| number.as_f64().into()),
    }
}

fn cell(value: Native, column: &Column) -> Value {
    let fraction = |micros: u32| match usize::from(column.decimals()) {
        0 => String::new(),
        digits => format!(".{:.digits$}", format!("{micros:06}")),
    };
    match value {
        Native::NULL => Value::Null,
        Native::Int(it) => it.into(),
        Native::UInt(it) => it.into(),
        // Widening it would show digits that it never had.
        Native::Float(it) => number(&format!("{it:?}")),
        Native::Double(it) => it.into(),
        Native::Date(year, month, day, ..) if column.column_type() == MYSQL_TYPE_DATE => {
            format!("{year:04}-{month:02}-{day:02}").into()
        }
        Native::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(micros))
                .into()
        }
        Native::Time(negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        Native::Bytes(data) => {
            let is_text = column.character_set() != BINARY_CHARSET
                || matches!(
                    column.column_type(),
                    MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_JSON
                );
            if is_text { String::from_utf8_lossy(&data).into() } else { bytes(&data) }
        }
    }
}
