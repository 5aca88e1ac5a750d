//! What processes use of memory and processors.

use std::{fs, io, mem::MaybeUninit, os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::{libc, time::ClockId, unistd::Pid};
use porpoise_proto::Usage;
use procfs::{FromRead, process::Stat};

/// Reaps a child that has ended, if there is one. Its usage takes in all that it has reaped itself, with the peak of
/// the largest.
pub(crate) fn reap_child() -> io::Result<Option<(i32, ExitStatus, Usage)>> {
    let (mut status, mut used) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are to locals of the right types, and zeros are a valid `rusage`.
    #[expect(unsafe_code, reason = "neither nix nor rustix has `wait4`")]
    let (pid, used) =
        unsafe { (libc::wait4(-1, &mut status, libc::WNOHANG, used.as_mut_ptr()), used.assume_init()) };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    let usage = Usage {
        cpu_us: micros(used.ru_utime) + micros(used.ru_stime),
        peak_memory: (used.ru_maxrss as u64) << 10,
    };
    match pid {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some((pid, ExitStatus::from_raw(status), usage))),
    }
}

/// The clock of the processor time that a process's own threads have had.
pub(crate) fn cpu_clock(pid: i32) -> Option<ClockId> {
    ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).ok()
}

/// The processor time of a process, and that of the children that it has reaped, in microseconds.
pub(crate) fn cpu_times(pid: i32) -> Option<(u64, u64)> {
    let Stat { utime, stime, cutime, cstime, .. } = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    let tick = 1_000_000 / procfs::ticks_per_second();
    Some(((utime + stime) * tick, (cutime + cstime) as u64 * tick))
}

/// The resident memory of a process that no file stands behind. Pages that it shares count whole.
pub(crate) fn anonymous_memory(pid: i32) -> u64 {
    sum(&format!("/proc/{pid}/status"), &["RssAnon:", "RssShmem:"]).unwrap_or(0)
}

/// The same with only its part of those that it shares. Linux goes through all its pages for that.
pub(crate) fn proportional_memory(pid: i32) -> u64 {
    sum(&format!("/proc/{pid}/smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:"])
        .unwrap_or_else(|| anonymous_memory(pid))
}

/// The most that a process has had resident since this was last asked, or else since its start.
pub(crate) fn take_peak_memory(pid: i32) -> u64 {
    let peak = sum(&format!("/proc/{pid}/status"), &["VmHWM:"]);
    let _ = fs::write(format!("/proc/{pid}/clear_refs"), RESET_PEAK);
    peak.unwrap_or(0)
}

/// What a process's `clear_refs` takes for that.
pub(crate) const RESET_PEAK: &[u8] = b"5";

fn sum(path: &str, labels: &[&str]) -> Option<u64> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    labels.iter().map(|label| labelled_bytes(&text, label)).sum()
}

/// procfs refuses a file that lacks any of some twenty other lines, which an emulated `/proc` may.
pub(super) fn labelled_bytes(text: &str, label: &str) -> Option<u64> {
    let kib = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix(" kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_read_from_a_file_that_has_nothing_else() {
        assert_eq!(labelled_bytes("MemTotal:   8 kB\nMemAvailable:   3 kB\n", "MemAvailable:"), Some(3072));
    }
}
