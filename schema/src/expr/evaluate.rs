//! Evaluates expressions in a scope, and puts their values into text.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use minijinja::machinery::{self, CodeGenerator};
use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::business_days::CALENDARS_VARIABLE;
use super::error::{Error, FALLBACK};
use super::inspect::{Mention, Uses, parse};
use super::language::{ARGS_ENVIRONMENT, ENVIRONMENT, bound_operators};
use super::position::Position;
use super::rewrite::rewrite;
use super::scope::Scope;
use super::template::{Piece, has_expression, lone_expression, pieces};
use super::value::{Budget, KeyOrder, from_json, from_object, strings, to_json, to_text};
use super::{MAX_ARGS_BYTES, MAX_VALUE_BYTES, path, time};
use crate::name::{normalize, quote};

/// Evaluates the expressions of one operation, such as rendering one task, out of one budget.
pub(crate) struct Evaluator {
    /// It has the limit on fuel.
    environment: &'static Environment<'static>,
    fuel_used: u64,
    bytes: Budget,
    order: KeyOrder,
    /// Outputs can be large, so each task's are converted once.
    tasks: HashMap<String, Value>,
    event: Option<Value>,
    /// The texts that were made from secrets, which must be masked as those are.
    pub derived: Vec<String>,
}

impl Evaluator {
    pub fn new() -> Self {
        Self::with_limit(MAX_VALUE_BYTES)
    }

    pub fn with_limit(bytes: usize) -> Self {
        Self {
            environment: &ENVIRONMENT,
            fuel_used: 0,
            bytes: Budget { left: bytes, limit: MAX_VALUE_BYTES },
            order: KeyOrder::Sorted,
            tasks: HashMap::new(),
            event: None,
            derived: Vec::new(),
        }
    }

    /// Gives the expressions that follow the budget of a function's `args`, whose objects keep their order.
    pub fn begin_args(&mut self) {
        (self.environment, self.fuel_used, self.bytes) = (&ARGS_ENVIRONMENT, 0, Budget::new(MAX_ARGS_BYTES));
        self.keep_key_order();
    }

    /// Without this, the keys of the objects that it yields are sorted.
    pub fn keep_key_order(&mut self) {
        self.order = KeyOrder::Kept;
    }

    /// `template` with each of its strings replaced by its [`value`](Self::value).
    pub fn json(&mut self, template: &Json, scope: &Scope) -> Result<Json, Error> {
        match template {
            Json::String(text) if has_expression(text) => self.value(text, scope),
            Json::Array(items) => items.iter().map(|item| self.json(item, scope)).collect(),
            Json::Object(entries) => {
                entries.iter().map(|(key, value)| Ok((key.clone(), self.json(value, scope)?))).collect()
            }
            literal => Ok(literal.clone()),
        }
    }

    /// The same for each of some named values.
    pub fn named(&mut self, templates: &[(String, Json)], scope: &Scope) -> Result<Map<String, Json>, Error> {
        templates.iter().map(|(name, value)| Ok((name.clone(), self.json(value, scope)?))).collect()
    }

    /// The value of an expression written without delimiters.
    pub fn expression(&mut self, source: &str, scope: &Scope) -> Result<Json, Error> {
        self.evaluate(source, scope).map(|(value, _)| value)
    }

    /// The value of a text: that of a lone `${{ }}`, with its type, or else a string.
    pub fn value(&mut self, text: &str, scope: &Scope) -> Result<Json, Error> {
        match lone_expression(text) {
            Some((source, _)) => self.expression(source, scope),
            None => self.text(text, Position::Data, scope).map(Json::String),
        }
    }

    /// The text with each `${{ }}` replaced. What is put in is never looked at again.
    pub fn text(&mut self, text: &str, position: Position, scope: &Scope) -> Result<String, Error> {
        let mut result = String::with_capacity(text.len());
        for piece in pieces(text) {
            match piece? {
                Piece::Literal(literal) => result.push_str(literal),
                Piece::Expression(source, _) => {
                    let (value, uses) = self.evaluate(source, scope)?;
                    let value = to_text(&value);
                    let written = position.write(&value, &uses, &result).map_err(|why| {
                        let shown = if uses.secrets.is_empty() { quote(&value) } else { "a secret".into() };
                        Error(format!("{} is {shown}, which {why}", quote(source.trim())))
                    })?;
                    result.push_str(&written);
                }
            }
        }
        Ok(result)
    }

