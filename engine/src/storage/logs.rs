//! Attempts' logs, in pieces keyed by their offsets.

use porpoise_schema::{AttemptId, keys, record::CHUNK_BYTES};
use porpoise_store::Transaction;

pub struct LogPiece<'a> {
    pub attempt: AttemptId,
    pub offset: u64,
    pub data: &'a [u8],
}

pub(crate) fn write(tx: &Transaction, piece: &LogPiece) {
    let mut start = piece.offset;
    for chunk in piece.data.chunks(CHUNK_BYTES) {
        let end = start + chunk.len() as u64;
        tx.set(keys::log_piece(piece.attempt, start, end), chunk.to_vec());
        start = end;
    }
}
