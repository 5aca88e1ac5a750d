//! The workflow of the fault run, whose tasks write the ledger.

use std::path::Path;

use serde_json::{Map, json};

use crate::client::WORKFLOW;

pub struct Node {
    pub name: &'static str,
    pub needs: &'static [&'static str],
    /// `on_lost: fail`.
    pub at_most_once: bool,
    /// `when: always`.
    pub always: bool,
    work: &'static str,
}

const PLAIN: Node = Node { name: "", needs: &[], at_most_once: false, always: false, work: "sleep 0.05" };

/// Each task comes after its needs.
pub const GRAPH: [Node; 7] = [
    Node { name: "first", ..PLAIN },
    Node {
        name: "flaky",
        needs: &["first"],
        work: "[ $PORPOISE_ATTEMPT != 1 ] || { note fail; exit 1; }",
        ..PLAIN
    },
    Node { name: "slow", needs: &["first"], work: "[ $PORPOISE_ATTEMPT != 1 ] || sleep $seconds", ..PLAIN },
    Node { name: "once", needs: &["first"], at_most_once: true, work: "sleep 0.3", ..PLAIN },
    Node { name: "join", needs: &["flaky", "slow"], ..PLAIN },
    Node { name: "after", needs: &["once"], ..PLAIN },
    Node { name: "last", needs: &["join", "once", "after"], always: true, ..PLAIN },
];

/// The kernel frees the lock only when the last process of an attempt has gone, however it ended.
const PREAMBLE: &str = r#"
note() { echo "$1 $PORPOISE_RUN_ID $key $PORPOISE_TASK $PORPOISE_ATTEMPT" >> "$folder/ledger"; }
note start
exec 9>> "$folder/locks/$PORPOISE_RUN_ID-$PORPOISE_TASK"
flock --nonblock --conflict-exit-code 75 9 || { [ $? = 75 ] || exit 1; note overlap; }
echo "attempt $PORPOISE_ATTEMPT"
"#;

/// The tasks append to `ledger` in this folder, and need a folder `locks` in it.
pub fn file(folder: &Path) -> String {
    let tasks = GRAPH.iter().map(|node| {
        let task = json!({
            "needs": node.needs,
            "shell": format!("{PREAMBLE}{}\nnote ok\n", node.work),
            "interpreter": ["sh", "-e"],
            "when": if node.always { "always" } else { "success" },
            "on_lost": if node.at_most_once { "fail" } else { "retry" },
            // The at-most-once task has a retry too, which a loss must not use.
            "retry": { "times": 1, "delay": "200ms" },
        });
        (node.name.to_owned(), task)
    });
    let params = json!({ "folder": folder.display().to_string(), "key": "", "seconds": "" });
    json!({ "name": WORKFLOW, "params": params, "tasks": tasks.collect::<Map<_, _>>() }).to_string()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::process::Command;

    use super::*;

    #[test]
    fn an_attempt_notes_that_another_is_alive() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("locks")).unwrap();
        let attempt = |number| {
            let mut shell = Command::new("sh");
            shell.args(["-ec", PREAMBLE]).env("folder", folder.path()).env("PORPOISE_ATTEMPT", number);
            shell.envs([("PORPOISE_RUN_ID", "r"), ("key", "k"), ("PORPOISE_TASK", "t")]);
            assert!(shell.output().unwrap().status.success());
        };
        attempt("1");
        let lock = File::open(folder.path().join("locks/r-t")).unwrap();
        lock.lock().unwrap();
        attempt("2");
        let ledger = fs::read_to_string(folder.path().join("ledger")).unwrap();
        assert_eq!(ledger, "start r k t 1\nstart r k t 2\noverlap r k t 2\n");
    }
}
