//! Checks the body of an `sql` or `procedure` task.

use std::collections::BTreeSet;
use std::ops::Range;

use super::bodies::{required, values};
use super::expressions::Checker;
use super::process::{path, plain_lines};
use crate::expr::{self, Mention};
use crate::name::quote;
use crate::workflow::diagnostic::{Place, Report};
use crate::workflow::file::bodies::{ProcedureKeys, SqlKeys};
use crate::workflow::node::Node;
use crate::workflow::read::{At, Pairs, Text};
use crate::workflow::sql::{placeholders, takes_rows};
use crate::workflow::{Dialect, Span, Sql};

pub(super) fn query(keys: &At<Box<SqlKeys>>, checker: &mut Checker, report: &mut Report) -> Sql {
    let query = required(keys.query.as_ref(), "query", keys.place, report);
    if let Some(query) = query.filter(|it| it.0.is_empty() || it.0.iter().any(|text| text.trim().is_empty()))
    {
        report.add(query.place, "the query is empty", None);
    }
    let texts = query.map_or(&[][..], |query| &query.0);
    check_binds(texts, keys.bind.as_ref(), false, report);
    let count: usize = texts.iter().map(|text| most_statements(text, report)).sum();
    if let Some(file) = keys.into.as_ref().filter(|file| !takes_rows(file)) {
        report.advise(file.place, "rows go into a .csv or .jsonl file", "end the name with one of those");
    }
    if let Some(result) = keys.result.as_ref().filter(|it| !(1..=count).contains(&(it.value as usize))) {
        let help = format!("the statements of `query` count from 1 to {count}");
        report.advise(result.place, format!("there is no statement {}", result.value), help);
    }
    Sql {
        connection: connection(keys.connection.as_ref(), keys.place, checker, report),
        statements: texts.iter().map(|text| plain_lines(&checker.string(text, report))).collect(),
        bind: values(keys.bind.as_ref(), checker, report),
        max_rows: keys.max_rows,
        into: keys.into.as_ref().map(|text| path("into", text, checker, report)),
        autocommit: keys.transaction == Some(false),
        result: keys.result.as_ref().map(|it| it.value),
        outputs: Vec::new(),
    }
}

pub(super) fn procedure(keys: &At<Box<ProcedureKeys>>, checker: &mut Checker, report: &mut Report) -> Sql {
    let call = required(keys.call.as_ref(), "call", keys.place, report);
    check_binds(call.map_or(&[], std::slice::from_ref), keys.bind.as_ref(), true, report);
    Sql {
        connection: connection(keys.connection.as_ref(), keys.place, checker, report),
        statements: Vec::from_iter(
            call.map(|text| whole_call(plain_lines(&checker.string(text, report)).trim())),
        ),
        bind: values(keys.bind.as_ref(), checker, report),
        outputs: keys.outputs.iter().flatten().map(|name| name.to_string()).collect(),
        ..Sql::default()
    }
}

/// The author may leave out the word `call`, and the brackets of a procedure without parameters.
fn whole_call(text: &str) -> String {
    let has_word = text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("call"));
    format!("{}{text}{}", if has_word { "" } else { "call " }, if text.contains('(') { "" } else { "()" })
}

fn connection(text: Option<&At<Text>>, place: Place, checker: &mut Checker, report: &mut Report) -> String {
    let Some(text) = required(text, "connection", place, report) else { return String::new() };
    let name = if expr::has_expression(text) || text.contains("://") {
        let help = "store the database's URL with `porpoise secret set NAME`, and write that name here";
        report.refuse(text.place, "`connection` is the plain name of a secret", help)
    } else {
        let named = checker.secret(&Mention { name: text.to_string(), offset: 0 });
        named.map_err(|mistake| report.add(text.place, mistake.message, mistake.help)).ok()
    };
    name.unwrap_or_default()
}

/// The database is not known yet, so this reports only what is wrong for all of them.
fn most_statements(script: &At<Text>, report: &mut Report) -> usize {
    let splits = Dialect::ALL.map(|dialect| dialect.split_template(script));
    if let [Err(error), Err(_), Err(_)] = &splits {
        let place = report.narrow(script.place, script, error.offset);
        report.add(place, &error.message, None);
    }
    splits.iter().flatten().map(Vec::len).fold(1, usize::max)
}

/// Those in the data of a `copy` are none.
fn script_placeholders(script: &str, dialect: Dialect) -> Vec<Range<usize>> {
    let Ok(spans) = dialect.split_template(script) else { return placeholders(script, dialect) };
    let within = |Span { whole, .. }: Span| {
        let places = placeholders(&script[whole.clone()], dialect).into_iter();
        places.map(move |at| whole.start + at.start..whole.start + at.end)
    };
    spans.into_iter().flat_map(within).collect()
}

/// This too reports only what is wrong for all databases.
fn check_binds(texts: &[At<Text>], bind: Option<&Pairs<Node>>, is_call: bool, report: &mut Report) {
    let bind = bind.map_or(&[][..], |bind| &bind.0);
    let bound: BTreeSet<&str> = bind.iter().map(|(name, _)| &***name).collect();
    let mut used = BTreeSet::new();
    for text in texts {
        let [places, others @ ..] = Dialect::ALL.map(|dialect| script_placeholders(text, dialect));
        used.extend(places.iter().chain(others.iter().flatten()).map(|at| &text[at.start + 1..at.end]));
        let is_certain =
            |start| others.iter().all(|it| it.binary_search_by_key(&start, |at| at.start).is_ok());
        let unbound =
            places.iter().find(|at| !bound.contains(&text[at.start + 1..at.end]) && is_certain(at.start));
        if let Some(at) = unbound.filter(|_| !is_call && report.is_clean()) {
            let place = report.narrow(text.place, text, at.start);
            report.advise(
                place,
                format!("{} has no value", quote(&text[at.clone()])),
                "give it one under `bind`",
            );
        }
    }
    for (name, _) in bind.iter().filter(|(name, _)| !texts.is_empty() && !used.contains(&***name)) {
        let help = format!("write :{} there, outside any quotes", &***name);
        report.advise(name.place, format!("the SQL does not use {}", quote(name)), help);
    }
}
