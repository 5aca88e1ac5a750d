//! The name module.
