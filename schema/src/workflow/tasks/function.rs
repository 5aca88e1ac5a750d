//! The `function` type.

use porpoise_proto::{self as proto, assignment};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unicode_ident::{is_xid_continue, is_xid_start};
use unicode_normalization::UnicodeNormalization;

use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Scope, has_expression};
use crate::name::quote;
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::syntax::{At, Node, Pairs, Report, Text, form, keys};

const MAX_CALL_BYTES: usize = 1024;

keys! {
    /// A call of a Python function. What it returns is the output `result`.
    #[schemars(rename = "Function", extend("required" = ["call"]))]
    FullKeys {
        /// `module:function`, such as `etl:extract`. The module is one of the workflow's `files`, or is installed.
        call: At<Text>,
        /// Its keyword arguments, which keep their types.
        args: Pairs<Node>,
        /// If true, each attempt gets a new process.
        fresh: bool,
    }
}

form!(Keys {
    Full(FullKeys),
    /// The `call` of a function that is given no arguments.
    Call(At<Text>),
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// `module:attribute`. Both may have dots.
    call: String,
    #[serde(default, skip_serializing_if = "is_default")]
    args: Vec<(String, Value)>,
    #[serde(default, skip_serializing_if = "is_default")]
    fresh: bool,
}

impl Function {
    pub fn module(&self) -> &str {
        self.call.split_once(':').map_or(&self.call, |(module, _)| module)
    }
}

/// A function and the values that one attempt gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// `module:attribute`.
    pub function: String,
    pub args: Map<String, Value>,
    pub fresh: bool,
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Function;
    type Rendered = Call;

    const REQUIREMENT: Option<&str> =
        Some("both python3 on its PATH and a release of Porpoise that runs them");
    const HAS_JSON_OUTPUTS: bool = true;
    const RUNS_USER_CODE: bool = true;
    const RUNS_PYTHON: bool = true;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Function {
        let (call, args, fresh) = match &*keys.value {
            Keys::Call(call) => (Some(call), None, None),
            Keys::Full(full) => {
                (report.required(full.call.as_ref(), "call", keys.place), full.args.as_ref(), full.fresh)
            }
        };
        Function {
            call: call.and_then(|text| check_call(text, report)).unwrap_or_default(),
            args: checker.values(args, report),
            fresh: fresh.unwrap_or(false),
        }
    }

    fn render(function: &Function, evaluator: &mut Evaluator, scope: &Scope) -> Result<Call, Error> {
        evaluator.begin_args();
        let args = evaluator.named(&function.args, scope)?;
        Ok(Call { function: function.call.clone(), args, fresh: function.fresh })
    }

    fn message(Call { function, args, fresh }: Call, _: Vec<String>) -> assignment::Body {
        let args_json = serde_json::to_vec(&args).expect("JSON values can be written");
        assignment::Body::Function(proto::Function { call: function, args_json, fresh })
    }
}

fn check_call(text: &At<Text>, report: &mut Report) -> Option<String> {
    let call = text.trim();
    if has_expression(call) {
        let help = "name one function, and give it the value in `args`";
        return report.refuse(text.place, "a function's `call` cannot hold an expression", help);
    } else if call.len() > MAX_CALL_BYTES {
        let message = format!("a function's `call` is limited to {MAX_CALL_BYTES} bytes");
        return report.refuse(text.place, message, "put the code in one of the workflow's `files`");
    }
    parse_call(call).or_else(|| {
        let help = match corrected(call) {
            _ if call.contains('(') => "leave out the brackets, and put the arguments in `args`".to_owned(),
            Some(call) => format!("did you mean {}?", quote(&call)),
            None => "for the function `extract` in etl.py, write `etl:extract`".to_owned(),
        };
        report.refuse(text.place, format!("{} is not of the form `module:function`", quote(call)), help)
    })
}

/// The call with its attribute in NFKC, in which Python keeps the names that it reads in source code.
fn parse_call(call: &str) -> Option<String> {
    let (module, attribute) = call.split_once(':')?;
    // A module is named after its file, and `importlib` finds `01-load.py` although `import` cannot name it.
    let is_module = |name: &str| !name.is_empty() && name.chars().all(|c| is_xid_continue(c) || c == '-');
    let is_identifier =
        |name: &str| name.starts_with(|c| is_xid_start(c) || c == '_') && name.chars().all(is_xid_continue);
    let is_valid = !module.ends_with(".py")
        && module.split('.').all(is_module)
        && attribute.split('.').all(is_identifier);
    is_valid.then(|| format!("{module}:{}", attribute.nfkc()))
}

/// What was probably meant by a call that names a file, or has another separator.
fn corrected(call: &str) -> Option<String> {
    let (module, attribute) =
        call.split_once(':').or_else(|| call.rsplit_once('.').filter(|(_, last)| *last != "py"))?;
    let module = module.trim().trim_start_matches("./").trim_end_matches(".py").replace(['/', '\\'], ".");
    parse_call(&format!("{module}:{}", attribute.trim_start_matches(':').trim()))
}