    fn evaluate(&mut self, source: &str, scope: &Scope) -> Result<(Json, Uses), Error> {
        let fuel = self.environment.fuel().expect("every environment has a limit");
        if let Some((found, steps, bytes)) = path::look_up(source, scope)
            && self.fuel_used + steps <= fuel
            && bytes <= self.bytes.left
        {
            self.fuel_used += steps;
            self.bytes.left -= bytes;
            let mut value = found.clone();
            if self.order == KeyOrder::Sorted {
                value.sort_all_objects();
            }
            return Ok((value, Uses::default()));
        }
        let (tree, uses) = parse(source)?;
        let mut generator = CodeGenerator::new("expression", source);
        generator.compile_expr(&rewrite(&tree, source));
        let (mut instructions, blocks) = generator.finish();
        bound_operators(&mut instructions);

        let variables = self.variables(&uses, scope)?;
        let mut unused = String::new();
        let mut output = machinery::make_string_output(&mut unused);
        let result = machinery::eval(
            self.environment,
            &instructions,
            variables,
            &blocks,
            &mut output,
            AutoEscape::None,
        )
        .and_then(|(value, state)| {
            self.fuel_used += state.fuel_levels().map_or(0, |(used, _)| used);
            if self.fuel_used > fuel {
                return Err(ErrorKind::OutOfFuel.into());
            }
            to_json(&value.unwrap_or_default(), self.order, &mut self.bytes)
        });
        match result {
            Ok(value) => {
                if !uses.secrets.is_empty() {
                    strings(&value, &mut self.derived);
                }
                Ok((value, uses))
            }
            Err(error) => Err(Error(format!(
                "cannot evaluate {}: {}",
                quote(source.trim()),
                explain(&error, fuel, &uses, scope)
            ))),
        }
    }

    fn variables(&mut self, uses: &Uses, scope: &Scope) -> Result<Value, Error> {
        let run = if uses.names_run { run_value(scope)? } else { Value::UNDEFINED };
        let mut tasks = BTreeMap::new();
        for mention in &uses.tasks {
            if let Some(ancestor) = scope.ancestor(&mention.name) {
                tasks.insert(&mention.name, ancestor.to_value());
                continue;
            }
            if !self.tasks.contains_key(&mention.name) {
                let task = scope
                    .task(&mention.name)
                    .ok_or_else(|| Error(format!("the task {} has not ended", quote(&mention.name))))?;
                let fields = [
                    ("state", Value::from(task.state.as_str())),
                    ("outputs", from_object(&task.outputs)),
                    ("results", task.results.iter().flatten().map(from_json).collect()),
                ];
                self.tasks.insert(mention.name.clone(), Value::from_pairs(fields));
            }
            tasks.insert(&mention.name, self.tasks[&mention.name].clone());
        }
        let secrets = uses.secrets.iter().map(|secret| Ok((&secret.name, scope.secret(&secret.name)?)));
        let secrets = secrets.collect::<Result<Vec<_>, Error>>()?;
        let vars = uses.vars.iter().filter_map(|Mention { name, .. }| {
            scope.run.vars.get(&normalize(name)).map(|value| (name, from_json(value)))
        });
        let item = scope.item.filter(|_| uses.item.is_some());
        if let Some(event) = scope.event.filter(|_| uses.event.is_some() && self.event.is_none()) {
            let fields = [
                ("type", Value::from(&event.r#type)),
                ("headers", from_object(&event.headers)),
                ("body", from_json(&event.body)),
            ];
            self.event = Some(Value::from_pairs(fields));
        }
        let groups = uses.groups.iter().filter_map(|Mention { name, .. }| {
            let (_, item) = scope.groups.iter().find(|(group, _)| *group == normalize(name))?;
            Some((name, Value::from_pairs([("item", from_json(&item.value)), ("index", item.index.into())])))
        });
        let calendars = uses.calendars.iter().filter_map(|Mention { name, .. }| {
            Some((name, Value::from_object(scope.run.given.calendars.get(&normalize(name))?.clone())))
        });
        let seldom = [
            (!uses.state.is_empty()).then(|| ("state", from_object(&scope.run.state))),
            (!uses.groups.is_empty()).then(|| ("groups", Value::from_pairs(groups))),
            (!uses.calendars.is_empty()).then(|| (CALENDARS_VARIABLE, Value::from_pairs(calendars))),
            uses.own_outputs.and(scope.outputs).map(|outputs| ("outputs", from_object(outputs))),
        ];
        Ok(Value::from_pairs(seldom.into_iter().flatten().chain([
            ("event", self.event.clone().unwrap_or_default()),
            ("secrets", Value::from_pairs(secrets)),
            ("vars", if uses.vars.is_empty() { Value::UNDEFINED } else { Value::from_pairs(vars) }),
            ("item", item.map_or(Value::UNDEFINED, |item| from_json(&item.value))),
            ("index", item.map_or(Value::UNDEFINED, |item| item.index.into())),
            ("params", if uses.names_params { from_object(scope.params) } else { Value::UNDEFINED }),
            ("run", run),
            ("tasks", Value::from_pairs(tasks)),
            (time::ZONE_VARIABLE, Value::from(scope.timezone)),
        ])))
    }
}

fn run_value(scope: &Scope) -> Result<Value, Error> {
    let zone = time::zone(scope.timezone)
        .ok_or_else(|| Error(format!("unknown time zone {}", quote(scope.timezone))))?;
    let texts = [
        ("id", &scope.run.id),
        ("time", &time::write(&scope.run.time.to_zoned_datetime(zone))),
        ("url", &scope.run.url),
        ("trigger", &scope.run.trigger),
        ("workflow", &scope.run.workflow),
        ("reason", &scope.run.reason),
    ]
    .map(|(name, text)| (name, Value::from(text)));
    Ok(Value::from_pairs(texts.into_iter().chain([("assets", from_object(&scope.run.given.assets))])))
}

fn explain(error: &minijinja::Error, fuel: u64, uses: &Uses, scope: &Scope) -> String {
    const LONGEST: usize = 300;
    let missing_output = || {
        uses.outputs.iter().find_map(|(task, output)| {
            let (name, state, has) = match scope.ancestor(task) {
                Some(task) => (&task.name, task.state, task.outputs.has(output)),
                None => scope.task(task).map(|it| (&it.name, it.state, it.outputs.contains_key(output)))?,
            };
            (!has).then(|| format!("the task {} ({state}) has no output {}", quote(name), quote(output)))
        })
    };
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("it passes the limit of {fuel} units of work"),
        (ErrorKind::UndefinedError, _) => {
            let unsaved = || {
                let key = uses.state.iter().find(|key| !scope.run.state.contains_key(&key.name))?;
                Some(format!("no run has saved the state {} yet", quote(&key.name)))
            };
            let what = missing_output().or_else(unsaved).unwrap_or_else(|| "a value is undefined".to_owned());
            what + FALLBACK
        }
        // A detail may quote a value.
        (_, Some(detail)) if uses.secrets.is_empty() => detail.chars().take(LONGEST).collect(),
        (kind, _) => kind.to_string(),
    }
}

/// Every `${{ }}` in some part of a task, to be evaluated apart from the texts around them.
pub struct Expressions(BTreeSet<String>);

impl Expressions {
    pub fn of(part: &impl Serialize) -> Self {
        let mut texts = Vec::new();
        strings(&serde_json::to_value(part).expect("a task is stored as JSON"), &mut texts);
        let source =
            |piece| if let Ok(Piece::Expression(source, _)) = piece { Some(source.into()) } else { None };
        Self(texts.iter().flat_map(|text| pieces(text)).filter_map(source).collect())
    }

