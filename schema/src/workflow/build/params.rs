//! Checks the declarations of params.

use serde_json::Value;

use super::expressions::Checker;
use super::{SHELL_NAME_HELP, is_shell_name};
use crate::expr;
use crate::name::quote;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::{ParamForm, ParamKeys};
use crate::workflow::node::{Content, Node};
use crate::workflow::param::{Param, Type, entry_size};
use crate::workflow::read::{At, Read, Text};
use crate::workflow::{MAX_PARAMS, MAX_PARAMS_BYTES, ParamError, is_reserved_param};

pub(super) fn build(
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
        let keys = match form {
            ParamForm::Full(keys) => keys,
            ParamForm::Default(node) => ParamKeys { default: Some(node), ..ParamKeys::default() },
        };
        let Some(param) = param(&name, keys, &mut checker, report) else { continue };
        size += entry_size(&name, &param.default);
        if size > MAX_PARAMS_BYTES {
            let message = ParamError::TooLarge { name: param.name }.to_string();
            return report.refuse(name.place, message, "move large data into `files`");
        }
        params.push(param);
    }
    Some(params)
}

fn check_name(name: &At<Text>, report: &mut Report) {
    if !is_shell_name(name) {
        report.advise(name.place, format!("{} cannot name a param", quote(name)), SHELL_NAME_HELP);
    } else if is_reserved_param(name) {
        let help = "params become environment variables: avoid PATH, BASH_ENV, LD_*, PYTHON* and PORPOISE_*";
        report.advise(name.place, format!("the name {} is reserved", quote(name)), help);
    }
}

fn param(name: &At<Text>, keys: ParamKeys, checker: &mut Checker, report: &mut Report) -> Option<Param> {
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
        description: keys.description.and_then(|prose| prose.to_text()),
    };
    if let Some(choices) = keys.r#enum {
        let values = choices
            .iter()
            .map(|node| literal(node, Some(param.r#type), report))
            .collect::<Option<Vec<_>>>()?;
        let Some(first) = values.first().map(Type::of) else {
            return report.refuse(
                choices.place,
                "`enum` is empty",
                "list the values allowed, or leave it out",
            );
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
    if let Some(node) = keys.default.filter(|_| !param.default.is_null()) {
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
