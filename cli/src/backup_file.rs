//! A backup as a file: plain, compressed with zstd, encrypted with age, or first the one and then the other.
//!
//! Both are done here and not by a gateway, which so never has a key. All of this blocks.

mod keys;
mod read;
mod write;

pub use self::keys::{DecryptionFlags, EncryptionFlags};
pub use self::read::{open, unreadable};
pub use self::write::{Named, writer};
