//! What the end of a script's process means, in words.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::sys::signal::Signal;
use porpoise_proto::{Outcome, Report};

use crate::report::ended;

/// What a shell exits with when it cannot run a command.
pub(crate) const NOT_EXECUTABLE: i32 = 126;
pub(crate) const NOT_FOUND: i32 = 127;
/// A shell exits with this plus the number of the signal that killed its command.
const SIGNALLED: i32 = 128;

pub(super) fn exit_report(status: ExitStatus) -> Report {
    match (status.code(), status.signal().unwrap_or_default()) {
        (Some(0), _) => ended(Outcome::Succeeded, ""),
        (Some(code), _) => ended(Outcome::Failed, format!("exit code {}", explain_exit_code(code))),
        (None, number) => {
            let name = Signal::try_from(number).map(|signal| format!(" ({signal})"));
            ended(Outcome::Failed, format!("killed by signal {number}{}", name.unwrap_or_default()))
        }
    }
}

/// The report of a call whose host ended without giving one.
pub(super) fn early_exit_report(status: ExitStatus) -> Report {
    let reason = match status.code() {
        Some(code) => {
            format!("its process ended without a result, with exit code {}", explain_exit_code(code))
        }
        None => exit_report(status).reason,
    };
    Report { exit_code: status.code(), ..ended(Outcome::Failed, reason) }
}

/// An exit code, with the signal that it stands for. A program may also choose such a code, so the wording
/// allows for that.
pub(crate) fn explain_exit_code(code: i32) -> String {
    use Signal::*;
    let plain = code.to_string();
    let Ok(signal) = Signal::try_from(code - SIGNALLED) else { return plain };
    let cause = match signal {
        SIGPIPE => {
            ": it wrote to a pipe whose reader, such as `head`, had stopped. With `pipefail` that fails the \
             script; to allow it, use `set +o pipefail`"
        }
        SIGKILL => ", as when memory runs out",
        SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP | SIGABRT => ": it crashed",
        SIGXCPU => ": it passed its limit on processor time",
        SIGXFSZ => ": it passed its limit on the size of a file",
        // These end no process.
        SIGCHLD | SIGCONT | SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU | SIGURG | SIGWINCH => return plain,
        _ => "",
    };
    format!(
        "{plain}, which usually means that a command was killed by signal {} ({signal}){cause}",
        signal as i32
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_code_that_a_signal_gives_is_explained() {
        for (code, part) in
            [(130, "2 (SIGINT)"), (137, "memory"), (139, "crashed"), (141, "`head`"), (143, "SIGTERM")]
        {
            let reason = explain_exit_code(code);
            assert!(reason.starts_with(&format!("{code}, ")) && reason.contains(part), "{reason}");
        }
        for code in [1, 9, 127, 128, 145, 200, 255] {
            assert_eq!(explain_exit_code(code), code.to_string());
        }
    }
}
