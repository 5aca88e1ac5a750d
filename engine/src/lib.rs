//! The scheduling rules of Porpoise and the transactions that apply them.
