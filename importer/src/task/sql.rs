//! SQL and PROCEDURE.

use indexmap::IndexMap;
use porpoise_schema::workflow::{DEFAULT_MAX_ROWS, Dialect, Token};

use super::calls;
use super::{Body, Context};
use crate::export::{Fields, ParamKind, Version, text};
use crate::params::Value;
use crate::report::Kind;
use crate::scope::name_after;
use crate::sources::Source;
use crate::template::{Shape, Template};
use crate::yaml::{Map, Yaml};
use crate::{names, outputs};

/// Those from `showType` on only shape the mail and the log.
pub(super) const QUERY_SETTINGS: &str = "type datasource datasourceName sql sqlType preStatements postStatements \
    segmentSeparator limit sendEmail showType displayRows title groupId receivers receiversCc";
pub(super) const PROCEDURE_SETTINGS: &str = "type datasource datasourceName method outProperty";
const ROWS_FILE: &str = "rows.csv";

/// The statements of one task, as they are being given their placeholders.
struct Binder<'c, 'a> {
    context: &'c mut Context<'a>,
    dialect: Dialect,
    /// The placeholder of each parameter, and its value. An OUT parameter has none.
    bound: IndexMap<String, (String, Option<Yaml>)>,
}

pub(super) fn query(context: &mut Context) -> Body {
    let (task, version) = (context.task, context.version());
    let (secret, dialect) = connection(context)?;
    let (script, separator) = (task.settings.text("sql"), task.settings.trimmed("segmentSeparator"));
    let mut main = calls::of_main(&script, &separator, version, dialect)?;
    let (is_query, mut unused) = (outputs::is_query(task), String::new());
    if main.is_empty() {
        return Err("it has no SQL".into());
    } else if version >= Version::V3_2 {
        note_first_release(context, &main.concat(), dialect);
    }
    if is_query && main.len() > 1 {
        unused.extend(main.drain(1..).flatten().flat_map(|statement| [statement.trim(), ";\n"]));
        context.differs("a query ran only the first statement of its SQL, so the others are comments");
    }
    let scripts = ["preStatements", "postStatements"]
        .map(|key| Vec::from_iter(task.settings.list(key).iter().map(text)));
    let [before, after] = scripts.each_ref().map(|scripts| {
        scripts.iter().map(|script| calls::whole(script, dialect)).collect::<Result<Vec<_>, _>>()
    });
    let (mut all, after) = (before?, after?);
    // A query's rows are the first result of its call, and an update's count is its last statement's.
    let starts_with_rows = is_query && matches!(&*calls::first_word(main[0][0], dialect), "select" | "with");
    let result = all.concat().len() + if starts_with_rows { 0 } else { main.concat().len() - 1 };
    all.extend(main.into_iter().chain(after));
    all.retain(|call| !call.is_empty());
    let plan = calls::plan(&all, dialect);

    let mut binder = Binder { context, dialect, bound: IndexMap::new() };
    let mut written = Vec::from_iter(plan.statements.iter().map(|statement| binder.statement(statement)));
    let mut keys = Map::default().with("connection", secret);
    if !plan.is_transaction {
        keys.put("transaction", Yaml::bare(false));
    }
    if written.len() > 1 && (is_query || outputs::declared(task, version).next().is_some()) {
        keys.put("result", Yaml::bare(plan.positions[result] + 1));
    }
    if !unused.is_empty() {
        keys.comment(format!("A query ran only its first statement, and not these:\n{unused}"));
    }
    keys.put(
        "query",
        if written.len() == 1 { Yaml::script(&written.remove(0)) } else { Yaml::list(written) },
    );
    keys.put_any("bind", binder.finish());

    let is_mailed = task.settings.word("sendEmail") == "TRUE"
        || ["receivers", "receiversCc"].iter().any(|key| !task.settings.trimmed(key).is_empty());
    let (mut outer, limit) = (Map::default(), task.settings.number("limit"));
    if is_query && outputs::declared(task, version).next().is_none() {
        // Nothing reads the rows, and in a file no number of them fails the task.
        keys.put("into", ROWS_FILE);
        outer.put_any("artifacts", Yaml::list(is_mailed.then_some(ROWS_FILE)));
        context.differs(
            "a query's rows are not logged or cut off at its limit; `artifacts: [rows.csv]` keeps them",
        );
    } else if is_query {
        if limit > DEFAULT_MAX_ROWS.into() {
            keys.put("max_rows", Yaml::bare(limit.min(u32::MAX.into())));
        }
        context
            .differs("a query with outputs is not cut off at its limit: over `max_rows` or 1 MiB, it fails");
    }
    if is_query && is_mailed {
        context.differs("a query's rows are not mailed; they are its artifact or its outputs");
    }
    outer.put("sql", Yaml::Map(keys));
    Ok(outer)
}

