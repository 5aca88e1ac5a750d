//! The HTTP API, gRPC dispatch and background loops of Porpoise.
