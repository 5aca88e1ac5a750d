//! The workflows of the fault run, whose tasks write the ledger.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::client::WORKFLOW;

pub struct Node {
    pub name: &'static str,
    pub needs: &'static [&'static str],
    /// `on_lost: fail`.
    pub at_most_once: bool,
    /// `when: always`.
    pub always: bool,
    /// Its first attempt fails.
    flaky: bool,
    /// How long its first attempt takes.
    seconds: &'static str,
}

const PLAIN: Node =
    Node { name: "", needs: &[], at_most_once: false, always: false, flaky: false, seconds: "0.05" };

/// Each task comes after its needs.
pub const GRAPH: [Node; 7] = [
    Node { name: "first", ..PLAIN },
    Node { name: "flaky", needs: &["first"], flaky: true, ..PLAIN },
    Node { name: "slow", needs: &["first"], seconds: "${{ params.seconds }}", ..PLAIN },
    Node { name: "once", needs: &["first"], at_most_once: true, seconds: "0.3", ..PLAIN },
    Node { name: "join", needs: &["flaky", "slow"], ..PLAIN },
    Node { name: "after", needs: &["once"], ..PLAIN },
    Node { name: "last", needs: &["join", "once", "after"], always: true, ..PLAIN },
];

/// The workflows all have that graph. Each task is a script in one, a plain function in another, and an async
/// function in the third.
pub const WORKFLOWS: usize = 3;
/// The path and the content of their one file.
pub const MODULE: (&str, &str) = ("attempts.py", include_str!("../../python/attempts.py"));
/// What a task takes in place of the result of a need that has none.
pub const NO_RESULT: &str = "none";

/// The kernel frees the lock only when the last process of an attempt has gone, however it ended.
const SCRIPT: &str = r#"
note() { echo "$1 $PORPOISE_RUN_ID $key $PORPOISE_TASK $PORPOISE_ATTEMPT${2:+ $2}" >> "$folder/ledger"; }
note start "$inputs"
exec 9>> "$folder/locks/$PORPOISE_RUN_ID-$PORPOISE_TASK"
flock --nonblock --conflict-exit-code 75 9 || { [ $? = 75 ] || exit 1; note overlap; }
echo "attempt $PORPOISE_ATTEMPT"
if [ "$PORPOISE_ATTEMPT" = 1 ]; then
  [ "$flaky" = false ] || { note fail; exit 1; }
  sleep "$seconds"
fi
echo "result=$PORPOISE_RUN_ID/$PORPOISE_TASK/$PORPOISE_ATTEMPT" >> "$PORPOISE_OUTPUT"
note ok
"#;

pub fn name(workflow: usize) -> String {
    format!("{WORKFLOW}-{workflow}")
}

/// The tasks append to `ledger` in this folder, and need a folder `locks` in it.
pub fn file(workflow: usize, folder: &Path) -> String {
    let tasks = GRAPH.iter().zip(workflow..).map(|(node, turn)| {
        let mut task = body(node, turn);
        task["needs"] = json!(node.needs);
        task["when"] = json!(if node.always { "always" } else { "success" });
        task["on_lost"] = json!(if node.at_most_once { "fail" } else { "retry" });
        // The at-most-once task has a retry too, which a loss must not use.
        task["retry"] = json!({ "times": 1, "delay": "200ms" });
        (node.name.to_owned(), task)
    });
    let params = json!({ "folder": folder.display().to_string(), "key": "", "seconds": "" });
    let tasks: Map<_, _> = tasks.collect();
    json!({ "name": name(workflow), "params": params, "files": [MODULE.0], "tasks": tasks }).to_string()
}

fn body(&Node { needs, flaky, seconds, .. }: &Node, turn: usize) -> Value {
    let result_of = |need| format!("${{{{ tasks.{need}.outputs.result | default('{NO_RESULT}') }}}}");
    let inputs: Vec<_> = needs.iter().map(result_of).collect();
    let args = json!({ "inputs": inputs, "seconds": seconds, "flaky": flaky });
    match turn % WORKFLOWS {
        0 => {
            let env = json!({ "inputs": inputs.join(" "), "seconds": seconds, "flaky": flaky.to_string() });
            json!({ "shell": SCRIPT, "interpreter": ["sh", "-e"], "env": env })
        }
        1 => json!({ "function": { "call": "attempts:plain", "args": args } }),
        _ => json!({ "function": { "call": "attempts:coroutine", "args": args } }),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::process::Command;

    use super::*;

    #[test]
    fn every_type_of_attempt_notes_its_inputs_and_that_another_is_alive() {
        let call = |call: &str| format!("{}\n{call}", MODULE.1);
        for (program, text) in [
            ("sh", SCRIPT.to_owned()),
            ("python3", call("plain(['a', 'b'], '0', False)")),
            ("python3", call("asyncio.run(coroutine(['a', 'b'], '0', False))")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("locks")).unwrap();
            let attempt = |number| {
                let mut command = Command::new(program);
                command.args(["-c", &text]).env("folder", folder.path()).env("PORPOISE_ATTEMPT", number);
                command.envs([("PORPOISE_RUN_ID", "r"), ("key", "k"), ("PORPOISE_TASK", "t")]);
                command.envs([("inputs", "a b"), ("seconds", "0"), ("flaky", "false")]);
                assert!(command.env("PORPOISE_OUTPUT", "/dev/null").output().unwrap().status.success());
            };
            attempt("1");
            let lock = File::open(folder.path().join("locks/r-t")).unwrap();
            lock.lock().unwrap();
            attempt("2");
            let ledger = fs::read_to_string(folder.path().join("ledger")).unwrap();
            assert_eq!(
                ledger,
                "start r k t 1 a b\nok r k t 1\nstart r k t 2 a b\noverlap r k t 2\nok r k t 2\n"
            );
        }
    }
}