/// 3.2.0 cut only at a `;` that ends its line, and nothing in an export reliably tells it from 3.2.1.
fn note_first_release(context: &mut Context, statements: &[&str], dialect: Dialect) {
    if dialect == Dialect::Postgres && !statements[1..].iter().all(|it| calls::starts_on_a_new_line(it)) {
        context.differs(
            "statements on one line commit one by one, as from 3.2.1 on; in 3.2.0 they were one transaction",
        );
    }
    if statements.iter().any(|it| it.strip_prefix('\n').unwrap_or(it).starts_with("--")) {
        context
            .differs("a statement that starts with a comment runs, as from 3.2.1 on; 3.2.0 passed over it");
    }
}

pub(super) fn procedure(context: &mut Context) -> Body {
    let task = context.task;
    let (secret, dialect) = connection(context)?;
    let method = task.settings.trimmed("method");
    let escaped = method.strip_prefix('{').and_then(|call| call.strip_suffix('}'));
    let mut call = escaped.unwrap_or(&method).trim().trim_end_matches(';').to_owned();
    if dialect == Dialect::Postgres && (escaped.is_some() || !call.contains('(')) {
        context
            .differs("PostgreSQL's JDBC driver called this as a function; if it is one, use an `sql` task");
    }
    let mut locals = task.locals.iter().map(|local| format!("${{{}}}", local.name));
    if !call.contains('(') {
        call = format!("{call}({})", Vec::from_iter(locals).join(", "));
    } else {
        let named = |token| if token == "?" { locals.next() } else { Some(str::to_owned(token)) };
        call = dialect
            .tokens(&call)
            .map(named)
            .collect::<Option<_>>()
            .ok_or("its call has more `?` than it has parameters")?;
    }
    let [statement] = calls::whole(&call, dialect)?[..] else {
        return Err("its method is not one call".into());
    };

    let mut binder = Binder { context, dialect, bound: IndexMap::new() };
    let mut keys = Map::default().with("connection", secret).with("call", binder.statement(statement));
    let outputs = binder.bound.iter().filter(|(_, (_, value))| value.is_none()).map(|(name, _)| name.clone());
    let outputs = Yaml::list(outputs);
    keys.put_any("bind", binder.finish());
    keys.put_any("outputs", outputs);
    Ok(Map::default().with("procedure", Yaml::Map(keys)))
}

/// The name of the secret, and the database that it leads to.
fn connection(context: &mut Context) -> Result<(String, Dialect), String> {
    let (source, catalog) = (Source::of(context.task), context.facts.catalog);
    let (Some(dialect), Some(secret)) =
        (source.dialect(catalog.options.mapping), catalog.secrets.get(&source))
    else {
        return Err("its database has no type: give its `driver` in the mapping file".into());
    };
    let advice = match source.own_driver(catalog.options.mapping) {
        Some(_) => format!("store the URL of data source {} with `porpoise secret set`", source.id),
        None => format!(
            "store the `jdbc:` URL of data source {}, with its user and password, and give the workers Java and its driver",
            source.id
        ),
    };
    context.notes().supply(Kind::Secret, &secret.name, advice);
    secret.remark.iter().for_each(|remark| context.differs(remark));
    Ok((secret.name.clone(), dialect))
}

