//! Processors, memory and GPUs: what a task asks for, what a worker has, and what an attempt has used.

use std::fmt;

use porpoise_proto as proto;
use prost::Message;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::units::{format_size, parse_size};

pub const MAX_CORES: u64 = 4096;
pub const MAX_MEMORY: u64 = 1 << 47;
pub const MAX_GPUS: u64 = 256;
/// With less, not even a shell starts.
pub const MIN_MEMORY: u64 = 8_000_000;
/// Linux's least quota is a millisecond, in a period of a hundred.
const MIN_MILLICORES: u64 = 10;

/// An amount of each. Its order is arbitrary, and says nothing of size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    /// Thousandths of a core.
    #[prost(uint64, tag = "1")]
    pub millicores: u64,
    /// Bytes.
    #[prost(uint64, tag = "2")]
    pub memory: u64,
    #[prost(uint64, tag = "3")]
    pub gpus: u64,
}

/// What the processes of an attempt have used.
#[derive(Clone, Copy, PartialEq, Eq, Message, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Microseconds of processor time, in the program and in the kernel.
    #[prost(uint64, tag = "1")]
    pub cpu_us: u64,
    /// Bytes.
    #[prost(uint64, tag = "2")]
    pub peak_memory: u64,
}

impl Resources {
    pub const NONE: Self = Self { millicores: 0, memory: 0, gpus: 0 };
    /// No task asks for more.
    pub const MOST: Self = Self { millicores: MAX_CORES * 1000, memory: MAX_MEMORY, gpus: MAX_GPUS };

    pub fn is_none(&self) -> bool {
        *self == Self::NONE
    }

    /// `None` in place of nothing.
    pub fn if_any(self) -> Option<Self> {
        (!self.is_none()).then_some(self)
    }

    pub fn fits(self, room: Self) -> bool {
        self.minus(room).is_none()
    }

    pub fn plus(self, other: Self) -> Self {
        self.with(other, u64::saturating_add)
    }

    /// No part goes below 0.
    pub fn minus(self, other: Self) -> Self {
        self.with(other, u64::saturating_sub)
    }

    /// The more of each part.
    pub fn or_more(self, other: Self) -> Self {
        self.with(other, u64::max)
    }

    /// How far it is from fitting: the sum of the shares of each part that are lacking, in millionths.
    pub fn shortfall(self, room: Self) -> u64 {
        let share = |lacking, all| (u128::from(lacking) * 1_000_000).div_ceil(u128::from(all).max(1)) as u64;
        let Self { millicores, memory, gpus } = self.minus(room).with(self, share);
        millicores + memory + gpus
    }

    /// In words, those of its parts of which `wanted` has any.
    pub fn describe(self, wanted: Self) -> String {
        let counted = |number: f64, noun| format!("{number} {noun}{}", if number == 1.0 { "" } else { "s" });
        let parts = [
            (wanted.millicores, counted(self.millicores as f64 / 1000.0, "core")),
            (wanted.memory, format!("{} of memory", format_memory(self.memory))),
            (wanted.gpus, counted(self.gpus as f64, "GPU")),
        ];
        let parts = Vec::from_iter(parts.into_iter().filter(|it| it.0 > 0).map(|it| it.1));
        match &parts[..] {
            [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
            _ => parts.concat(),
        }
    }

    fn with(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            millicores: each(self.millicores, other.millicores),
            memory: each(self.memory, other.memory),
            gpus: each(self.gpus, other.gpus),
        }
    }

    /// The name of the queue for tasks of a type that ask for this. Each amount has its own, so that a task that fits
    /// nowhere is in no other's way.
    pub fn queue_name(self, task_type: &str) -> String {
        match self {
            Self::NONE => task_type.into(),
            Self { millicores, memory, gpus } => format!("{task_type} {millicores} {memory} {gpus}"),
        }
    }

    /// The type and the amount again.
    pub fn of_queue(name: &str) -> (&str, Self) {
        if !name.ends_with(|last: char| last.is_ascii_digit()) {
            return (name, Self::NONE);
        }
        let mut words = name.split(' ');
        let task_type = words.next().unwrap_or_default();
        let [millicores, memory, gpus] =
            [(); 3].map(|()| words.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        (task_type, Self { millicores, memory, gpus })
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.describe(*self))
    }
}

impl From<proto::Resources> for Resources {
    fn from(proto::Resources { millicores, memory, gpus }: proto::Resources) -> Self {
        Self { millicores, memory, gpus }
    }
}

impl From<Resources> for proto::Resources {
    fn from(Resources { millicores, memory, gpus }: Resources) -> Self {
        Self { millicores, memory, gpus }
    }
}

/// A round number of decimal units stays one, as it was written.
pub fn format_memory(bytes: u64) -> String {
    match bytes {
        _ if bytes.is_multiple_of(1 << 20) || !bytes.is_multiple_of(1_000_000) => format_size(bytes),
        ..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
        _ => format!("{} GB", bytes as f64 / 1e9),
    }
}

/// Reads a number of cores, such as `0.5`, into thousandths.
pub fn parse_cores(text: &str) -> Result<u64, String> {
    let exact = text.trim().parse::<f64>().ok().map(|cores| cores * 1000.0);
    let whole = exact.filter(|it| (it - it.round()).abs() < 1e-6).map(|it| it.round() as u64);
    whole.filter(|it| (MIN_MILLICORES..=MAX_CORES * 1000).contains(it)).ok_or_else(|| {
        format!(
            "expected a number of cores from 0.01 to {MAX_CORES}, with at most three decimals, as in 2 or 0.5"
        )
    })
}

pub fn parse_memory(text: &str) -> Result<u64, String> {
    match parse_size(text).map_err(|error| error.to_string())? {
        bytes @ MIN_MEMORY..=MAX_MEMORY => Ok(bytes),
        bytes => {
            let [given, least, most] = [bytes, MIN_MEMORY, MAX_MEMORY].map(format_memory);
            Err(format!("an amount of memory is from {least} to {most}, and this is {given}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queues_name_gives_back_its_type_and_amount() {
        for amount in [Resources::NONE, Resources { millicores: 500, memory: 0, gpus: 2 }] {
            assert_eq!(Resources::of_queue(&amount.queue_name("shell")), ("shell", amount));
        }
        assert_eq!(Resources::NONE.queue_name("shell"), "shell");
    }

    #[test]
    fn amounts_are_said_as_they_were_written() {
        let amount = |cores, memory, gpus| Resources {
            millicores: parse_cores(cores).unwrap(),
            memory: parse_memory(memory).unwrap(),
            gpus,
        };
        assert_eq!(amount("0.29", "64MB", 0).to_string(), "0.29 cores and 64 MB of memory");
        assert_eq!(amount("1", "1.5gb", 2).to_string(), "1 core, 1.5 GB of memory and 2 GPUs");
        assert_eq!(
            amount("2", "4GiB", 1).describe(Resources { memory: 1, ..Resources::NONE }),
            "4 GiB of memory"
        );
        assert!(
            ["0", "-1", "nan", "inf", "500m", "0.0105", "5000"].iter().all(|it| parse_cores(it).is_err())
        );
        assert!(parse_memory("512").unwrap_err().ends_with("this is 512 B"));
    }
}
