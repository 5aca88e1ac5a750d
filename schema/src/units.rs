//! Durations and sizes, as people write and read them.

use std::time::Duration;

use crate::name::quote;

/// The longest duration: ten years, so that adding one to a time never overflows.
pub const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

/// Milliseconds in each unit, largest first.
const TIME_UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const SIZE_UNITS: [(&str, u64); 8] = [
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1000),
    ("B", 1),
    ("", 1),
];

/// Why a duration or a size is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("{} is not a duration: write a number and one of ms, s, m, h, d, as in 30s or 1h30m", quote(.0))]
    Duration(String),
    #[error("{} is longer than the limit of 3650d", quote(.0))]
    TooLong(String),
    #[error("{} is not a size: write a number and one of B, kB, MB, GB, KiB, MiB, GiB, as in 300MB", quote(.0))]
    Size(String),
}

/// Reads `250ms`, `1.5h` or `1h30m`, to the millisecond. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut units = TIME_UNITS.iter();
    let mut millis = 0.0;
    loop {
        let malformed = || UnitError::Duration(text.to_owned());
        let (number, unit, after) = split_quantity(rest).ok_or_else(malformed)?;
        // The search resumes where it stopped, so each unit is smaller than the one before.
        let (_, scale) = units.find(|(name, _)| *name == unit).ok_or_else(malformed)?;
        millis += number * *scale as f64;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let duration = Duration::from_millis(millis.round() as u64);
    if duration > MAX_DURATION { Err(UnitError::TooLong(text.to_owned())) } else { Ok(duration) }
}

/// Reads `300MB` or `1.5GiB`, in either case. A bare number counts bytes.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let bytes = split_quantity(text.trim()).and_then(|(number, unit, rest)| {
        let (_, scale) = SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
        let bytes = (number * *scale as f64).round();
        (rest.is_empty() && bytes < u64::MAX as f64).then_some(bytes as u64)
    });
    bytes.ok_or_else(|| UnitError::Size(text.to_owned()))
}

/// The leading number, the letters after it, and the rest.
fn split_quantity(text: &str) -> Option<(f64, &str, &str)> {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - after_number.len()].parse().ok()?;
    let from_unit = after_number.trim_start();
    let rest = from_unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    Some((number, &from_unit[..from_unit.len() - rest.len()], rest.trim_start()))
}

/// `250ms`, `1.5s` or `2h5m`: rounded down, to at most two units.
pub fn format_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    match millis {
        0 => "0s".to_owned(),
        1..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => {
            let mut rest = millis;
            let counts = TIME_UNITS[..4].iter().map(|&(unit, scale)| {
                let count = rest / u128::from(scale);
                rest %= u128::from(scale);
                (count, unit)
            });
            let shown = counts.skip_while(|&(count, _)| count == 0).take(2);
            shown.filter(|&(count, _)| count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
        }
    }
}

/// `512 B`, `64 KiB` or `1.5 GiB`.
pub fn format_size(bytes: u64) -> String {
    match SIZE_UNITS[..3].iter().find(|&&(_, scale)| bytes >= scale) {
        Some(&(unit, scale)) => format!("{} {unit}", (bytes as f64 / scale as f64 * 10.0).round() / 10.0),
        None => format!("{bytes} B"),
    }
}
