//! From the text of a file to the keys that its author wrote, with the location of each for diagnostics.

mod declare;
mod diagnostic;
mod node;
mod read;

pub(crate) use declare::{as_part, choices, form, keys};
pub use diagnostic::{Diagnostic, Diagnostics, MAX_DIAGNOSTICS};
pub(crate) use diagnostic::{Place, Report, decode, position_after};
pub(crate) use node::{Content, Entry, Node, Size, parse, read_file};
pub(crate) use read::{
    At, Description, Keys, Lazy, Named, OneOrMany, Pairs, Read, Text, TimeSpan, choice, entries, read_keys,
    unknown_key,
};
