//! The units module.