    /// With one that is written without `${{ }}`.
    pub(crate) fn and(mut self, source: Option<&str>) -> Self {
        self.0.extend(source.map(Into::into));
        self
    }

    /// The values of those that have one. One that fails is charged nothing, so only a few may.
    pub fn values(&self, scope: &Scope) -> Vec<Json> {
        const MAX_FAILURES: usize = 16;
        let (mut evaluator, mut failures) = (Evaluator::new(), 0);
        // Whatever a task of any type can be given must have a value here.
        evaluator.begin_args();
        evaluator.bytes.left += MAX_VALUE_BYTES;
        let each = self.0.iter().map(|source| evaluator.expression(source, scope));
        let tried = each.take_while(|value| {
            failures += usize::from(value.is_err());
            failures < MAX_FAILURES
        });
        tried.flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::KeyOrder::{Kept, Sorted};
    use super::*;
    use crate::expr::FUEL;
    use crate::expr::scope::{Item, RunFacts, TaskFacts};
    use crate::state::TaskState;

    #[test]
    fn a_path_gives_and_costs_the_same_whether_or_not_it_is_compiled() {
        let value = json!({
            "z": [1, 1.0, -0.0, 1e300, u64::MAX, i64::MIN, null, true, {"b": "é", "a": {}}],
            "é": 1, "Z": 2, "_": "text", "in": {"none": null}, "0": 3,
        });
        let object = Map::from_iter([("v".to_owned(), value.clone())]);
        let tasks = [TaskFacts {
            name: "a".into(),
            state: TaskState::Succeeded,
            outputs: object.clone(),
            results: None,
        }];
        let [id, url, trigger, workflow, reason] = Default::default();
        let run =
            RunFacts { id, time: Default::default(), url, trigger, workflow, reason, ..RunFacts::default() };
        let item = Item { index: 0, value };
        let scope = Scope { tasks: &tasks, item: Some(&item), ..Scope::new("UTC", &object, &run) };
        let outcome = |source: &str, (fuel_used, bytes, order)| {
            let mut evaluator = Evaluator { fuel_used, order, ..Evaluator::with_limit(bytes) };
            let value = evaluator.expression(source, &scope).map(|value| value.to_string());
            (
                value.map_err(|error| error.0.rsplit(": ").next().map(str::to_owned)),
                evaluator.fuel_used,
                evaluator.bytes.left,
            )
        };
        let mut found = 0;
        for root in ["item", "params.v", "tasks.a.outputs.v", "tasks.b.outputs.v", "tasks.a.state", "params"]
        {
            for fields in
                ["", ".z", ".z.0", ".z.a", "._", "._.a", ".in.none", ".in.none.a", ".é", ".0", ".absent"]
            {
                let source = format!("{root}{fields}");
                found += usize::from(path::look_up(&source, &scope).is_some());
                for settings in
                    [(0, 1000, Sorted), (0, 1000, Kept), (0, 20, Kept), (0, 19, Kept), (FUEL - 4, 1000, Kept)]
                {
                    let compiled = outcome(&format!("({source})"), settings);
                    assert_eq!(outcome(&source, settings), compiled, "{source}");
                }
            }
        }
        assert_eq!(found, 12);
    }
}
