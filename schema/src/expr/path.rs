//! Values of the plainest expressions, such as `item` and `tasks.a.outputs.result`, found without compiling them.
//!
//! They are what evaluating would give, at the same charge. Whatever would fail is left to that, which has the words.

use serde_json::Value as Json;

use super::scope::Scope;
use super::value::json_size;

const MAX_BYTES: usize = 256;
const MAX_NAMES: usize = 16;

/// The value of a variable and its fields, with the fuel and the bytes that it costs.
pub(super) fn look_up<'a>(source: &str, scope: &Scope<'a>) -> Option<(&'a Json, u64, usize)> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let mut names = source.trim_matches(' ').split('.');
    let count = names.clone().count();
    if source.len() > MAX_BYTES || count > MAX_NAMES || !names.clone().all(is_name) {
        return None;
    }
    let root = match names.next()? {
        "item" => &scope.item?.value,
        "params" => scope.params.get(names.next()?)?,
        "tasks" => {
            let task = scope.task(names.next().filter(|name| scope.ancestor(name).is_none())?)?;
            names.next().filter(|field| *field == "outputs")?;
            task.outputs.get(names.next()?)?
        }
        _ => return None,
    };
    let value = names.try_fold(root, |value, name| value.get(name))?;
    Some((value, count as u64, json_size(value)))
}
