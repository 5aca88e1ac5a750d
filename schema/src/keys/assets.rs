//! The keys of assets, which are given by their stored names, and of the workflows that they trigger.

use std::ops::Range;

use foundationdb_tuple::unpack;

use super::{Key, Kind, all, all_in, key, named, parse_name, under};
use crate::Project;

/// A counter of an asset's updates. It exists from the moment that a workflow names the asset.
pub fn asset(name: &str) -> Key {
    named(Kind::Asset, name)
}

pub fn assets() -> Range<Key> {
    all(Kind::Asset)
}

pub fn assets_in(project: &Project) -> Range<Key> {
    all_in(Kind::Asset, project)
}

pub fn parse_asset(key: &[u8]) -> Option<String> {
    parse_name(key)
}

/// An [`AssetUpdate`](crate::record::AssetUpdate). They count from 1.
pub fn asset_update(asset: &str, number: u64) -> Key {
    key(Kind::AssetUpdate, (asset, number))
}

/// Those after the number `seen`, up to and with `last`.
pub fn asset_updates(asset: &str, seen: u64, last: u64) -> Range<Key> {
    asset_update(asset, seen.saturating_add(1))..asset_update(asset, last.saturating_add(1))
}

/// Holds the key of the update's [`asset_request`], or nothing.
pub fn asset_update_by_age(at: i64, asset: &str, number: u64) -> Key {
    key(Kind::AssetUpdateByAge, (at, asset, number))
}

pub fn asset_updates_before(at: i64) -> Range<Key> {
    all(Kind::AssetUpdateByAge).start..key(Kind::AssetUpdateByAge, at)
}

/// The time, the asset and the number.
pub fn parse_asset_update_by_age(key: &[u8]) -> Option<(i64, String, u64)> {
    unpack::<(u32, i64, String, u64)>(key).ok().map(|(_, at, asset, number)| (at, asset, number))
}

/// As a counter, the number of the update that a request from outside has made.
pub fn asset_request(asset: &str, request: &str) -> Key {
    key(Kind::AssetRequest, (asset, request))
}

pub fn asset_requests(asset: &str) -> Range<Key> {
    under(key(Kind::AssetRequest, asset))
}

/// What the latest version of a workflow does with an asset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AssetRole {
    Producer = 0,
    Consumer = 1,
}

/// Holds the workflow's stored name.
pub fn asset_use(asset: &str, role: AssetRole, workflow: &str) -> Key {
    key(Kind::AssetUse, (asset, role as u32, workflow))
}

pub fn asset_uses(asset: &str, role: AssetRole) -> Range<Key> {
    under(key(Kind::AssetUse, (asset, role as u32)))
}

/// The [`Trigger`](crate::record::Trigger) of a workflow that names any asset.
pub fn trigger(workflow: &str) -> Key {
    named(Kind::Trigger, workflow)
}

pub fn triggers() -> Range<Key> {
    all(Kind::Trigger)
}
