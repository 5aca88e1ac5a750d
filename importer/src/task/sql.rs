//! SQL and PROCEDURE.

use indexmap::IndexMap;
use porpoise_schema::workflow::{DEFAULT_MAX_ROWS, Dialect};

use super::statements::{self, Piece};
use super::{Body, Context};
use crate::export::{Fields, ParamKind, Version, text};
use crate::report::Kind;
use crate::scope::{Value, name_after};
use crate::template::{Shape, Template};
use crate::yaml::{Map, Yaml};
use crate::{names, outputs};

/// Those from `showType` on only shape the mail and the log.
pub(super) const SETTINGS: &str = "type datasource datasourceName sql sqlType preStatements postStatements \
    segmentSeparator limit method outProperty sendEmail showType displayRows title groupId receivers receiversCc";
const ROWS_FILE: &str = "rows.csv";

/// The statements of one task, as they are being given their placeholders.
struct Binder<'c, 'a> {
    context: &'c mut Context<'a>,
    /// The placeholder of each parameter, and its value. An OUT parameter has none.
    bound: IndexMap<String, (String, Option<Yaml>)>,
}

pub(super) fn query(context: &mut Context) -> Body {
    let (task, version) = (context.task, context.version());
    let (secret, dialect) = connection(context)?;
    let (main, separator) = (task.settings.text("sql"), task.settings.trimmed("segmentSeparator"));
    let segments =
        if matches!(&*separator, "" | ";") { vec![&*main] } else { main.split(&separator).collect() };
    let mut main =
        Vec::from_iter(segments.into_iter().flat_map(|segment| statements::split(segment, dialect)));
    let (is_query, mut unused) = (outputs::is_query(task), String::new());
    if main.is_empty() {
        return Err("it has no SQL".into());
    } else if is_query && main.len() > 1 && version >= Version::V2_0 {
        for pieces in main.drain(1..) {
            unused.extend([pieces.iter().map(Piece::text).collect::<String>().trim(), ";\n"]);
        }
        context.differs("a query ran only the first statement of its SQL, so the others are comments");
    }
    let [before, after] = ["preStatements", "postStatements"]
        .map(|key| Vec::from_iter(task.settings.list(key).iter().map(text)));
    let mut all = Vec::from_iter(before.iter().flat_map(|script| statements::split(script, dialect)));
    all.append(&mut main);
    let result = all.len();
    all.extend(after.iter().flat_map(|script| statements::split(script, dialect)));

    let mut binder = Binder { context, bound: IndexMap::new() };
    let mut written = Vec::from_iter(all.iter().map(|pieces| binder.statement(pieces)));
    let mut keys = Map::default().with("connection", secret);
    if all.len() > 1 {
        keys.put("transaction", Yaml::bare(false));
    }
    if all.len() > 1 && (is_query || outputs::declared(task, version).next().is_some()) {
        keys.put("result", Yaml::bare(result));
    }
    if !unused.is_empty() {
        keys.comment(format!("A query ran only its first statement, and not these:\n{unused}"));
    }
    keys.put("query", if all.len() == 1 { Yaml::script(&written.remove(0)) } else { Yaml::list(written) });
    keys.put_any("bind", binder.finish());

    let is_mailed =
        task.settings.word("sendEmail") == "TRUE" || !task.settings.trimmed("receivers").is_empty();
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
    let [pieces] = &statements::split(&call, dialect)[..] else {
        return Err("its method is not one call".into());
    };

    let mut binder = Binder { context, bound: IndexMap::new() };
    let mut keys = Map::default().with("connection", secret).with("call", binder.statement(pieces));
    let outputs = binder.bound.iter().filter(|(_, (_, value))| value.is_none()).map(|(name, _)| name.clone());
    let outputs = Yaml::list(outputs);
    keys.put_any("bind", binder.finish());
    keys.put_any("outputs", outputs);
    Ok(Map::default().with("procedure", Yaml::Map(keys)))
}

/// The name of the secret, and the database that it leads to.
fn connection(context: &mut Context) -> Result<(String, Dialect), String> {
    let settings = &context.task.settings;
    let (kind, id, name) =
        (settings.word("type"), settings.trimmed("datasource"), settings.trimmed("datasourceName"));
    let mapped =
        [&id, &name].into_iter().find_map(|key| context.around.catalog.options.mapping.datasources.get(key));
    let dialect = mapped.and_then(|source| source.driver).or_else(|| Dialect::of(&format!("{kind}://")));
    let dialect = dialect.ok_or_else(|| format!("Porpoise has no driver for a database of type {kind}"))?;
    let unmapped = || {
        names::legal(
            &if name.is_empty() { format!("datasource-{id}") } else { name.clone() }.replace("://", "_"),
        )
    };
    let secret = mapped.map_or_else(unmapped, |source| source.secret.clone());
    let advice = format!("store the URL of data source {id} with `porpoise secret set`");
    context.notes().supply(Kind::Secret, &secret, advice);
    Ok((secret, dialect))
}

impl Binder<'_, '_> {
    fn statement(&mut self, pieces: &[Piece]) -> String {
        let mut statement = Template::default();
        for piece in pieces {
            match *piece {
                Piece::Comment(text) => statement.push_text(text),
                Piece::Code(text) => self.substitute(text, false, &mut statement),
                Piece::Quoted(text) => {
                    // The quotes around a lone parameter go with it.
                    let inner = text.strip_prefix(['\'', '"']).and_then(|it| it.strip_suffix(['\'', '"']));
                    let name = inner.and_then(|it| {
                        name_after(it.strip_prefix(['$', '!'])?).filter(|name| name.len() + 3 == it.len())
                    });
                    match inner.filter(|_| name.is_some_and(|name| self.is_known(name))) {
                        Some(inner) => self.substitute(inner, false, &mut statement),
                        None => self.substitute(text, true, &mut statement),
                    }
                }
            }
        }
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
            if self.bound.values().any(|(taken, _)| *taken == placeholder) {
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
