use porpoise_schema::workflow::{self, MAX_DIAGNOSTICS};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::{assert_mentions, refuse};

/// Each case is the lines after `name: w`, and the diagnostic as it is displayed.
#[track_caller]
fn assert_diagnostics(cases: &[(&str, &str)]) {
    let differing = cases.iter().filter_map(|(lines, expected)| {
        let outcome = workflow::parse(format!("name: w\n{lines}\n").as_bytes());
        let found = outcome.map_or_else(|problems| problems.to_string(), |_| "accepted".into());
        (found != *expected).then(|| format!("{lines}\n  expected {expected}\n     found {found}\n"))
    });
    let differing: String = differing.collect();
    assert!(differing.is_empty(), "{differing}");
}

#[test]
fn a_wrong_key_or_value_gets_its_place_and_a_fix() {
    assert_diagnostics(&[
        ("task:\n  a: {noop: {}}", "2:1: unknown key `task` (did you mean `tasks`?)"),
        ("tasks:\n  a:\n    shel: ls", "4:5: unknown key `shel` (did you mean `shell`?)"),
        ("tasks:\n  提取: {noop: {}, iff: x}", "3:18: unknown key `iff` (did you mean `if`?)"),
        ("tasks:\n  a: {noop: {}, when: allways}", "3:23: unknown value `allways` (did you mean `always`?)"),
        ("tasks:\n  a: {noop: {}, on_lost: x}", "3:26: unknown value `x` (expected one of retry, fail)"),
        (
            "tasks:\n  a: {noop: {}, enabled: no}",
            "3:26: expected a boolean, found `no` (write true or false, without quotes)",
        ),
        (
            "tasks:\n  a: {noop: {}, needs: b}",
            "3:24: expected a list, found `b` (write it in brackets: [a, b])",
        ),
        (
            "tasks:\n  a: {noop: {}, timeout: 30}",
            "3:26: `30` is not a duration: write a number and one of ms, s, m, h, d, as in 30s or 1h30m",
        ),
        (
            "tasks:\n  a: {noop: {}, timeout: 0s}",
            "3:26: a `timeout` cannot be zero (leave it out for no limit)",
        ),
        (
            "tasks:\n  a: {priority: low}",
            "3:3: the task `a` has no type (add one of shell, python, function, http, sql, procedure, dbt, email, spark, flink, mr, workflow, approval, dependent, noop, tasks)",
        ),
        (
            "tasks:\n  a: {shell: ls, python: x}",
            "3:18: the task `a` has both `shell` and `python` (a task has exactly one type)",
        ),
        (
            "tasks:\n  a: {noop: {}}\n  a: {noop: {}}",
            "4:3: the key `a` appears twice (remove or rename one of them)",
        ),
        ("tasks:\n  a/b: {noop: {}}", "3:3: bad name `a/b`: a name cannot hold '/'"),
        (
            "tasks:\n  load: {noop: {}}\n  b: {noop: {}, needs: [laod]}",
            "4:25: unknown task `laod` (did you mean `load`?)",
        ),
        (
            "tasks:\n  a: {noop: {}, retry: {delay: 1s}}",
            "3:24: `retry` has no `times` (add the number of attempts after the first)",
        ),
        (
            "timezone: Europe/Bonn\ntasks: {a: {noop: {}}}",
            "2:11: unknown time zone `Europe/Bonn` (use an IANA name, such as Europe/Berlin or UTC)",
        ),
        (
            "defaults: {shell: ls}\ntasks: {a: {noop: {}}}",
            "2:12: `shell` cannot be a default (give each task its own type)",
        ),
        (
            "tasks: {a: {noop: {}}}\n---\nname: v",
            "4:1: a second document begins here (keep one workflow in each file)",
        ),
    ]);
}

#[test]
fn a_mistake_in_an_expression_is_placed_inside_its_text() {
    assert_diagnostics(&[
        (
            "params: {day: x}\ntasks:\n  a:\n    shell: |\n      echo dya\n      echo é ${{ params.dya }}",
            "7:25: unknown param `dya` (did you mean `day`?)",
        ),
        (
            "params: {day: x}\ntasks:\n  a:\n    shell: echo ${{ day }}",
            "5:21: unknown name `day` (did you mean `params.day`?)",
        ),
        (
            "tasks:\n  a:\n    shell: \"${{ run.id | uper }}\"",
            "4:26: unknown filter `uper` (did you mean `upper`?)",
        ),
        ("tasks:\n  a:\n    shell: x ${{ run.tme }}", "4:22: unknown field `tme` (did you mean `time`?)"),
        (
            "tasks:\n  a:\n    shell: x ${{ run.time | shift(day=1) }}",
            "4:29: unknown unit `day` (did you mean `days`?)",
        ),
        (
            "tasks:\n  a: {noop: {}}\n  b:\n    noop: {}\n    if: tasks.a.state == 'failed'",
            "6:15: `a` is not an ancestor of the task `b` (add `a` to its `needs`)",
        ),
        (
            "tasks:\n  a:\n    noop: {}\n    if: tasks[run.id].state == 'failed'",
            r#"5:9: a task must be named literally (write tasks.NAME or tasks["NAME"])"#,
        ),
        (
            "tasks:\n  a:\n    noop: {}\n    if: tasks.a-b.state == 'failed'",
            r#"5:15: `-` after a task's name subtracts (write a name that holds `-` in brackets: tasks["a-b"])"#,
        ),
        (
            "tasks:\n  a:\n    noop: {}\n    if: run.id | length",
            "5:9: `if` must be true or false, but this is of type integer (compare it with something)",
        ),
        (
            "tasks:\n  a:\n    noop: {}\n    if: ${{ run.id }} == 'x'",
            "5:9: `if` must be one expression (remove the `${{` and `}}` inside it)",
        ),
        (
            "params:\n  a: ${{ params.b }}\n  b: 1\ntasks: {a: {noop: {}}}",
            "3:17: the param `b` has no value yet (a default can use only the params declared above it)",
        ),
    ]);
    let unclosed = refuse("name: w\ntasks:\n  a:\n    shell: echo ${{ run.id }\n");
    assert_eq!((unclosed.line, unclosed.column, &*unclosed.message), (4, 17, "`${{` is never closed"));
    assert_mentions(refuse("name: w\ntasks:\n  a:\n    noop: {}\n    if: true && false\n"), "write `and`");
}

