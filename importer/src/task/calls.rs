//! What one SQL task sent in each call to its JDBC driver, and so which statements stood or fell together.
//!
//! Every version leaves autocommit on. PostgreSQL's driver runs the statements of one call in one transaction.
//! MySQL's takes several only with `allowMultiQueries`, and then each commits by itself.

use porpoise_schema::workflow::{Dialect, Token, split_script};

use crate::export::Version;

/// Its statements, each with the comments before it.
pub(super) type Call<'s> = Vec<&'s str>;

/// A statement before or after the main SQL is one call in every version.
pub(super) fn whole(script: &str, dialect: Dialect) -> Result<Call<'_>, String> {
    let spans = split_script(script, dialect).map_err(|error| error.message)?;
    if spans.iter().any(|span| span.data.is_some()) {
        return Err("it has a `copy ... from stdin`, which DolphinScheduler could not run".into());
    }
    Ok(spans.into_iter().map(|span| &script[span.whole]).collect())
}

/// Up to 2.0 the main SQL is one call. 3.0 and 3.1 cut it after each line that ends with the task's separator, if
/// it has one, and 3.2 after each statement.
pub(super) fn of_main<'s>(
    script: &'s str,
    separator: &str,
    version: Version,
    dialect: Dialect,
) -> Result<Vec<Call<'s>>, String> {
    let mut calls = match separator {
        "" | ";" if version >= Version::V3_2 => {
            whole(script, dialect)?.into_iter().map(|it| vec![it]).collect()
        }
        "" => vec![whole(script, dialect)?],
        ";" => {
            let statements = whole(script, dialect)?;
            statements.chunk_by(|_, next| !starts_on_a_new_line(next)).map(<[_]>::to_vec).collect()
        }
        _ => {
            let (mut calls, mut start, mut end) = (Vec::new(), 0, 0);
            for line in script.split_inclusive('\n') {
                if let Some(kept) = line.trim_end().strip_suffix(separator) {
                    calls.push(whole(&script[start..end + kept.len()], dialect)?);
                    start = end + line.len();
                }
                end += line.len();
            }
            calls.push(whole(&script[start..], dialect)?);
            calls
        }
    };
    calls.retain(|call| !call.is_empty());
    Ok(calls)
}

/// Whether the semicolon before a statement ends its line.
pub(super) fn starts_on_a_new_line(statement: &str) -> bool {
    statement.trim_start_matches([' ', '\t']).starts_with('\n')
}

/// The statements of all calls, as a task runs them.
pub(super) struct Plan<'s> {
    pub statements: Vec<&'s str>,
    /// Where each of the calls' own statements stands among them.
    pub positions: Vec<usize>,
    /// Whether they are the task's one transaction.
    pub is_transaction: bool,
}

pub(super) fn plan<'s>(calls: &[Call<'s>], dialect: Dialect) -> Plan<'s> {
    let role = |statement: &&str| Role::of(statement, dialect);
    let statements = calls.concat();
    let is_transaction = match (dialect, calls) {
        (Dialect::Postgres, [call]) => call.len() == 1 || call.iter().all(|it| role(it) == Role::Work),
        // What a procedure did before it failed was kept.
        (_, [call]) => call.len() == 1 && first_word(call[0], dialect) != "call",
        _ => false,
    };
    if is_transaction || dialect != Dialect::Postgres {
        return Plan { positions: (0..statements.len()).collect(), statements, is_transaction };
    }
    let (mut plan, mut is_open) =
        (Plan { statements: Vec::new(), positions: Vec::new(), is_transaction }, false);
    let is_joined = |one: &&str, next: &&str| {
        matches!(role(one), Role::Work | Role::Begin) && role(next) != Role::Standalone
    };
    for group in calls.iter().flat_map(|call| call.chunk_by(is_joined)) {
        let needs_begin = group.len() > 1 && !is_open && role(&group[0]) != Role::Begin;
        plan.statements.extend(needs_begin.then_some("begin"));
        for &statement in group {
            plan.positions.push(plan.statements.len());
            plan.statements.push(statement);
            is_open = role(&statement) == Role::Begin || is_open && role(&statement) != Role::End;
        }
        // A `begin` of the author's holds the transaction open past its call.
        let needs_commit = needs_begin && !is_open && group.last().map(role) != Some(Role::End);
        plan.statements.extend(needs_commit.then_some("commit"));
    }
    plan
}

/// What a statement of PostgreSQL's does to a transaction.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Work,
    Begin,
    End,
    /// It is refused inside one.
    Standalone,
}

impl Role {
    fn of(statement: &str, dialect: Dialect) -> Self {
        let words = Vec::from_iter(words(statement, dialect).take(4));
        let has = |word: &str| words.iter().any(|it| it == word);
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["begin" | "start", ..] => Self::Begin,
            ["commit" | "end" | "rollback" | "abort", ..] if !has("to") => Self::End,
            ["vacuum", ..] | ["create" | "drop", "database" | "tablespace", ..] => Self::Standalone,
            ["create" | "drop" | "reindex", ..] if has("concurrently") => Self::Standalone,
            _ => Self::Work,
        }
    }
}

fn words(statement: &str, dialect: Dialect) -> impl Iterator<Item = String> {
    dialect.lex(statement).filter(|(kind, _)| *kind == Token::Word).map(|(_, word)| word.to_ascii_lowercase())
}

pub(super) fn first_word(statement: &str, dialect: Dialect) -> String {
    words(statement, dialect).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(scripts: &[&str]) -> String {
        let calls = Vec::from_iter(scripts.iter().map(|script| whole(script, Dialect::Postgres).unwrap()));
        let plan = plan(&calls, Dialect::Postgres);
        assert!(!plan.is_transaction);
        plan.statements.join(";")
    }

    #[test]
    fn the_authors_own_transactions_keep_their_bounds() {
        assert_eq!(planned(&["a", "b;c", "d"]), "a;begin;b;c;commit;d");
        assert_eq!(planned(&["a;COMMIT;b;rollback to s;c"]), "begin;a;COMMIT;begin;b;rollback to s;c;commit");
        assert_eq!(planned(&["BEGIN;a;END;b"]), "BEGIN;a;END;b");
        assert_eq!(planned(&["BEGIN", "a;b", "COMMIT"]), "BEGIN;a;b;COMMIT");
        assert_eq!(planned(&["a;b;vacuum t;c"]), "begin;a;b;commit;vacuum t;c");
    }
}
