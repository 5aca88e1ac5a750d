//! What a store promises to its callers.

mod conformance;
mod copies;
mod pipelines;
