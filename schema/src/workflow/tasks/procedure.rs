//! The `procedure` type.

use porpoise_proto::assignment;

use super::query::{Query, Sql, check_binds, connection};
use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::process::plain_lines;
use crate::workflow::syntax::{At, Node, Pairs, Report, Text, keys};

keys! {
    /// A stored procedure of PostgreSQL, MySQL or MariaDB. Its outputs are its OUT values.
    #[schemars(rename = "Procedure", extend("required" = ["connection", "call"]))]
    Keys {
        /// The name of a secret that holds the database's URL.
        connection: At<Text>,
        /// Such as `close_day(:day, :total)`.
        call: At<Text>,
        /// The value of each `:name` in the call. One that has none is for an OUT parameter.
        bind: Pairs<Node>,
        /// Names for the OUT and INOUT values, in order, in place of the procedure's own.
        outputs: Vec<At<Text>>,
    }
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Sql;
    type Rendered = Query;

    const HAS_JSON_OUTPUTS: bool = true;
    const RUNS_USER_CODE: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Sql {
        let call = report.required(keys.call.as_ref(), "call", keys.place);
        check_binds(call.map_or(&[], std::slice::from_ref), keys.bind.as_ref(), true, report);
        Sql {
            connection: connection(keys.connection.as_ref(), keys.place, checker, report),
            statements: Vec::from_iter(
                call.map(|text| whole_call(plain_lines(&checker.string(text, report)).trim())),
            ),
            bind: checker.values(keys.bind.as_ref(), report),
            outputs: keys.outputs.iter().flatten().map(|name| name.to_string()).collect(),
            ..Sql::default()
        }
    }

    fn render(sql: &Sql, evaluator: &mut Evaluator, scope: &Scope) -> Result<Query, Error> {
        sql.render(true, evaluator, scope)
    }

    fn message(query: Query, _: Vec<String>) -> assignment::Body {
        assignment::Body::Procedure(query.into_message())
    }
}

/// The author may leave out the word `call`, and the brackets of a procedure without parameters.
fn whole_call(text: &str) -> String {
    let has_word = text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("call"));
    format!("{}{text}{}", if has_word { "" } else { "call " }, if text.contains('(') { "" } else { "()" })
}
