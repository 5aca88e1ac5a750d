//! A workflow's params and their values in one run, and an approval's inputs, which are declared alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::checker::Checker;
use super::is_default;
use super::limits::{MAX_INPUTS_BYTES, MAX_NESTING, MAX_PARAMS, MAX_PARAMS_BYTES};
use super::literals::{SHELL_NAME_HELP, is_shell_name};
use super::syntax::{At, Content, Description, Node, Read, Report, Text, choices, form, keys};
use crate::expr::{self, Evaluator, RunFacts, Scope};
use crate::name::{quote, suggest};
use crate::{api, units};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Param {
    pub name: String,
    pub r#type: Type,
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
    /// Null if there is none. Its strings may hold expressions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#enum: Option<Vec<Value>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Type {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    Any,
}

/// Why a run cannot start with the params it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParamError {
    #[error("the workflow has no param {}: {help}", quote(name))]
    Undeclared { name: String, help: String },
    #[error("the param `{name}` is required")]
    Missing { name: String },
    #[error("the param `{name}` {fault}")]
    Invalid { name: String, fault: String },
    #[error("in the default of the param `{name}`: {error}")]
    Default { name: String, error: expr::Error },
    #[error("the param `{name}` takes the run's params past their limit of {}", units::format_size(MAX_PARAMS_BYTES as u64))]
    TooLarge { name: String },
}

impl Type {
    pub const ALL: [Self; 7] =
        [Self::String, Self::Integer, Self::Number, Self::Boolean, Self::Array, Self::Object, Self::Any];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
            Self::Any => "any",
        }
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    pub fn admits(self, other: Self) -> bool {
        self == other || self == Self::Any || (self, other) == (Self::Number, Self::Integer)
    }
}

impl Param {
    pub fn describe(&self) -> api::Param {
        api::Param {
            name: self.name.clone(),
            r#type: self.r#type.as_str().to_owned(),
            required: self.required,
            default: Some(self.default.clone()).filter(|default| !default.is_null()),
            r#enum: self.r#enum.clone(),
            description: self.description.clone(),
        }
    }

    /// Says what is wrong with a value, to follow the param's name.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if value.is_null() && self.default.is_null() && !self.required {
            return Ok(());
        }
        if nests_deeper(value, MAX_NESTING) {
            return Err(format!("may nest {MAX_NESTING} deep"));
        }
        if !self.r#type.admits(Type::of(value)) {
            return Err(format!(
                "must be of type {}, not {}",
                self.r#type.as_str(),
                quote(&value.to_string())
            ));
        }
        if value.as_str().is_some_and(|text| text.contains('\0')) {
            return Err("holds a NUL character, which a process cannot be given".to_owned());
        }
        match &self.r#enum {
            Some(allowed) if !allowed.iter().any(|choice| same_value(choice, value)) => {
                let allowed: Vec<_> = allowed.iter().map(expr::to_text).collect();
                let value = expr::to_text(value);
                Err(format!(
                    "cannot be {}: {}",
                    quote(&value),
                    suggest(&value, allowed.iter().map(|choice| &**choice))
                ))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn resolve(
    params: &[Param],
    given: &Map<String, Value>,
    timezone: &str,
    run: &RunFacts,
) -> Result<Map<String, Value>, ParamError> {
    let names = params.iter().map(|param| param.name.as_str());
    if let Some(name) = given.keys().find(|name| names.clone().all(|declared| declared != *name)) {
        return Err(ParamError::Undeclared { name: name.clone(), help: suggest(name, names) });
    }
    let mut evaluator = Evaluator::new();
    let mut resolved = Map::new();
    let mut size = "{".len();
    for param in params {
        let name = param.name.clone();
        let value = match given.get(&name) {
            Some(Value::Null) | None if param.required => return Err(ParamError::Missing { name }),
            Some(value) => value.clone(),
            None => evaluator
                .json(&param.default, &Scope::new(timezone, &resolved, run))
                .map_err(|error| ParamError::Default { name: name.clone(), error })?,
        };
        param.check(&value).map_err(|fault| ParamError::Invalid { name: name.clone(), fault })?;
        size += entry_size(&name, &value);
        if size > MAX_PARAMS_BYTES {
            return Err(ParamError::TooLarge { name });
        }
        resolved.insert(name, value);
    }
    Ok(resolved)
}

/// As [`resolve`], for inputs.
pub(super) fn resolve_inputs(
    inputs: &[Param],
    given: &Map<String, Value>,
) -> Result<Map<String, Value>, String> {
    let names = inputs.iter().map(|input| input.name.as_str());
    if let Some(name) = given.keys().find(|name| names.clone().all(|declared| declared != *name)) {
        return Err(format!("the approval has no input {}: {}", quote(name), suggest(name, names)));
    }
    let mut resolved = Map::new();
    for input @ Param { name, .. } in inputs {
        let value = given.get(name).unwrap_or(&input.default);
        if value.is_null() && input.required {
            return Err(format!("the input `{name}` is required"));
        }
        input.check(value).map_err(|fault| format!("the input `{name}` {fault}"))?;
        resolved.insert(name.clone(), value.clone());
    }
    if resolved.iter().map(|(name, value)| entry_size(name, value)).sum::<usize>() >= MAX_INPUTS_BYTES {
        return Err(inputs_too_large());
    }
    Ok(resolved)
}

fn inputs_too_large() -> String {
    format!("an approval's inputs are limited to {}", units::format_size(MAX_INPUTS_BYTES as u64))
}

/// What [`resolve`] would find wrong with values that may hold expressions, as far as their text shows it.
pub(super) fn errors(params: &[Param], given: &[(String, Value)]) -> Vec<ParamError> {
    let names = params.iter().map(|param| param.name.as_str());
    let undeclared = given.iter().filter(|(name, _)| names.clone().all(|declared| declared != name));
    let undeclared = undeclared
        .map(|(name, _)| ParamError::Undeclared { name: name.clone(), help: suggest(name, names.clone()) });
    let invalid = params.iter().filter_map(|param| {
        let name = param.name.clone();
        let fault = match given.iter().find(|(given, _)| *given == name).map(|(_, value)| value) {
            Some(Value::Null) | None if param.required => return Some(ParamError::Missing { name }),
            None => None,
            Some(Value::String(text)) if expr::lone_expression(text).is_some() => None,
            Some(value)
                if expr::has_expression(&value.to_string()) && param.r#type.admits(Type::of(value)) =>
            {
                None
            }
            Some(value) => param.check(value).err(),
        };
        fault.map(|fault| ParamError::Invalid { name, fault })
    });
    undeclared.chain(invalid).collect()
}

/// The length of `"name":value` and the comma or brace after it.
fn entry_size(name: &str, value: &Value) -> usize {
    name.len() + value.to_string().len() + r#""":,"#.len()
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_deeper(item, levels - 1)),
        Value::Object(entries) => levels == 0 || entries.values().any(|item| nests_deeper(item, levels - 1)),
        _ => false,
    }
}

