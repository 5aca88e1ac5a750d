//! Real `porpoise` processes on loopback, each test's in a folder of its own.
//!
//! ```ignore
//! let site = Site::new();
//! let mut gateway = site.gateway(&[]);
//! let worker = site.worker(&gateway, &["--slots", "2"]);
//! let api = gateway.api();
//! let run = api.submit("name: demo\ntasks: { a: { shell: echo hi } }");
//! gateway.restart();
//! assert_eq!(api.wait(&run.id).state, RunState::Succeeded);
//! ```
//!
//! Processes are killed when they are dropped, and their output is shown if the test has failed.

mod api;
mod mock;
mod process;
mod scene;
mod site;

use std::time::{Duration, Instant};

pub use self::api::{Api, Reply};
pub use self::mock::{Mock, answer};
pub use self::process::{Outcome, Process, is_alive};
pub use self::scene::{Played, Scene};
pub use self::site::{Gateway, Site};

/// How long anything may take. It only ends a test that has hung, so it suits the slowest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
