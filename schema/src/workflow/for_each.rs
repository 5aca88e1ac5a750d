//! A task's `for_each`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checker::Checker;
use super::is_default;
use super::syntax::{At, Content, Node, Read, Report, form, keys};
use crate::expr::{Error, Evaluator, Scope};
use crate::name::quote;
use crate::units::format_size;

/// The most items of one task.
pub const MAX_ITEMS: usize = 100_000;
/// The size of all of a task's items, and of one, as JSON.
pub const MAX_ITEMS_BYTES: usize = 2 << 20;
pub const MAX_ITEM_BYTES: usize = 64 << 10;
/// The most items of one task that are under way at once. One transaction starts them.
pub const MAX_ITEMS_AT_ONCE: u32 = 1000;
/// The most tasks with `for_each` in a workflow.
pub const MAX_LOOPS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForEach {
    items: Items,
    pub limit: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Items {
    Expression(String),
    List(Value),
}

impl ForEach {
    /// The ancestors that it names, ascending. The scope must hold them.
    pub fn reads(&self) -> &[u32] {
        &self.reads
    }

    /// The one that gives its list, unless that is written out.
    pub(super) fn source(&self) -> Option<&str> {
        if let Items::Expression(source) = &self.items { Some(source) } else { None }
    }

    /// Each item as JSON.
    pub fn items(&self, scope: &Scope) -> Result<Vec<String>, Error> {
        // An evaluator counts a small value as several times its JSON.
        let mut evaluator = Evaluator::with_limit(8 * MAX_ITEMS_BYTES);
        evaluator.keep_key_order();
        let list = match &self.items {
            Items::Expression(source) => evaluator.expression(source, scope)?,
            Items::List(list) => evaluator.json(list, scope)?,
        };
        let Value::Array(items) = list else {
            let help = if list.is_string() { ": add `| fromjson`, `| lines` or `| split`" } else { "" };
            return Err(Error(format!("`items` must be a list, but is {}{help}", quote(&list.to_string()))));
        };
        if items.len() > MAX_ITEMS {
            return Err(Error(format!("there are {} items, and the limit is {MAX_ITEMS}", items.len())));
        }
        let items: Vec<_> = items.iter().map(Value::to_string).collect();
        let over = |what: &str, limit: usize| {
            Error(format!("{what} over the limit of {}", format_size(limit as u64)))
        };
        if let Some(index) = items.iter().position(|item| item.len() > MAX_ITEM_BYTES) {
            return Err(over(&format!("item {index} is"), MAX_ITEM_BYTES));
        }
        if items.iter().map(|item| item.len() + 1).sum::<usize>() > MAX_ITEMS_BYTES {
            return Err(over("the items together are", MAX_ITEMS_BYTES));
        }
        Ok(items)
    }
}

keys! {
    #[schemars(rename = "ForEach", extend("required" = ["items"]))]
    ForEachKeys {
        /// A list, or an expression that gives one.
        items: Node,
        /// How many items may be under way at once. The default and the most is 1000.
        limit: At<u32>,
    }
}

form!(ForEachForm {
    Full(ForEachKeys),
    #[schemars(extend("type" = ["array", "string"]))]
    Items(Node),
});

pub(super) fn check(
    form: &At<ForEachForm>,
    checker: &mut Checker,
    report: &mut Report,
) -> Option<Box<ForEach>> {
    let (node, limit) = match &form.value {
        ForEachForm::Items(items) => (items, None),
        ForEachForm::Full(keys) => match &keys.items {
            Some(items) => (items, keys.limit.as_ref()),
            None => {
                let help = "give a list or an expression";
                return report.refuse(form.place, "`for_each` has no `items`", help);
            }
        },
    };
    let items = match &node.content {
        Content::List(list) if list.len() > MAX_ITEMS => report.refuse(
            node.place,
            format!("a task is limited to {MAX_ITEMS} items"),
            "give each item more work",
        ),
        Content::List(_) => {
            checker.nested(node, report);
            Value::read(node, report).map(Items::List)
        }
        _ => match At::read(node, report).and_then(|text| checker.lone("items", &text, report)) {
            Some((_, Some(kind))) if kind != "array" => {
                let message = format!("`items` must be a list, but this is of type {kind}");
                report.refuse(node.place, message, "write a list, or use `range`, `| split` or `| fromjson`")
            }
            checked => checked.map(|(source, _)| Items::Expression(source)),
        },
    };
    let reads = checker.take_reads(form.place, report);
    if let Some(limit) = limit.filter(|limit| !(1..=MAX_ITEMS_AT_ONCE).contains(&limit.value)) {
        let message = format!("`limit` is from 1 to {MAX_ITEMS_AT_ONCE}");
        return report.refuse(limit.place, message, "leave it out for the most");
    }
    Some(Box::new(ForEach {
        items: items?,
        limit: limit.map_or(MAX_ITEMS_AT_ONCE, |limit| limit.value),
        reads,
    }))
}