/// Equality under which 1 is 1.0.
pub fn same_value(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() != other.is_f64() && one.as_f64() == other.as_f64())
}

/// Whoever starts a run chooses a param's value, so none may be a variable that decides what code runs.
pub fn is_reserved_param(name: &str) -> bool {
    ["PATH", "BASH_ENV"].contains(&name)
        || ["LD_", "PYTHON", "PORPOISE_"].iter().any(|prefix| name.starts_with(prefix))
}

keys! {
    #[schemars(rename = "Param")]
    ParamKeys {
        /// The default is the type of `default`.
        r#type: Type,
        /// May hold expressions, which can use `run` and the params above this one.
        default: Node,
        /// If true, every start must give a value.
        required: At<bool>,
        /// The only values allowed.
        r#enum: At<Vec<Node>>,
        description: Description,
    }
}

form!(ParamForm {
    Full(ParamKeys),
    #[schemars(extend("not" = { "type": "object" }))]
    Default(Node),
});
choices!(Type = Self::ALL.map(|kind| (kind.as_str(), kind)));

pub(super) fn check(
    declared: Vec<(At<Text>, ParamForm)>,
    names: &[Text],
    report: &mut Report,
) -> Option<Vec<Param>> {
    if let Some((name, _)) = declared.get(MAX_PARAMS) {
        let message = format!("a workflow is limited to {MAX_PARAMS} params");
        return report.refuse(name.place, message, "gather related values into one param of type object");
    }
    let mut checker = Checker::new(names, None);
    let mut size = "{".len();
    let mut params = Vec::new();
    for (index, (name, form)) in declared.into_iter().enumerate() {
        check_name(&name, report);
        checker.visible = index;
        let Some(param) = param(&name, &form, &mut checker, report) else { continue };
        size += entry_size(&name, &param.default);
        if size > MAX_PARAMS_BYTES {
            let message = ParamError::TooLarge { name: param.name }.to_string();
            return report.refuse(name.place, message, "move large data into `files`");
        }
        params.push(param);
    }
    Some(params)
}

