//! Workflow format, expressions, API types, keys and records of Porpoise.
