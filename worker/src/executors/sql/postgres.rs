//! PostgreSQL. Values travel as text both ways, so the server's own spelling of every type is kept.

mod copy;

use std::{error::Error, future::poll_fn, pin::pin, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, TryStreamExt};
use serde_json::Value;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config, SimpleQueryMessage, Transaction};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Mode, Tls};
use super::{NEVER_SPLIT, Statement, Work, bytes, cannot_connect, number, options::Options, rows::Rows};
use crate::runner::{Failure, Result, fail, stop_signal, unless_stopped};

const OPTIONS: [&str; 6] =
    ["application_name", "channel_binding", "connect_timeout", "host", "options", "target_session_attrs"];
const ROWS_PER_FETCH: u64 = 10_000;
/// From version 14 on, this makes the server stop a query whose runner was killed outright.
const NOTICE_A_DEAD_CLIENT: &str =
    "select set_config(name, '1000', false) from pg_settings where name = 'client_connection_check_interval'";

type Boxed = Box<dyn Error + Send + Sync>;

pub(super) async fn run(url: &str, work: &mut Work<'_>) -> Result<()> {
    let mut stop = stop_signal()?;
    let (mut client, tls) = unless_stopped(&mut stop, connect(url)).await.map_err(cannot_connect)?;
    let cancel = client.cancel_token();
    tokio::select! {
        done = execute(&mut client, work) => done,
        _ = stop.recv() => {
            cancel.cancel_query(tls).await?;
            fail("stopped")
        }
    }
}

async fn connect(url: &str) -> Result<(Client, MakeRustlsConnect)> {
    let (base, mut options) = Options::split(url, &[&tls::OPTIONS[..], &OPTIONS].concat())?;
    let tls = Tls::take(&mut options)?;
    let mut config: Config = format!("postgres://{base}?{}", options.rest()).parse()?;
    let is_socket = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    config.ssl_mode(match tls.mode {
        // The server offers no TLS there, and libpq asks for none.
        _ if is_socket => SslMode::Disable,
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    // The driver's two hours are longer than a firewall remembers a silent connection.
    config.keepalives_idle(Duration::from_secs(60));
    if config.get_application_name().is_none() {
        config.application_name("porpoise");
    }
    let connector = MakeRustlsConnect::new(tls.config()?);
    let (client, mut connection) = config.connect(connector.clone()).await.map_err(tls::explain)?;
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notice(notice) = message {
                println!("{notice}");
            }
        }
    });
    // A server that refuses it can still run the task.
    let _ = client.batch_execute(NOTICE_A_DEAD_CLIENT).await;
    Ok((client, connector))
}

async fn execute(client: &mut Client, Work { statements, rows, source }: &mut Work<'_>) -> Result<()> {
    if statements.len() == 1 && source.is_none() || rows.task.autocommit {
        for statement in statements.iter() {
            alone(client, statement, rows).await.map_err(|failure| statement.labelled(failure))?;
        }
        rows.flush()?;
        // Closing the connection would undo a transaction that the author left open, in a task that succeeds.
        let has_begun = statements.iter().any(|it| it.starts_with("begin") || it.starts_with("start"));
        if has_begun && is_in_transaction(client).await? {
            client.batch_execute("commit").await?;
        }
        return Ok(());
    }
    let transaction = client.transaction().await?;
    for statement in statements {
        within(&transaction, statement, rows).await.map_err(|failure| statement.labelled(failure))?;
    }
    if let Some(source) = source {
        copy::load(&transaction, source).await?;
    }
    rows.flush()?;
    Ok(transaction.commit().await?)
}

/// Only a statement's first moments are its transaction's first, so an earlier `begin` shows.
async fn is_in_transaction(client: &Client) -> Result<bool> {
    let answer = client.simple_query("select now() <> statement_timestamp()").await?;
    Ok(answer
        .iter()
        .any(|message| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("t"))))
}

/// Outside a transaction where it can be, as VACUUM and a procedure that commits must be.
async fn alone(client: &mut Client, statement: &Statement<'_>, rows: &mut Rows<'_>) -> Result<()> {
    let Some(prepared) = run_unless_rows(client, statement, rows).await? else { return Ok(()) };
    if rows.is_call || statement.starts_with("call") {
        return call(client, &prepared, statement, rows).await;
    }
    let is_open = is_in_transaction(client).await?;
    let transaction = client.transaction().await?;
    stream(&transaction, &prepared, statement, rows).await?;
    if !rows.is_muted {
        rows.flush()?;
    }
    if is_open {
        // Its end is the author's, and dropping it would roll it back.
        std::mem::forget(transaction);
        return Ok(());
    }
    Ok(transaction.commit().await?)
}

/// In the task's transaction, or in one of its own after a `commit` of the author's.
async fn within(transaction: &Transaction<'_>, statement: &Statement<'_>, rows: &mut Rows<'_>) -> Result<()> {
    let client = transaction.client();
    let Some(prepared) = run_unless_rows(client, statement, rows).await? else { return Ok(()) };
    if is_in_transaction(client).await? {
        return stream(transaction, &prepared, statement, rows).await;
    }
    client.batch_execute("begin").await?;
    stream(transaction, &prepared, statement, rows).await?;
    Ok(client.batch_execute("commit").await?)
}

