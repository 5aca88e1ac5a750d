//! MySQL and MariaDB. A server cannot read a file here: `LOAD DATA LOCAL` is answered only in a `load`, with its rows.

mod insert;
mod relay;

use std::time::Duration;

use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{
    Column, Conn, DriverError, Error, Opts, OptsBuilder, QueryResult, Value as Native, consts::ColumnType::*,
};
use serde_json::Value;

use self::relay::Relay;
use super::tls::{self, Mode, Tls};
use super::{Statement, Work, bytes, cannot_connect, number, options::Options, rows::Rows};
use crate::runner::{Failure, Result, fail, stop_signal, unless_stopped};

const BINARY_CHARSET: u16 = 63;
const ER_UNSUPPORTED_PS: u16 = 1295;
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(super) async fn run(url: &str, work: &mut Work<'_>) -> Result<()> {
    let mut stop = stop_signal()?;
    let (mut connection, relay) = unless_stopped(&mut stop, connect(url)).await.map_err(cannot_connect)?;
    let id = connection.id();
    tokio::select! {
        done = execute(&mut connection, work) => done?,
        _ = stop.recv() => {
            connect(url).await?.0.query_drop(format!("kill connection {id}")).await?;
            return fail("stopped");
        }
    }
    // The work is done. This only keeps a warning out of the server's log.
    let _ = connection.disconnect().await;
    relay.drain().await;
    Ok(())
}

async fn connect(url: &str) -> Result<(Conn, Relay)> {
    let (base, mut options) = Options::split(url, &[&tls::OPTIONS[..], &["socket"]].concat())?;
    let (tls, socket) = (Tls::take(&mut options)?, options.take(&["socket"]));
    // As to MySQL's own client, a socket is private enough unless TLS is demanded.
    let wants_tls = tls.mode > if socket.is_some() { Mode::Prefer } else { Mode::Disable };
    let base = if socket.is_some() { base.replacen("@/", "@localhost/", 1) } else { base.into() };
    let options = OptsBuilder::from_opts(Opts::from_url(&format!("mysql://{base}"))?);
    let options = Opts::from(options.prefer_socket(false).socket(socket).tcp_keepalive(Some(KEEPALIVE)));
    if wants_tls {
        match Relay::connect(&options, &tls).await? {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if tls.mode == Mode::Prefer => {}
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) => {
                return fail("the server does not support TLS, which the URL asks for");
            }
            connected => return Ok(connected?),
        }
    }
    Ok((Conn::new(options).await?, Relay::default()))
}

async fn execute(connection: &mut Conn, Work { statements, rows, source }: &mut Work<'_>) -> Result<()> {
    // A procedure manages its own transactions. Unlike `start transaction`, this outlasts a `create table`.
    if !rows.is_call && !rows.task.autocommit {
        connection.query_drop("set autocommit = 0").await?;
    }
    for statement in statements {
        stream(connection, statement, rows).await.map_err(|failure| statement.labelled(failure))?;
    }
    if let Some(source) = source {
        insert::load(connection, source).await?;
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
