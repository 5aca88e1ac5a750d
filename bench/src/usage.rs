//! The memory and processor time of processes, as Linux reports them.

use std::fs;

use crate::error::Result;

/// Linux counts in ticks of 10 ms.
const TICKS_A_SECOND: f64 = 100.0;

/// One process. Sizes are in MiB.
#[derive(Debug, PartialEq)]
pub struct Usage {
    pub pid: u32,
    pub name: String,
    parent: u32,
    pub resident: f64,
    /// The kernel's own high-water mark, which no sampling can miss.
    pub peak: f64,
}

/// The given processes and so many levels beneath them: first a worker's supervisors, then scripts and runners.
pub fn memory(roots: &[u32], levels: usize) -> Result<Vec<Usage>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit) {
            // A process may end between the listing and the read.
            let usage =
                fs::read_to_string(entry.path().join("status")).ok().and_then(|status| parse(&status));
            found.extend(usage);
        }
    }
    let mut members = roots.to_vec();
    for _ in 0..levels {
        members
            .extend(Vec::from_iter(found.iter().filter(|it| members.contains(&it.parent)).map(|it| it.pid)));
    }
    found.retain(|usage| members.contains(&usage.pid));
    match roots.iter().find(|&&root| found.iter().all(|usage| usage.pid != root)) {
        Some(root) => Err(format!("process {root} has exited").into()),
        None => Ok(found),
    }
}

/// Of all these processes since their start, without their children's.
pub fn cpu_seconds(pids: &[u32]) -> Result<f64> {
    let mut ticks = 0.0;
    for pid in pids {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        for field in stat.rsplit_once(") ").ok_or("a process has no name")?.1.split(' ').skip(11).take(2) {
            ticks += field.parse::<f64>()?;
        }
    }
    Ok(ticks / TICKS_A_SECOND)
}

/// `None` for a process that has no memory: a kernel thread, or one that has exited.
fn parse(status: &str) -> Option<Usage> {
    let number = |key: &str| -> Option<u32> {
        status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
    };
    let mebibytes = |key| Some(f64::from(number(key)?) / 1024.0);
    Some(Usage {
        pid: number("Pid:")?,
        name: status.lines().find_map(|line| line.strip_prefix("Name:"))?.trim().to_owned(),
        parent: number("PPid:")?,
        resident: mebibytes("VmRSS:")?,
        peak: mebibytes("VmHWM:")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_file_gives_mebibytes() {
        let status =
            "Name:\tporpoise\nPid:\t7\nPPid:\t1\nTracerPid:\t0\nVmHWM:\t    3072 kB\nVmRSS:\t     512 kB\n";
        assert_eq!(
            parse(status),
            Some(Usage { pid: 7, name: "porpoise".into(), parent: 1, resident: 0.5, peak: 3.0 })
        );
        assert_eq!(parse("Name:\tkthreadd\nPid:\t2\nPPid:\t0\n"), None);
    }

    #[test]
    fn a_missing_process_is_an_error_and_not_zero() {
        assert!(memory(&[std::process::id()], 0).unwrap()[0].resident > 0.0);
        assert!(memory(&[u32::MAX], 0).is_err());
    }
}
