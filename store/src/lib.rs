//! The ordered, transactional key-value store under Porpoise.
