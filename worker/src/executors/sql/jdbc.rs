//! Any database with a JDBC driver, through [a small Java program](jdbc/Host.java) that lives for one attempt.

mod host;

use serde_json::Value;

pub(super) use self::host::VARIABLES;
use self::host::{Host, Message};
use super::load::{Kind, Source};
use super::{Statement, Work, bytes, cannot_connect, number, rows::Rows};
use crate::runner::{Context, Failure, Result, fail, stop_signal};

const ROWS_PER_BATCH: usize = 1000;

pub(super) async fn run(url: &str, work: &mut Work<'_>, context: &Context) -> Result<()> {
    let mut stop = stop_signal()?;
    let mut host = Host::start(context)?;
    let done = tokio::select! {
        done = execute(&mut host, url, work) => done,
        _ = stop.recv() => fail("stopped"),
    };
    host.end().await;
    done
}

async fn execute(host: &mut Host, url: &str, Work { statements, rows, source }: &mut Work<'_>) -> Result<()> {
    host.ask(Message::new(b'O').text(url)).await.map_err(cannot_connect)?;
    let is_several = statements.len() > 1 || source.is_some();
    if !rows.task.autocommit && host.ask(Message::new(b'B')).await?.cells().next().is_none() && is_several {
        println!("[porpoise: this database has no transactions, so a failure undoes nothing]");
    }
    for statement in statements {
        stream(host, statement, rows).await.map_err(|failure| statement.labelled(failure))?;
    }
    if let Some(source) = source {
        load(host, source).await?;
    }
    rows.flush()?;
    host.ask(Message::new(b'C')).await.map(drop)
}

async fn stream(host: &mut Host, statement: &Statement<'_>, rows: &mut Rows<'_>) -> Result<()> {
    rows.is_muted = statement.is_muted;
    let request =
        statement.values.iter().fold(Message::new(b'S').text(statement.text), |message, value| match value {
            Value::Null => message.cell(b'0', ""),
            Value::String(text) => message.text(text),
            Value::Bool(_) => message.cell(b'b', &value.to_string()),
            _ => message.cell(b'n', &value.to_string()),
        });
    let mut answer = host.ask(request).await?;
    loop {
        match answer.kind() {
            b'H' => rows.begin(answer.texts())?,
            b'R' => rows.push(answer.cells().map(cell).collect())?,
            b'U' => rows.changed(answer.texts().concat().parse()?),
            _ => return Ok(()),
        }
        answer = host.receive().await?;
    }
}

async fn load(host: &mut Host, source: &mut Source<'_>) -> Result<()> {
    let described = host.ask(Message::new(b'D').text(&source.probe())).await?.texts();
    let described = Vec::from_iter(described.iter().map(String::as_str));
    let [quote, names @ ..] = &described[..] else { return fail("the driver does not describe the table") };
    let start = format!("insert into {} ({}) values ", source.table(), source.column_list(names, quote)?);
    let places = source.places(names)?;
    host.ask(
        places.iter().fold(Message::new(b'P').text(&start), |message, at| message.text(&at.to_string())),
    )
    .await?;
    while let Some(batch) = source.next(ROWS_PER_BATCH)? {
        let fields = batch.rows().flat_map(|row| row.fields());
        let request = fields.fold(Message::new(b'I'), |message, (kind, text)| match kind {
            Kind::Null => message.cell(b'0', ""),
            _ => message.text(text),
        });
        if let [first, last, why] = &host.ask(request).await?.texts()[..] {
            let line = |row: &str| batch.rows().nth(row.parse().unwrap_or(0)).map_or(0, |row| row.line);
            let why =
                if first == last { why.clone() } else { format!("here or up to line {}: {why}", line(last)) };
            return Err(source.blame(line(first), Failure(why)));
        }
    }
    Ok(())
}

fn cell((kind, content): (u8, &[u8])) -> Value {
    let text = || String::from_utf8_lossy(content);
    match kind {
        b'0' => Value::Null,
        b'b' => (content == b"true").into(),
        b'n' => number(&text()),
        b'x' => bytes(content),
        _ => text().into(),
    }
}