#[test]
fn a_syntax_error_names_its_usual_cause() {
    for (source, line, help) in [
        ("name: w\ntasks:\n\ta: {noop: {}}\n", 3, "not tabs"),
        ("name: w\ntasks:\n  a:\n    shell: echo a: b\n", 4, "in quotes"),
        ("name: w\ntasks:\n  a: {shell: echo ${{ run.id }}}\n", 3, "in quotes"),
        ("{\"name\": \"w\"\n \"tasks\": {}}", 2, "missing comma"),
        ("```yaml\nname: w\n```\n", 1, "Markdown fence"),
        ("name:\u{a0}w\ntasks: {}\n", 2, "no-break space"),
        ("name：w\ntasks: {}\n", 2, "full-width"),
        ("// sales\n{\n  \"name\": \"w\"}", 3, "not `//`"),
        ("# nothing\n", 1, "`name` and `tasks`"),
    ] {
        let problem = refuse(source);
        assert_eq!(problem.line, line, "{problem}");
        assert_mentions(problem.help.unwrap(), help);
    }
}

#[test]
fn a_webhook_that_cannot_work_is_refused() {
    for (hook, task, complaint) in [
        ("secret: s", "", "`verify` is missing"),
        ("verify: hub, secret: s", "", "github"),
        ("verify: token, secret: '${{ secrets.s }}'", "", "plain name"),
        ("verify: token, secret: s, params: {regoin: 1}", "", "did you mean `region`"),
        ("verify: token, secret: s, if: event.bdy", "", "did you mean `body`"),
        ("verify: token, secret: s, if: params.region == 1", "", "only `event`, `run` and `vars`"),
        ("verify: token, secret: s, params: {region: '${{ secrets.s }}'}", "", "a secret cannot"),
        ("verify: token, secret: s", "if: event.type == 'a'", "`event` has no value here"),
    ] {
        let problem = refuse(&format!(
            "name: w\nparams: {{region: eu}}\nwebhook: {{{hook}}}\ntasks: {{a: {{noop: {{}}, {task}}}}}"
        ));
        crate::assert_mentions(problem, complaint);
    }
}

#[test]
fn several_problems_come_in_order_up_to_a_cap() {
    let tasks: String = (0..100).map(|n| format!("  t{n}: {{noop: {{}}, wen: always}}\n")).collect();
    let problems = workflow::parse(format!("name: w\ntasks:\n{tasks}").as_bytes()).unwrap_err();
    let lines: Vec<_> = problems.0.iter().map(|problem| problem.line).collect();
    assert_eq!(lines, (3..3 + MAX_DIAGNOSTICS).collect::<Vec<_>>());
}

#[test]
fn a_mistake_in_the_defaults_is_reported_once() {
    let problem =
        refuse("name: w\ndefaults: {env: {A: '${{ params.x }}'}}\ntasks: {a: {shell: x}, b: {shell: y}}");
    assert_eq!(problem.to_string(), "2:33: unknown param `x` (declare it under `params`)");
}

#[test]
fn a_damaged_file_is_accepted_or_refused_at_a_place_inside_it() {
    let scraps = [
        "${{", "}}", "{", "}", "[", "]", ": ", "\n", "\r", "\t", "\"", "'", "*a", "&a ", "<<: ", "!", "|",
        "- ", "? ", "é", "\u{feff}", "---\n", "tasks.", "\\", "#", "~", "-", ".", "(",
    ];
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..4000 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut text: Vec<char> = crate::files::FULL.chars().collect();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..text.len() - 8);
            let scrap = scraps[random.random_range(0..scraps.len())];
            text.splice(start..start + random.random_range(0..4), scrap.chars());
        }
        let text: String = text.into_iter().collect();
        match workflow::parse(text.as_bytes()) {
            Ok(workflow) => {
                assert_eq!(
                    workflow::Workflow::from_stored(&workflow.to_stored()).unwrap(),
                    workflow,
                    "seed {seed}"
                );
                accepted += 1;
            }
            Err(problems) => {
                let lines: Vec<_> =
                    text.replace("\r\n", "\n").split(['\n', '\r']).map(|line| line.chars().count()).collect();
                assert!(!problems.0.is_empty(), "seed {seed}");
                assert!(
                    problems.0.iter().all(|at| at.column <= lines[at.line - 1] + 1),
                    "seed {seed}: {problems}"
                );
                refused += 1;
            }
        }
    }
    assert!(accepted > 20 && refused > 20, "{accepted} accepted, {refused} refused");
}