/// Runs a statement that gives no rows, and only prepares one that does.
async fn run_unless_rows(
    client: &Client,
    statement: &Statement<'_>,
    rows: &mut Rows<'_>,
) -> Result<Option<tokio_postgres::Statement>> {
    rows.is_muted = statement.is_muted;
    if let [Value::String(data)] = &statement.values[..]
        && statement.starts_with("copy")
    {
        let mut sink = pin!(client.copy_in(statement.text).await?);
        sink.send(Bytes::from(data.clone())).await?;
        rows.changed(sink.finish().await?);
        return Ok(None);
    }
    let prepared = prepare(client, statement).await?;
    if !prepared.columns().is_empty() {
        return Ok(Some(prepared));
    }
    rows.changed(client.execute_raw(&prepared, values(statement)).await?);
    Ok(None)
}

/// Each value has the type that it would have as a literal, so a string takes whichever its place needs.
async fn prepare(client: &Client, statement: &Statement<'_>) -> Result<tokio_postgres::Statement> {
    let kind = |value: &Value| match value {
        Value::Bool(_) => Type::BOOL,
        Value::Number(number) => match number.as_i64().map(i32::try_from) {
            Some(Ok(_)) => Type::INT4,
            Some(Err(_)) => Type::INT8,
            None => Type::NUMERIC,
        },
        _ => Type::UNKNOWN,
    };
    let prepared =
        client.prepare_typed(statement.text, &Vec::from_iter(statement.values.iter().map(kind))).await;
    prepared.map_err(|error| match Failure::from(error) {
        Failure(why) if why.contains("multiple commands") => Failure(format!("{why}; {NEVER_SPLIT}")),
        failure => failure,
    })
}

/// The driver asks for results in binary. `FETCH` from the statement's portal gives them as text.
async fn stream(
    transaction: &Transaction<'_>,
    prepared: &tokio_postgres::Statement,
    statement: &Statement<'_>,
    rows: &mut Rows<'_>,
) -> Result<()> {
    rows.begin(prepared.columns().iter().map(|column| column.name().into()).collect())?;
    let _portal = transaction.bind_raw(prepared, values(statement)).await?;
    let newest = "select quote_ident(name) from pg_cursors where name <> '' and statement = $1 order by creation_time desc limit 1";
    let name: String =
        transaction.query_typed_one(newest, &[(&statement.text, Type::TEXT)]).await?.try_get(0)?;
    loop {
        let mut messages = pin!(
            transaction.client().simple_query_raw(&format!("fetch {ROWS_PER_FETCH} from {name}")).await?
        );
        while let Some(message) = messages.try_next().await? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    let cells = prepared.columns().iter().enumerate();
                    rows.push(
                        cells
                            .map(|(at, column)| Ok(cell(column.type_(), row.try_get(at)?)))
                            .collect::<Result<_>>()?,
                    )?;
                }
                SimpleQueryMessage::CommandComplete(count) if count < ROWS_PER_FETCH => return Ok(()),
                _ => {}
            }
        }
    }
}

/// A portal needs a transaction, so here each value goes back to the server to be turned into text.
async fn call(
    client: &Client,
    prepared: &tokio_postgres::Statement,
    statement: &Statement<'_>,
    rows: &mut Rows<'_>,
) -> Result<()> {
    rows.begin(prepared.columns().iter().map(|column| column.name().into()).collect())?;
    for row in client.query_raw(prepared, values(statement)).await?.try_collect::<Vec<_>>().await? {
        let mut cells = Vec::new();
        for (at, column) in prepared.columns().iter().enumerate() {
            let value = row.try_get::<_, Option<Wire>>(at)?;
            let spelt = client
                .query_typed_one("select format('%s', $1)", &[(&value, column.type_().clone())])
                .await?;
            cells.push(cell(column.type_(), value.and(spelt.try_get(0)?)));
        }
        rows.push(cells)?;
    }
    Ok(())
}

fn cell(kind: &Type, text: Option<&str>) -> Value {
    let Some(text) = text else { return Value::Null };
    match *kind {
        Type::BOOL => (text == "t").into(),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID | Type::FLOAT4 | Type::FLOAT8 => number(text),
        Type::BYTEA => text
            .strip_prefix("\\x")
            .and_then(|it| hex::decode(it).ok())
            .map_or_else(|| text.into(), |it| bytes(&it)),
        _ => text.into(),
    }
}

fn values(statement: &Statement) -> Vec<Option<Wire>> {
    let text = |value: &Value| match value {
        Value::Null => None,
        Value::String(text) => Some(Wire(Format::Text, text.clone().into())),
        other => Some(Wire(Format::Text, other.to_string().into())),
    };
    statement.values.iter().map(text).collect()
}

/// A value of any type, as it is sent.
#[derive(Debug)]
struct Wire(Format, Vec<u8>);

impl ToSql for Wire {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> std::result::Result<IsNull, Boxed> {
        out.extend_from_slice(&self.1);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        self.0
    }

    to_sql_checked!();
}

impl FromSql<'_> for Wire {
    fn from_sql(_: &Type, raw: &[u8]) -> std::result::Result<Self, Boxed> {
        Ok(Self(Format::Binary, raw.into()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
