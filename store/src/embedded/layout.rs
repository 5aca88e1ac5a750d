//! What we rely on of redb's file format, version 3: its header, and the pages of its B-trees.
//!
//! Nothing here trusts its input, so it can read what redb will not.

use std::{io, ops::Range};

use twox_hash::XxHash3_128;

use super::disk::{DiskFile, TREE, read_array};
use super::failure::damage;

pub(super) const PAGE: usize = 4096;
pub(super) const HEADER_BYTES: usize = 320;

const FLAGS_AT: usize = 9;
const SECOND_SLOT_IS_PRIMARY: u8 = 1;
const NEEDS_RECOVERY: u8 = 2;
const TWO_PHASE: u8 = 4;
const SLOTS_AT: usize = 64;
const SLOT_BYTES: usize = 128;

const LEAF: u8 = 1;
const BRANCH: u8 = 2;

fn number_at<const N: usize>(bytes: &[u8], at: usize) -> Option<u128> {
    let mut number = [0; 16];
    number[..N].copy_from_slice(bytes.get(at..at + N)?);
    Some(u128::from_le_bytes(number))
}

#[derive(Clone, Debug)]
pub(super) struct Header(pub(super) [u8; HEADER_BYTES]);

impl Header {
    pub(super) fn read(tree: &dyn DiskFile) -> io::Result<Self> {
        read_array(tree, 0)?.map(Self).ok_or_else(|| damage(format!("{TREE} is empty or cut short")))
    }

    pub(super) fn was_closed(&self) -> bool {
        self.0[FLAGS_AT] & NEEDS_RECOVERY == 0
    }

    /// Whether redb has synced the last commit's pages before writing this.
    pub(super) fn is_two_phase(&self) -> bool {
        self.0[FLAGS_AT] & TWO_PHASE != 0
    }

    /// The pages of a region's header, the most pages after it, the full regions, and the pages of the last.
    fn regions(&self) -> [u64; 4] {
        [16, 20, 24, 28].map(|at| number_at::<4>(&self.0, at).unwrap_or_default() as u64)
    }

    /// After a crash redb takes the file's length as it finds it, though it never makes one shorter than its header says.
    pub(super) fn check_length(&self, len: u64) -> io::Result<()> {
        let [header, most, full, last] = self.regions().map(u128::from);
        let expected = PAGE as u128 * (1 + full * (header + most) + if last > 0 { header + last } else { 0 });
        if u128::from(len) < expected {
            return Err(damage(format!("{TREE} is cut short: it has {len} bytes of {expected}")));
        }
        Ok(())
    }

    /// The root of the tree that lists the tables.
    pub(super) fn root(&self) -> Option<Link> {
        let slot = usize::from(self.0[FLAGS_AT] & SECOND_SLOT_IS_PRIMARY);
        Link::at(&self.0, SLOTS_AT + slot * SLOT_BYTES + 8)
    }

    /// Where in the file a node is.
    pub(super) fn extent(&self, link: Link) -> Option<Range<u64>> {
        let [header, most, ..] = self.regions();
        let order = link.page >> 59;
        let (index, region) = (link.page & (0xf_ffff >> order), (link.page >> 20) & 0xf_ffff);
        let start = (1 + region * (header + most) + header + (index << order)).checked_mul(PAGE as u64)?;
        Some(start..start.checked_add((PAGE as u64) << order)?)
    }
}

/// A node's number, and the checksum of the bytes that it uses.
#[derive(Clone, Copy)]
pub(super) struct Link {
    page: u64,
    checksum: u128,
}

impl Link {
    fn at(bytes: &[u8], at: usize) -> Option<Self> {
        Some(Self { page: number_at::<8>(bytes, at)? as u64, checksum: number_at::<16>(bytes, at + 8)? })
    }

    /// From a table's entry in the list of tables. `None` if the table is empty.
    pub(super) fn of_table(entry: &[u8]) -> Option<Self> {
        Self::at(entry, 10).filter(|_| entry[9] != 0)
    }

    fn covers(self, node: &[u8], end: usize) -> bool {
        node.get(..end).is_some_and(|used| XxHash3_128::oneshot(used) == self.checksum)
    }

    /// The value in a table that has one row, no key, and values of this width.
    pub(super) fn only_value(self, node: &[u8], width: usize) -> Option<&[u8]> {
        self.covers(node, 4 + width).then(|| &node[4..4 + width])
    }

    /// A node of a tree whose keys and values vary in length, if it passes its checksum.
    pub(super) fn parse(self, node: &[u8]) -> Option<Node<'_>> {
        let count = number_at::<2>(node, 2)? as usize;
        let (ends_at, strings) = match node[0] {
            LEAF => (4, 2 * count),
            BRANCH => (8 + 24 * (count + 1), count),
            _ => return None,
        };
        let mut start = ends_at + 4 * strings;
        let string = |index| {
            let end = number_at::<4>(node, ends_at + 4 * index)? as usize;
            node.get(std::mem::replace(&mut start, end)..end)
        };
        let mut keys: Vec<_> = (0..strings).map(string).collect::<Option<_>>()?;
        if !self.covers(node, start) {
            return None;
        }
        if node[0] == LEAF {
            let values = keys.split_off(count);
            return Some(Node::Leaf(keys.into_iter().zip(values).collect()));
        }
        let child = |index| {
            let page = number_at::<8>(node, 8 + 16 * (count + 1) + 8 * index)? as u64;
            Some(Self { page, checksum: number_at::<16>(node, 8 + 16 * index)? })
        };
        Some(Node::Branch { children: (0..=count).map(child).collect::<Option<_>>()?, keys })
    }
}

pub(super) enum Node<'a> {
    Leaf(Vec<(&'a [u8], &'a [u8])>),
    /// No key under a child is greater than the key of the same index, and all under the next child are.
    Branch {
        children: Vec<Link>,
        keys: Vec<&'a [u8]>,
    },
}
