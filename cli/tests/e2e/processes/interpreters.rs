//! Which program reads a script.

use serde_json::json;

use crate::harness::Scene;

#[test]
fn a_shell_script_runs_under_the_program_that_its_first_line_names() {
    let scene = Scene::new();
    let answering = [
        ("env", json!({"shell": "#!/usr/bin/env python3\nprint(6 * 7)"})),
        ("windows", json!({"shell": "\u{FEFF}#!/usr/bin/env python3\r\nprint(6 * 7)\r\n"})),
        ("arguments", json!({"shell": "#!/usr/bin/env python3 -O -B\nassert False\nprint(42)"})),
        (
            "split",
            json!({"shell": "#!/usr/bin/env -S N='4 2' python3\nimport os\nprint(os.environ['N'][::2])"}),
        ),
        ("path", json!({"shell": "#!/bin/sed 1d\n42\n"})),
        ("overruled", json!({"shell": "#!/usr/bin/env python3\necho 42", "interpreter": ["sh"]})),
        ("python", json!({"python": "#!/nowhere/python\nprint(42)"})),
    ];
    let failing = [
        ("sh", json!({"shell": "#!/bin/sh\n[[ a ]]; (exit 3) | cat\ntrue"}), "exit code 3"),
        (
            "bash",
            json!({"shell": "#!/usr/bin/env -S bash -u\n: $unset; (exit 4) | cat\ntrue"}),
            "exit code 4",
        ),
        ("lacking", json!({"shell": "#!/usr/bin/env no-such-ruby\nputs 42"}), "no-such-ruby was not found"),
        ("absent", json!({"shell": "#!/nowhere/ruby\nputs 42"}), "/nowhere/ruby was not found"),
    ];
    let tasks = answering.iter().cloned().chain(failing.iter().map(|(name, task, _)| (*name, task.clone())));
    let run = scene.play(tasks.collect());
    for (name, _) in answering {
        assert_eq!((run.outputs(name), run.log(name).as_str()), (json!({}), "42\n"), "{name}");
    }
    for (name, _, cause) in failing {
        run.assert_failed(name, cause);
    }
}

#[test]
fn an_interpreter_that_is_a_script_needs_no_first_line() {
    let scene = Scene::new();
    let make = r#"printf 'echo "$1" "$WORD"; cat "$2"' > wrap; printf '#!/bin/sh\r\n' > crlf; chmod +x *"#;
    let using = |program: &str, path: &str| {
        let env = json!({"WORD": "two", "PATH": path});
        json!({"needs": ["make"], "inputs": ["make"], "interpreter": [program, "one"], "env": env, "shell": "three"})
    };
    let run = scene.play(json!({
        "make": {"shell": make, "artifacts": ["wrap", "crlf"]},
        "relative": using("./wrap", "/usr/bin:/bin"),
        "searched": using("wrap", ".:/usr/bin:/bin"),
        "crlf": using("./crlf", "/bin"),
    }));
    assert_eq!([run.log("relative"), run.log("searched")], ["one two\nthree"; 2]);
    run.assert_failed("crlf", "must not end in CRLF");
}
