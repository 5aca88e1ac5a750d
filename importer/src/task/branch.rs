//! CONDITIONS and SWITCH. Each gives the output `branch`, which the `if` of the tasks on its branches reads.

use serde_json::Value;

use super::{Body, Context, condition};
use crate::branches::cases;
use crate::export::Fields;
use crate::template::{Shape, Template, literal, lookup, unwrapped};
use crate::yaml::{Map, Yaml};

pub(super) fn conditions(context: &mut Context) -> Map {
    let dependence = context.task.settings.field("dependence");
    let mut group = |group: &Value| {
        join(group, group.list("dependItemList").iter().map(|item| state(context, item)).collect())
    };
    let test = join(dependence, dependence.list("dependTaskList").iter().map(&mut group).collect());
    decider_task(context, format!("\"success\" if {} else \"failure\"", unwrapped(&test)), "$BRANCH")
}

fn join(holder: &Value, mut tests: Vec<String>) -> String {
    let is_any = holder.word("relation") == "OR";
    match tests.len() {
        0 => (!is_any).to_string(),
        1 => tests.remove(0),
        _ => format!("({})", tests.join(if is_any { " or " } else { " and " })),
    }
}

fn state(context: &mut Context, item: &Value) -> String {
    let (entry, key) = (context.facts.entry, item.text(item.either(["depTaskCode", "depTasks"])));
    let Some(task) =
        entry.position(&key).filter(|&task| context.facts.ancestry.follows(context.position, task))
    else {
        context.differs(format!("a condition on {key:?}, which does not come before it, never holds"));
        return "false".into();
    };
    let state = if matches!(&*item.word("status"), "FAILURE" | "6") { "failed" } else { "succeeded" };
    format!("tasks{}.state == \"{state}\"", lookup(&entry.task_names[task]))
}

pub(super) fn switch(context: &mut Context) -> Body {
    let mut cases = cases(context.task, context.facts.entry);
    let (default, mut code) = (cases.pop().map(|case| case.label).unwrap_or_default(), String::new());
    for (case, holder) in cases.iter().zip(context.task.settings.field("switchResult").list("dependTaskList"))
    {
        let test = condition::translate(&holder.text("condition"), &mut context.scope)?;
        code += &format!("{} if {} else ", literal(&case.label), unwrapped(&test));
    }
    Ok(decider_task(
        context,
        code + &literal(&default),
        "${BRANCH:?the case that was chosen leads to no task}",
    ))
}

/// A task that gives the value of `code` as its output.
fn decider_task(context: &mut Context, code: String, variable: &str) -> Map {
    let (facts, position) = (context.facts, context.position);
    for key in cases(context.task, facts.entry).into_iter().flat_map(|case| case.keys) {
        if !facts.entry.position(&key).is_some_and(|target| facts.ancestry.follows(target, position)) {
            context.differs(format!(
                "a branch leads to {key:?}, which does not follow this task and is not held back by it"
            ));
        }
    }
    let env = Map::default().with("BRANCH", Template::expression(code, Shape::Unknown).data());
    let script = format!("echo \"branch={variable}\" >> \"$PORPOISE_OUTPUT\"");
    Map::default().with("env", Yaml::Map(env)).with("shell", Yaml::script(&script))
}
