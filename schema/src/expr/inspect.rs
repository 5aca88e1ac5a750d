//! Parses an expression and finds, without running it, what it names and what is wrong with it.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr};

use super::error::Mistake;
use super::language::{FILTERS, FUNCTIONS, TESTS};
use super::template::outside_strings;
use super::time::SHIFT_UNITS;
use super::{MAX_DEPTH, bounds};
use crate::name::{quote, suggest};

/// A name as an expression spells it, and where.
#[derive(Clone, Debug)]
pub(crate) struct Mention {
    pub name: String,
    pub offset: usize,
}

/// What an expression takes from its scope by name.
#[derive(Debug, Default)]
pub(crate) struct Uses {
    pub params: Vec<Mention>,
    /// Whether it names `params` or `run` at all, with a field or without.
    pub names_params: bool,
    pub names_run: bool,
    pub tasks: Vec<Mention>,
    /// Pairs of a task and one of its outputs.
    pub outputs: Vec<(String, String)>,
    /// The tasks whose `results` it reads.
    pub results: Vec<Mention>,
    /// Pairs of a task and an output that is compared with a boolean.
    pub compared: Vec<(String, Mention)>,
    pub secrets: Vec<Mention>,
    pub vars: Vec<Mention>,
    pub state: Vec<Mention>,
    pub calendars: Vec<Mention>,
    /// The groups whose items it names.
    pub groups: Vec<Mention>,
    /// Where it first names the `outputs` of its own task.
    pub own_outputs: Option<usize>,
    /// Whether it may look at the `rows` among those.
    pub reads_all_rows: bool,
    /// Whether it has a `default` or a test for what is undefined.
    pub has_fallback: bool,
    /// Its first `item` or `index`.
    pub item: Option<Mention>,
    /// Where it first names `event`.
    pub event: Option<usize>,
    /// Whether it is one secret and nothing else.
    pub is_secret: bool,
    /// Whether the outermost filter is `raw`.
    pub raw: bool,
    /// Whether it is `urlencode`, so that a URL takes the value as it is.
    pub is_encoded: bool,
    /// The JSON type of the result, where the text alone decides it.
    pub yields: Option<&'static str>,
}

pub(crate) fn inspect(source: &str) -> Result<Uses, Mistake> {
    parse(source).map(|(_, uses)| uses)
}

pub(super) fn parse(source: &str) -> Result<(Expr<'_>, Uses), Mistake> {
    bounds::check_text(source)?;
    let tree = minijinja::machinery::parse_expr(source).map_err(|error| {
        let offset = error.range().map_or(0, |range| range.start);
        let mistake =
            Mistake::new(offset, format!("bad expression: {}", error.detail().unwrap_or("syntax error")));
        match outside_strings(source)
            .find(|&(at, byte)| byte == b'&' || byte == b'|' && source[at..].starts_with("||"))
        {
            Some(_) => mistake.help("write `and`, `or` and `not` for &&, || and !"),
            None => mistake,
        }
    })?;
    let ends_in = |name| matches!(&tree, Expr::Filter(filter) if filter.name == name);
    let (raw, is_encoded) = (ends_in("raw"), ends_in("urlencode"));
    let is_secret = matches!(literal_path(&tree).as_deref(), Some([root, _]) if root.name == "secrets");
    let mut walk =
        Walk { source, uses: Uses { raw, is_encoded, is_secret, yields: yields(&tree), ..Uses::default() } };
    walk.visit(&tree, 0)?;
    Ok((tree, walk.uses))
}

struct Walk<'s> {
    source: &'s str,
    uses: Uses,
}