pub(super) fn check_inputs(declared: &[(At<Text>, ParamForm)], report: &mut Report) -> Vec<Param> {
    let (mut inputs, mut size) = (Vec::new(), 0);
    for (name, form) in declared {
        if !is_shell_name(name) {
            report.advise(name.place, format!("{} cannot name an input", quote(name)), SHELL_NAME_HELP);
        }
        let default = match form {
            ParamForm::Full(keys) => keys.default.as_ref(),
            ParamForm::Default(node) => Some(node),
        };
        if let Some(node) = default.filter(|node| holds_expression(node)) {
            let help = "an approver must know what they approve: show the value in `message`";
            report.advise(node.place, "an input's default cannot hold an expression", help);
        } else if let Some(input) = param(name, form, &mut Checker::default(), report) {
            size += entry_size(name, &input.default);
            inputs.push(input);
        }
        if size >= MAX_INPUTS_BYTES {
            report.add(name.place, inputs_too_large(), None);
            break;
        }
    }
    inputs
}

fn holds_expression(node: &Node) -> bool {
    match &node.content {
        Content::Null => false,
        Content::List(items) => items.iter().any(holds_expression),
        Content::Mapping(entries) => entries.iter().any(|entry| holds_expression(&entry.value)),
        Content::Plain(text) | Content::Quoted(text) => expr::has_expression(text),
    }
}

fn check_name(name: &At<Text>, report: &mut Report) {
    if !is_shell_name(name) {
        report.advise(name.place, format!("{} cannot name a param", quote(name)), SHELL_NAME_HELP);
    } else if is_reserved_param(name) {
        let help = "params become environment variables: avoid PATH, BASH_ENV, LD_*, PYTHON* and PORPOISE_*";
        report.advise(name.place, format!("the name {} is reserved", quote(name)), help);
    }
}

fn param(name: &At<Text>, form: &ParamForm, checker: &mut Checker, report: &mut Report) -> Option<Param> {
    let keys = match form {
        ParamForm::Full(keys) => keys,
        ParamForm::Default(node) => &ParamKeys { default: Some(node.clone()), ..ParamKeys::default() },
    };
    let default =
        keys.default.as_ref().map_or(Some(Value::Null), |node| literal(node, keys.r#type, report))?;
    let computed = keys.default.as_ref().is_some_and(|node| checker.nested(node, report));
    let inferred = type_of_default(&default);
    let mut param = Param {
        name: name.to_string(),
        r#type: keys.r#type.unwrap_or(inferred),
        required: keys.required.as_deref().is_some_and(|required| *required),
        default,
        r#enum: None,
        description: keys.description.as_ref().and_then(|text| text.to_text()),
    };
    if let Some(choices) = &keys.r#enum {
        let values = choices
            .iter()
            .map(|node| literal(node, Some(param.r#type), report))
            .collect::<Option<Vec<_>>>()?;
        let Some(first) = values.first().map(Type::of) else {
            let help = "list the values allowed, or leave it out";
            return report.refuse(choices.place, "`enum` is empty", help);
        };
        if keys.r#type.is_none()
            && inferred == Type::Any
            && values.iter().all(|value| Type::of(value) == first)
        {
            param.r#type = first;
        }
        for (node, value) in choices.iter().zip(&values) {
            if let Err(fault) = param.check(value) {
                report.add(node.place, format!("each value in `enum` {fault}"), None);
            }
        }
        param.r#enum = Some(values);
    }
    if let Some(node) = keys.default.as_ref().filter(|_| !param.default.is_null()) {
        if param.required {
            report.advise(node.place, "a required param cannot have a default", "remove one of the two");
        } else if computed && inferred != Type::Any && !param.r#type.admits(inferred) {
            let message =
                format!("the default must be of type {}, not {}", param.r#type.as_str(), inferred.as_str());
            report.add(node.place, message, None);
        } else if !computed && let Err(fault) = param.check(&param.default) {
            report.add(node.place, format!("the default {fault}"), None);
        }
    }
    Some(param)
}

/// A scalar that is declared a string keeps its spelling.
fn literal(node: &Node, declared: Option<Type>, report: &mut Report) -> Option<Value> {
    match &node.content {
        Content::Plain(text) if declared == Some(Type::String) => Some(Value::from(&**text)),
        _ => Value::read(node, report),
    }
}

fn type_of_default(default: &Value) -> Type {
    let Some((source, _)) = default.as_str().and_then(expr::lone_expression) else {
        return Type::of(default);
    };
    let yields = expr::inspect(source).ok().and_then(|uses| uses.yields);
    Type::ALL.into_iter().find(|kind| Some(kind.as_str()) == yields).unwrap_or(Type::Any)
}
