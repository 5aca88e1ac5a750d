//! Guesses which texts hold a password.

use serde_json::Value;

use crate::export::{Fields, Param, Task};
use crate::report::Notes;

const WORDS: [&str; 11] = [
    "_pass",
    "password",
    "passwd",
    "pwd",
    "secret",
    "secret_key",
    "token",
    "api_key",
    "apikey",
    "access_key",
    "authorization",
];

pub(crate) fn in_params(params: &[Param], notes: &mut Notes) {
    for param in
        params.iter().filter(|param| is_pair(&param.name, &param.value) || in_text(&param.value).is_some())
    {
        notes.password(format!("the parameter {:?}", param.name));
    }
}

pub(crate) fn in_task(task: &Task, notes: &mut Notes) {
    in_params(&task.locals, notes);
    for (key, value) in task.settings.iter().filter(|(key, _)| *key != "localParams") {
        match value.as_str().and_then(in_text) {
            Some(line) => notes.password(format!("line {line} of {key}")),
            None if in_value(key, value) => notes.password(key),
            None => {}
        }
    }
}

fn in_value(key: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => is_pair(key, text) || in_text(text).is_some(),
        Value::Array(items) => items.iter().any(|item| in_value(key, item)),
        Value::Object(entries) => {
            is_pair(&value.text("prop"), &value.text("value"))
                || entries.iter().any(|(key, it)| in_value(key, it))
        }
        _ => false,
    }
}

fn is_pair(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('-', "_");
    WORDS.iter().any(|word| name.ends_with(word)) && is_literal(value.trim_start_matches("Bearer "))
}

/// Whether the text starts with a value, and not with a variable or a call that fetches one.
fn is_literal(text: &str) -> bool {
    let value = text.trim_start_matches(['"', '\'', '\\']);
    let word = value.bytes().take(64).take_while(|byte| !b" \t\"'\\,;)".contains(byte));
    let word = Vec::from_iter(word);
    word.first().is_some_and(|first| !b"$`{%<-=".contains(first))
        && !word.iter().any(|byte| b"([".contains(byte))
}

/// The number of the first line that seems to hold one.
pub(crate) fn in_text(text: &str) -> Option<usize> {
    text.lines().position(in_line).map(|index| index + 1)
}

fn in_line(line: &str) -> bool {
    let lower = &line.to_ascii_lowercase();
    let after = |word: &'static str| lower.match_indices(word).map(move |(at, _)| &lower[at + word.len()..]);
    let is_assigned = |rest: &str| {
        let value = rest.trim_start_matches(['"', '\'', '\\', ' ']).strip_prefix(['=', ':']);
        value.is_some_and(|value| is_literal(value.trim_start().trim_start_matches("bearer ")))
    };
    let is_in_url = |rest: &str| {
        let authority = rest.split(['/', ' ']).next().and_then(|it| it.split_once('@'));
        authority.and_then(|(user, _)| user.split_once(':')).is_some_and(|(_, password)| is_literal(password))
    };
    // To MySQL's clients `-P` is the port.
    let is_option = ["mysql", "sshpass", "beeline"].iter().any(|program| lower.contains(program))
        && line
            .split(" -p")
            .skip(1)
            .any(|rest| is_literal(if lower.contains("mysql") { rest } else { rest.trim_start() }));
    // As in `curl -u bob:x` and `sqlplus bob/x@db`.
    let is_login = |(program, start, sign): (&str, &'static str, char)| {
        let pair = |rest: &str| {
            rest.split(' ')
                .find(|word| !word.starts_with('-'))?
                .split_once(sign)
                .map(|it| is_literal(it.1) && !it.0.is_empty())
        };
        lower.contains(program) && after(start).any(|rest| pair(rest) == Some(true))
    };
    is_option
        || [("curl", " -u ", ':'), ("curl", " --user ", ':'), ("sqlplus", "sqlplus ", '/')]
            .into_iter()
            .any(is_login)
        || WORDS.into_iter().flat_map(after).any(is_assigned)
        || ["--password ", "identified by ", " password '"].into_iter().flat_map(after).any(is_literal)
        || after("://").any(is_in_url)
}

#[cfg(test)]
mod tests {
    use super::in_line;

    #[test]
    fn a_written_password_is_told_from_one_that_is_fetched() {
        for line in [
            "export DB_PASSWORD=hunter2",
            "connect(user='a', passwd = \"x1\")",
            r#"{\"password\": \"x1\"}"#,
            "mysql -uroot -px1 -e 'select 1'",
            "sshpass -p 'x1' ssh host",
            "sqoop import --password x1",
            "psql postgres://app:x1@db/sales",
            "curl -H 'Authorization: Bearer abc'",
            "create user a identified by 'x1'",
            "DB_PASS=x1",
            "curl -u bob:x1 https://host",
            "sqlplus -s scott/x1@db",
        ] {
            assert!(in_line(line), "{line}");
        }
        for line in [
            "export DB_PASSWORD=$FROM_VAULT",
            "password = os.environ['X']",
            "token=$(cat token.txt)",
            "if password == other:",
            "mysql -P3306 -p\"$PW\" --password-file f",
            "mkdir -p out; cd `pwd`",
            "curl http://host:8080/a@b",
            "select password from users",
            "curl -u bob:$PW https://host",
            "sqlplus / as sysdba",
        ] {
            assert!(!in_line(line), "{line}");
        }
    }
}