impl Walk<'_> {
    fn visit(&mut self, expr: &Expr<'_>, depth: usize) -> Result<(), Mistake> {
        if depth > MAX_DEPTH {
            return Err(bounds::too_deep());
        }
        if let Some(path) = literal_path(expr) {
            return self.visit_path(&path);
        }
        let offset = start(expr.span());
        let mut children = Vec::new();
        match expr {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::Slice(slice) => {
                children.push(&slice.expr);
                children.extend([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
            }
            Expr::UnaryOp(op) => children.push(&op.expr),
            Expr::BinOp(op) => children.extend([&op.left, &op.right]),
            Expr::Compare(chain) => {
                children.push(&chain.expr);
                children.extend(chain.ops.iter().map(|op| &op.expr));
            }
            Expr::IfExpr(choice) => {
                children.extend([&choice.true_expr, &choice.test_expr]);
                children.extend(&choice.false_expr);
            }
            Expr::Filter(filter) => {
                known("filter", filter.name, offset, FILTERS)?;
                self.uses.has_fallback |= filter.name == "default";
                if filter.name == "raw" && depth > 0 {
                    let help = "put brackets around the whole value: (a ~ b) | raw";
                    return Err(Mistake::new(offset, "`raw` must come last").help(help));
                }
                for argument in filter.args.iter().filter(|_| filter.name == "shift") {
                    match argument {
                        CallArg::Kwarg("calendar", _) => self.note_calendar(Some(argument), offset)?,
                        CallArg::Kwarg(unit, _) => {
                            known("unit", unit, offset, &[SHIFT_UNITS, &["business_days"]].concat())?
                        }
                        _ => {}
                    }
                }
                self.note_calendar(filter.args.get(1).filter(|_| filter.name == "business_day"), offset)?;
                bounds::check_arguments(filter)?;
                children.extend(filter.expr.iter().chain(filter.args.iter().map(argument)));
            }
            Expr::Test(test) => {
                known("test", test.name, offset, TESTS)?;
                self.uses.has_fallback |= ["defined", "undefined"].contains(&test.name);
                self.note_calendar(test.args.first().filter(|_| test.name == "business_day"), offset)?;
                children.push(&test.expr);
                children.extend(test.args.iter().map(argument));
            }
            Expr::GetAttr(lookup) => children.push(&lookup.expr),
            Expr::GetItem(lookup) => children.extend([&lookup.expr, &lookup.subscript_expr]),
            Expr::Call(call) => {
                let Expr::Var(function) = &call.expr else {
                    let help = "use a filter or a test, as in `x | upper` or `x is startingwith(\"a\")`";
                    return Err(Mistake::new(offset, "values have no methods").help(help));
                };
                known("function", function.id, start(function.span()), FUNCTIONS)?;
                children.extend(call.args.iter().map(argument));
            }
            Expr::List(list) => children.extend(&list.items),
            Expr::Tuple(tuple) => children.extend(&tuple.items),
            Expr::Map(map) => children.extend(map.keys.iter().chain(&map.values)),
        }
        children.into_iter().try_for_each(|child| self.visit(child, depth + 1))?;
        check_operands(expr, &mut self.uses)
    }

    fn note_calendar(&mut self, given: Option<&CallArg<'_>>, offset: usize) -> Result<(), Mistake> {
        let Some(given) = given.map(argument) else { return Ok(()) };
        let name = if let Expr::Const(name) = given { name.value.as_str() } else { None };
        let name = name.ok_or_else(|| {
            Mistake::new(offset, "a calendar must be named literally")
                .help(r#"write its name in quotes: "office""#)
        })?;
        self.uses.calendars.push(Mention { name: name.into(), offset: start(given.span()) });
        Ok(())
    }

    fn visit_path(&mut self, path: &[Mention]) -> Result<(), Mistake> {
        let (root, fields) = path.split_first().expect("a path starts with a variable");
        self.uses.names_params |= root.name == "params";
        self.uses.names_run |= root.name == "run";
        match (root.name.as_str(), fields) {
            ("params", _) => self.uses.params.extend(fields.first().cloned()),
            ("event", _) => {
                self.uses.event.get_or_insert(root.offset);
                fields.iter().take(1).try_for_each(|it| known_field(it, &["type", "headers", "body"]))?;
            }
            ("run", []) => {}
            ("run", [field, ..]) => {
                known_field(field, &["id", "time", "url", "trigger", "workflow", "reason", "assets"])?
            }
            (all @ ("tasks" | "secrets" | "vars"), []) => {
                let message = format!("a {} must be named literally", all.trim_end_matches('s'));
                return Err(
                    Mistake::new(root.offset, message).help(format!(r#"write {all}.NAME or {all}["NAME"]"#))
                );
            }
            (all @ ("tasks" | "secrets" | "vars"), [one])
                if self
                    .source
                    .get(one.offset + one.name.len()..)
                    .is_some_and(|rest| rest.starts_with('-')) =>
            {
                let message = format!("`-` after a {}'s name subtracts", all.trim_end_matches('s'));
                let help = format!(r#"write a name that holds `-` in brackets: {all}["a-b"]"#);
                return Err(Mistake::new(one.offset, message).help(help));
            }
            ("secrets", [secret, ..]) => self.uses.secrets.push(secret.clone()),
            ("state", [key, ..]) => self.uses.state.push(key.clone()),
            ("groups", [group, field, ..]) => {
                known_field(field, &["item", "index"])?;
                self.uses.groups.push(group.clone());
            }
            (all @ ("state" | "groups"), _) => {
                let form = if all == "state" { "state.NAME" } else { "groups.NAME.item" };
                let message = format!("`{all}` has no value as a whole");
                return Err(Mistake::new(root.offset, message).help(format!("write {form}")));
            }
            ("outputs", fields) => {
                self.uses.own_outputs.get_or_insert(root.offset);
                self.uses.reads_all_rows |= fields.first().is_none_or(|field| field.name == "rows");
            }
            ("vars", [var, ..]) => self.uses.vars.push(var.clone()),
            ("item" | "index", _) => _ = self.uses.item.get_or_insert_with(|| root.clone()),
            ("tasks", [task, fields @ ..]) => {
                if let Some(field) = fields.first() {
                    known_field(field, &["state", "outputs", "results"])?;
                }
                match fields {
                    [field, ..] if field.name == "results" => {
                        self.uses.results.push(Mention { offset: field.offset, ..task.clone() });
                    }
                    [_, output, ..] => self.uses.outputs.push((task.name.clone(), output.name.clone())),
                    _ => {}
                }
                self.uses.tasks.push(task.clone());
            }
            (name, _) => known(
                "name",
                name,
                root.offset,
                &["params", "run", "tasks", "secrets", "vars", "state", "item", "index", "groups", "event"],
            )?,
        }
        Ok(())
    }
}

fn known(what: &str, name: &str, offset: usize, choices: &[&str]) -> Result<(), Mistake> {
    if choices.contains(&name) {
        return Ok(());
    }
    Err(Mistake::new(offset, format!("unknown {what} {}", quote(name)))
        .help(suggest(name, choices.iter().copied())))
}

fn start(span: Span) -> usize {
    span.start_offset as usize
}

fn known_field(field: &Mention, choices: &[&str]) -> Result<(), Mistake> {
    known("field", &field.name, field.offset, choices)
}

fn argument<'t, 's>(argument: &'t CallArg<'s>) -> &'t Expr<'s> {
    match argument {
        CallArg::Pos(expr)
        | CallArg::Kwarg(_, expr)
        | CallArg::PosSplat(expr)
        | CallArg::KwargSplat(expr) => expr,
    }
}

/// The names in `a.b["c"]`, if the expression is a variable followed only by literal lookups.
fn literal_path(mut expr: &Expr<'_>) -> Option<Vec<Mention>> {
    let mut path = Vec::new();
    for _ in 0..=MAX_DEPTH {
        match expr {
            Expr::Var(variable) => {
                path.push(Mention { name: variable.id.to_owned(), offset: start(variable.span()) });
                path.reverse();
                return Some(path);
            }
            Expr::GetAttr(lookup) => {
                let offset = (lookup.span().end_offset as usize).saturating_sub(lookup.name.len());
                path.push(Mention { name: lookup.name.to_owned(), offset });
                expr = &lookup.expr;
            }
            Expr::GetItem(lookup) => {
                let Expr::Const(key) = &lookup.subscript_expr else { return None };
                path.push(Mention { name: key.value.as_str()?.to_owned(), offset: start(key.span()) + 1 });
                expr = &lookup.expr;
            }
            _ => return None,
        }
    }
    None
}

/// Refuses operands that minijinja would accept to the author's cost. The operands themselves must
/// have passed already, since this folds their constants.
fn check_operands(expr: &Expr<'_>, uses: &mut Uses) -> Result<(), Mistake> {
    use BinOpKind::{Eq, Gt, Gte, Lt, Lte, Mul, Ne};
    let Expr::BinOp(op) = expr else { return Ok(()) };
    for (one, other) in [(&op.left, &op.right), (&op.right, &op.left)] {
        match op.op {
            // The compiler folds such a product into a lazy list, of any length, that no fuel has paid for.
            Mul if one.as_const().is_some_and(|value| value.as_object().is_some()) => {
                return Err(Mistake::new(start(one.span()), "a list cannot be repeated with `*`"));
            }
            Eq | Ne | Lt | Lte | Gt | Gte if yields(other) == Some("boolean") => {
                if let Some([root, task, field, output]) = literal_path(one).as_deref()
                    && (root.name.as_str(), field.name.as_str()) == ("tasks", "outputs")
                {
                    uses.compared.push((task.name.clone(), output.clone()));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn yields(expr: &Expr<'_>) -> Option<&'static str> {
    use BinOpKind::{Concat, Eq, Gt, Gte, In, Lt, Lte, Ne};
    use minijinja::value::ValueKind;
    match expr {
        Expr::Const(constant) => match constant.value.kind() {
            ValueKind::Bool => Some("boolean"),
            ValueKind::String => Some("string"),
            ValueKind::Number => Some(if constant.value.is_integer() { "integer" } else { "number" }),
            _ => None,
        },
        Expr::Filter(filter) => match filter.name {
            "business_day" | "capitalize" | "date" | "first_day" | "format" | "join" | "last_day"
            | "lower" | "replace" | "shift" | "string" | "title" | "tojson" | "trim" | "upper"
            | "urlencode" => Some("string"),
            "count" | "int" | "length" => Some("integer"),
            "float" => Some("number"),
            "bool" => Some("boolean"),
            "lines" | "list" | "sort" | "split" => Some("array"),
            _ => None,
        },
        Expr::BinOp(op) => match op.op {
            Concat => Some("string"),
            Eq | Ne | Lt | Lte | Gt | Gte | In => Some("boolean"),
            _ => None,
        },
        Expr::GetAttr(lookup)
            if matches!(&lookup.expr, Expr::Var(root) if root.id == "run") && lookup.name != "assets" =>
        {
            Some("string")
        }
        Expr::Test(_) | Expr::Compare(_) => Some("boolean"),
        Expr::List(_) | Expr::Tuple(_) => Some("array"),
        Expr::Map(_) => Some("object"),
        _ => None,
    }
}
