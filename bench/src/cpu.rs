//! The processor time of processes, as Linux reports it.

use crate::Result;

/// Linux counts in ticks of 10 ms.
const TICKS_A_SECOND: f64 = 100.0;

/// Of all these processes since their start, without their children's.
pub fn seconds(pids: &[u32]) -> Result<f64> {
    let mut ticks = 0.0;
    for pid in pids {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        for field in stat.rsplit_once(") ").ok_or("a process has no name")?.1.split(' ').skip(11).take(2) {
            ticks += field.parse::<f64>()?;
        }
    }
    Ok(ticks / TICKS_A_SECOND)
}
