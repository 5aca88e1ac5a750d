//! `concurrency`, `pool`, `deadline`, `handlers` and `dependent`.

use porpoise_schema::workflow::Workflow;

use crate::{accept, assert_mentions, refuse};

const TASKS: &str = "tasks: {a: {noop: {}}}";

#[test]
fn a_mistake_in_a_key_of_the_workflow_is_named() {
    for (keys, cause) in [
        ("concurrency: 0", "from 1 to 1000000"),
        ("concurrency: {limit: 101, when_full: replace}", "from 1 to 100 "),
        ("concurrency: {when_full: queue}", "unknown value"),
        ("concurrency: {key: '${{ params.x }}'}", "unknown param"),
        ("concurrency: {key: '${{ secrets.x }}'}", "a secret cannot"),
        ("concurrency: {key: '${{ tasks.a.state }}'}", "before any task runs"),
        ("deadline: 6", "not a deadline"),
        ("deadline: '25:00'", "not a deadline"),
        ("handlers: {late: {noop: {}}}", "without a `deadline`"),
        ("handlers: {failed: {noop: {}}}", "unknown key"),
        ("handlers: {failure: {}}", "has no type"),
        ("handlers: {failure: {approval: {}}}", "cannot have `approval`"),
        ("handlers: {success: {noop: {}, needs: [a]}}", "cannot have `needs`"),
        ("deadline: 1h\nhandlers: {late: {shell: '${{ tasks.a.state }}'}}", "cannot use other tasks"),
    ] {
        assert_mentions(refuse(&format!("name: w\n{keys}\n{TASKS}")), cause);
    }
}

#[test]
fn a_mistake_in_a_dependent_is_named() {
    for (keys, cause) in [
        ("{}", "`workflow` is missing"),
        ("{workflow: '${{ run.id }}'}", "cannot hold an expression"),
        ("{workflow: u, all: [{workflow: v}]}", "no other key"),
        ("{any: []}", "empty"),
        ("{workflow: u, window: yesteday}", "unknown value"),
        ("{workflow: u, window: {from: -1}}", "`each` is missing"),
        ("{workflow: u, window: {each: day, from: -1, to: -3}}", "`from` is after `to`"),
        ("{workflow: u, window: {each: day, from: -1.5}}", "a whole number"),
        ("{workflow: u, window: {each: day, from: -10001}}", "at most 10000"),
        ("{workflow: u, window: {each: week, counted_from: month}}", "not made up of"),
        ("{all: [{workflow: u, window: {each: hour, from: -999, to: 0}}, {workflow: v}]}", "1000 periods"),
        ("{workflow: u}, pool: p", "takes no `pool`"),
    ] {
        assert_mentions(refuse(&format!("name: w\ntasks: {{a: {{dependent: {keys}}}}}")), cause);
    }
}

#[test]
fn defaults_that_hold_tasks_back_reach_neither_handlers_nor_waits() {
    let file = "name: w\ndefaults: {pool: p, delay: 1h, if: 'false', retry: 2}\nhandlers: {failure: {noop: {}}}\n\
                tasks: {a: {noop: {}}, b: {approval: {}}}";
    let Workflow { tasks, handlers, .. } = Workflow::from_stored(&accept(file).to_stored()).unwrap();
    assert_eq!(
        [&tasks[0].pool, &tasks[1].pool, &handlers[0].pool].map(Option::is_some),
        [true, false, false]
    );
    assert_eq!(
        (handlers[0].delay, handlers[0].condition.is_some(), handlers[0].retry.times),
        (None, false, 2)
    );
}

#[test]
fn a_time_of_day_is_the_first_after_the_runs_time_and_a_duration_counts_from_its_start() {
    for (deadline, time, expected) in [
        ("06:00", "2030-03-31T00:30:00Z", "2030-03-31T04:00:00Z"),
        ("6:00", "2030-03-30T05:00:00Z", "2030-03-31T04:00:00Z"),
        ("'02:30:00'", "2030-03-31T00:00:00Z", "2030-03-31T01:30:00Z"),
        ("90m", "2020-01-01T00:00:00Z", "2030-06-01T01:30:00Z"),
    ] {
        let deadline = accept(&format!("name: w\ndeadline: {deadline}\n{TASKS}")).deadline.unwrap();
        let instant =
            deadline.instant(time.parse().unwrap(), "2030-06-01T00:00:00Z".parse().unwrap(), "Europe/Berlin");
        assert_eq!(instant.unwrap().to_string(), expected);
    }
}
