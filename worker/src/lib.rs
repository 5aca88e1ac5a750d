//! The Porpoise worker: session, load gate, process supervision and task types.
