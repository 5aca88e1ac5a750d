//! `function`: a call of a Python function, by [a small host](function/host.py) that stays for further calls.

use std::sync::LazyLock;

use porpoise_proto::{Function, Script};
use serde_json::json;

use super::contract::{Executor, Host, Launch, Mode};
use super::python;

pub(super) const EXECUTOR: Executor<Function> =
    Executor { name: "function", program: python::EXECUTOR.program, mode: Mode::Hosted(launch) };

macro_rules! modules {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("function/_porpoise_host/", $name, ".py")))),*] };
}

/// `multiprocessing` imports this file in its own processes, which must not start a host.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    // For texts within ASCII, JSON's lists and escapes are also Python's.
    let modules = json!(modules!("results", "variables", "baseline", "event_loop", "calls"));
    format!("{}\n\nif __name__ == '__main__':\n    start({modules})\n", include_str!("function/host.py"))
});

fn launch(Function { call, args_json, fresh }: Function, script: Script) -> Launch {
    let args: &[u8] = if args_json.is_empty() { b"{}" } else { &args_json };
    // A host imports one module, so what an import does to the process reaches no other module's functions.
    let module_and_colon = call.split_inclusive(':').next().unwrap_or_default();
    let host = Host {
        source: &SOURCE,
        request: [call.as_bytes(), b"\0", args].concat(),
        shared_by: (!fresh).then(|| module_and_colon.into()),
        is_quick_to_start: false,
    };
    Launch { script_name: "porpoise-host.py", host: Some(host), ..python::launch(script) }
}