impl Binder<'_, '_> {
    fn statement(&mut self, text: &str) -> String {
        let (mut statement, mut code) = (Template::default(), 0..0);
        for (kind, token) in self.dialect.lex(text) {
            // What SQLite takes for a name in brackets may be a date's.
            if !matches!(kind, Token::Quoted | Token::Comment) || token.starts_with('[') {
                code.end += token.len();
                continue;
            }
            self.substitute(&text[code.clone()], false, &mut statement);
            code = code.end + token.len()..code.end + token.len();
            if kind == Token::Comment {
                statement.push_text(token);
                continue;
            }
            // The quotes around a lone parameter go with it.
            let inner = token.strip_prefix(['\'', '"']).and_then(|it| it.strip_suffix(['\'', '"']));
            let name = inner.and_then(|it| {
                name_after(it.strip_prefix(['$', '!'])?).filter(|name| name.len() + 3 == it.len())
            });
            match inner.filter(|_| name.is_some_and(|name| self.is_known(name))) {
                Some(inner) => self.substitute(inner, false, &mut statement),
                None => self.substitute(token, true, &mut statement),
            }
        }
        self.substitute(&text[code], false, &mut statement);
        statement.spliced().trim().to_owned()
    }

    fn is_out(&self, name: &str) -> bool {
        let task = self.context.task;
        task.kind == "PROCEDURE" && task.locals.iter().any(|local| local.is_out && local.name == name)
    }

    fn is_known(&mut self, name: &str) -> bool {
        self.is_out(name) || self.context.scope.value(name).is_some()
    }

    fn substitute(&mut self, text: &str, is_quoted: bool, statement: &mut Template) {
        let is_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
        let (mut copied, mut is_in_date) = (0, false);
        for (at, sign) in text.match_indices(['$', '!', ']']) {
            is_in_date = sign != "]" && (is_in_date || text[at..].starts_with("$["));
            let name = name_after(&text[at + 1..]).filter(|_| sign != "]" && at >= copied && !is_in_date);
            let Some(name) = name.filter(|name| self.is_known(name)) else { continue };
            statement.append(&self.context.scope.expand(&text[copied..at]));
            copied = at + name.len() + 3;
            let is_part = is_quoted || text[..at].ends_with(is_word) || text[copied..].starts_with(is_word);
            if sign == "$" && !is_part {
                statement.push_text(&format!(":{}", self.placeholder(name)));
                continue;
            }
            if sign == "$" {
                self.context.differs(
                    "a parameter inside a string or a name cannot be bound, so it is put in as text",
                );
            }
            statement.append(&self.context.scope.value(name).unwrap_or_default().template);
        }
        statement.append(&self.context.scope.expand(&text[copied..]));
    }

    fn placeholder(&mut self, name: &str) -> &str {
        if !self.bound.contains_key(name) {
            let mut placeholder = names::identifier(name);
            while self.bound.values().any(|(taken, _)| *taken == placeholder) {
                placeholder = format!("{placeholder}_{}", self.bound.len() + 1);
            }
            let value =
                if self.is_out(name) { None } else { self.context.scope.value(name).map(|it| typed(&it)) };
            self.bound.insert(name.to_owned(), (placeholder, value));
        }
        &self.bound[name].0
    }

    fn finish(self) -> Yaml {
        let values = self.bound.into_values().filter_map(|(placeholder, value)| Some((placeholder, value?)));
        Yaml::Map(values.fold(Map::default(), |map, (placeholder, value)| map.with(&placeholder, value)))
    }
}

fn typed(value: &Value) -> Yaml {
    let (text, constant) = (value.template.code(), value.template.constant().map(str::trim));
    let code = match (value.kind, &value.list) {
        (ParamKind::Integer, _) if let Some(Ok(number)) = constant.map(str::parse::<i64>) => {
            return Yaml::bare(number);
        }
        (ParamKind::Boolean, _) if let Some(word) = constant => {
            return Yaml::bare(word.eq_ignore_ascii_case("true"));
        }
        (ParamKind::Integer, _) => format!("{text} | int"),
        (ParamKind::Float, _) => format!("{text} | float"),
        (ParamKind::Boolean, _) => format!("{text} | lower == \"true\""),
        (ParamKind::List, Some(list)) => list.clone(),
        (ParamKind::List, None) => format!("{text} | fromjson"),
        (ParamKind::Text | ParamKind::File, _) => return value.template.data().into(),
    };
    Template::expression(code, Shape::Unknown).data().into()
}
