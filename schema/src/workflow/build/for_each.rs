//! Checks a task's `for_each`.

use serde_json::Value;

use super::expressions::Checker;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::ForEachForm;
use crate::workflow::for_each::Items;
use crate::workflow::node::Content;
use crate::workflow::read::{At, Read};
use crate::workflow::{ForEach, MAX_ITEMS, MAX_ITEMS_AT_ONCE};

pub(super) fn build(
    form: &At<ForEachForm>,
    checker: &mut Checker,
    report: &mut Report,
) -> Option<Box<ForEach>> {
    let (node, limit) = match &form.value {
        ForEachForm::Items(items) => (items, None),
        ForEachForm::Full(keys) => match &keys.items {
            Some(items) => (items, keys.limit.as_ref()),
            None => {
                return report.refuse(
                    form.place,
                    "`for_each` has no `items`",
                    "give a list or an expression",
                );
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
