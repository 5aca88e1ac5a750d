//! DATAX, as a job file and a command for DataX's launcher.

use porpoise_schema::workflow::{Dialect, Token};
use serde_json::{Value, json};

use super::{Body, Context, login, script};
use crate::export::{Fields, text};
use crate::sources::Source;
use crate::template::{Shape, Template};
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str = "customConfig json dsType dataSource dtType dataTarget sql targetTable \
    preStatements postStatements jobSpeedByte jobSpeedRecord xms xmx";
/// The databases that DataX has a reader and a writer of their own for.
const PLUGINS: [&str; 5] = ["mysql", "postgresql", "oracle", "sqlserver", "clickhouse"];

pub(super) fn body(context: &mut Context) -> Body {
    let settings = &context.task.settings;
    let job =
        if settings.number("customConfig") == 1 { context.setting("json") } else { from_form(context)? };
    if job.is_empty() {
        return Err("it has no job".into());
    }
    let [least, most] = ["xms", "xmx"].map(|key| settings.number(key).max(1));
    let script = format!(
        "(umask 077 && printf %s \"$DATAX_JOB\" > job.json)\n\
         \"${{PYTHON_LAUNCHER:-python3}}\" \"${{DATAX_LAUNCHER:-$DATAX_HOME/bin/datax.py}}\" \
         --jvm=\"-Xms{least}G -Xmx{most}G\" job.json"
    );
    let mut keys =
        Map::default().with("env", Yaml::Map(Map::default().with("DATAX_JOB", Yaml::script(&job.data()))));
    keys.append(script::shell(context, &Template::text(&script)));
    Ok(keys)
}

fn from_form(context: &mut Context) -> Result<Template, String> {
    let ([source, target], settings) = (Source::of_datax(context.task), &context.task.settings);
    let (reader, writer) = (login::of(context, &source)?, login::of(context, &target)?);
    let dialect = source.dialect(context.facts.catalog.options.mapping).unwrap_or(Dialect::Standard);
    let columns = columns(&settings.text("sql"), dialect)
        .ok_or("its query does not name each of its columns, and only the database could tell those")?;
    let quote = match &*target.kind {
        "mysql" | "clickhouse" | "databend" => "`",
        kind if PLUGINS.contains(&kind) => "\"",
        _ => "",
    };
    let plugin = |kind: &str, role| {
        let has_own = PLUGINS.contains(&kind) || (kind, role) == ("databend", "writer");
        format!("{}{role}", if has_own { kind } else { "rdbms" })
    };
    let mut speed = json!({"channel": 1});
    for (key, original) in [("byte", "jobSpeedByte"), ("record", "jobSpeedRecord")] {
        if settings.number(original) > 0 {
            speed[key] = settings.number(original).into();
        }
    }

    // The job has a mark in the place of each text, which is written as JSON once it is known.
    let mut texts = Vec::new();
    let mut mark = |text: Template| {
        texts.push(text);
        Value::from(format!("\0{}\0", texts.len() - 1))
    };
    let ([url, user, password], query) = (reader.map(&mut mark), mark(context.setting("sql")));
    let read = json!({"username": user, "password": password, "connection": [{"querySql": [query], "jdbcUrl": [url]}]});
    let ([url, user, password], table) = (writer.map(&mut mark), mark(context.setting("targetTable")));
    let columns =
        Value::from_iter(columns.iter().map(|name| mark(Template::text(&format!("{quote}{name}{quote}")))));
    let mut write = json!({"username": user, "password": password, "column": columns, "connection": [{"table": [table], "jdbcUrl": url}]});
    for (key, original) in [("preSql", "preStatements"), ("postSql", "postStatements")] {
        if !settings.list(original).is_empty() {
            write[key] =
                settings.list(original).iter().map(|it| mark(context.scope.expand(&text(it)))).collect();
        }
    }
    let content = json!({
        "reader": {"name": plugin(&source.kind, "reader"), "parameter": read},
        "writer": {"name": plugin(&target.kind, "writer"), "parameter": write},
    });
    let setting = json!({"speed": speed, "errorLimit": {"record": 0, "percentage": 0}});
    let job = json!({"job": {"content": [content], "setting": setting}, "core": {"transport": {"channel": {"speed": speed}}}});
    Ok(filled(&format!("{job:#}"), &texts))
}

fn filled(json: &str, texts: &[Template]) -> Template {
    let mut whole = Template::default();
    for piece in json.split(r#""\u0000"#) {
        let marked = piece
            .split_once(r#"\u0000""#)
            .and_then(|(number, rest)| Some((&texts[number.parse::<usize>().ok()?], rest)));
        match marked.map(|(text, _)| (text, text.constant())) {
            Some((_, Some(constant))) => whole.push_text(&Value::from(constant).to_string()),
            Some((text, None)) => {
                whole.append(&Template::expression(format!("{} | tojson", text.code()), Shape::Unknown))
            }
            None => {}
        }
        whole.push_text(marked.map_or(piece, |(_, rest)| rest));
    }
    whole
}

/// The names of what a query selects, if it shows them all.
fn columns(query: &str, dialect: Dialect) -> Option<Vec<String>> {
    let mut depth = 0;
    let tokens = dialect.lex(query).filter(|(kind, _)| !matches!(kind, Token::Space | Token::Comment));
    let outermost = tokens.filter(|(_, token)| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0
    });
    let is = |token: &str, word: &str| token.eq_ignore_ascii_case(word);
    let listed = outermost
        .skip_while(|(_, token)| !is(token, "select"))
        .skip(1)
        .take_while(|(_, token)| !is(token, "from"));
    let listed = Vec::from_iter(listed.skip_while(|(_, token)| is(token, "distinct")));
    let name = |item: &[(Token, &str)]| {
        let ((kind, last), before) = item.split_last()?;
        let is_operand =
            before.last().is_some_and(|&(kind, token)| kind == Token::Sign && !matches!(token, "." | ")"));
        let is_word =
            *kind == Token::Word && !is(last, "end") && !last.starts_with(|c: char| c.is_ascii_digit());
        let is_name = is_word || *kind == Token::Quoted && !(before.is_empty() && last.starts_with('\''));
        (is_name && !is_operand).then(|| last.trim_matches(['`', '"', '\'', '[', ']']).to_owned())
    };
    listed.split(|(_, token)| *token == ",").map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_names_its_columns_or_none_are_guessed() {
        let named = |query| columns(query, Dialect::Mysql).map(|names| names.join(" "));
        let query = "with w as (select 1) SELECT distinct id, t.`b c`, f(x, y) AS n, a + 1 m, max(z) top -- k, \nFROM t";
        assert_eq!(named(query).as_deref(), Some("id b c n m top"));
        for unnamed in ["*", "t.*", "a + b", "f(x)", "1", "'x'", "case when a then b end", ""] {
            assert_eq!(columns(&format!("select id, {unnamed} from t"), Dialect::Mysql), None, "{unnamed}");
        }
    }
}
