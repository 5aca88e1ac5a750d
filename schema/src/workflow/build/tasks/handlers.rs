//! Checks a workflow's `handlers`, which are tasks outside its graph.

use super::{Context, written_keys};
use crate::Priority;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::{TaskKeys, runs::HandlerKeys};
use crate::workflow::read::At;
use crate::workflow::{Occasion, Task, When};

const REFUSED: [&str; 6] = ["needs", "when", "for_each", "allow_failure", "approval", "dependent"];

pub(super) fn build(mut context: Context, keys: HandlerKeys, report: &mut Report) -> Vec<Task> {
    // Nothing that holds the other tasks back may keep a handler from telling of that.
    let TaskKeys { group, env, workdir, interpreter, retry, timeout, on_lost, .. } = context.defaults;
    let priority = Some(Priority::Highest);
    context.defaults = TaskKeys {
        group,
        env,
        workdir,
        interpreter,
        retry,
        timeout,
        on_lost,
        priority,
        ..TaskKeys::default()
    };

    let written = Occasion::ALL.into_iter().zip([keys.late, keys.failure, keys.success]);
    let built = written.filter_map(|(occasion, keys)| {
        let keys = keys?;
        for entry in written_keys(&keys.0).iter().filter(|entry| REFUSED.contains(&&*entry.key)) {
            let help = "start another workflow with a `workflow` handler, and put it there";
            report.advise(entry.place, format!("a handler cannot have `{}`", entry.key), help);
        }
        let name = At { value: occasion.task_name(), place: keys.place };
        let (task, readings) = context.named_task(usize::MAX, &name, &keys, report);
        if let Some(reading) = readings.first().filter(|_| occasion == Occasion::Late) {
            let place = report.narrow(reading.text.place, &reading.text, reading.offset);
            report.advise(
                place,
                "the `late` handler cannot use other tasks",
                "they may not have ended when it runs",
            );
        }
        Some(Task { handles: Some(occasion), when: When::Always, allow_failure: true, ..task })
    });
    built.collect()
}
