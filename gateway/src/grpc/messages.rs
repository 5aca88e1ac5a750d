//! Reserves memory for each message of a call before the decoder sets aside the length that it announces.

use axum::{BoxError, body::Body};
use futures::{StreamExt, stream};
use porpoise_proto::MAX_MESSAGE_TO_GATEWAY;
use tonic::Status;

use crate::memory::{self, Reservation};

/// A flag, and the length in four bytes.
const PREFIX_BYTES: usize = 5;

#[derive(Default)]
struct Lengths {
    prefix: Vec<u8>,
    /// Of the message that is arriving.
    left: usize,
}

impl Lengths {
    /// The longest of the messages that `data` begins, if any.
    fn longest(&mut self, mut data: &[u8]) -> Option<usize> {
        let mut longest = None;
        loop {
            let passed = self.left.min(data.len());
            self.left -= passed;
            let Some((&byte, rest)) = data[passed..].split_first() else { return longest };
            data = rest;
            self.prefix.push(byte);
            if let Ok([_, length @ ..]) = <[u8; PREFIX_BYTES]>::try_from(&self.prefix[..]) {
                self.prefix.clear();
                self.left = u32::from_be_bytes(length) as usize;
                longest = longest.max(Some(self.left));
            }
        }
    }
}

/// The memory for one message is held until the next begins, or else until the call ends.
pub(super) fn counted(body: Body) -> Body {
    let Ok(request) = memory::REQUEST.try_get() else { return body };
    let state = (body.into_data_stream(), Lengths::default(), Reservation::default());
    Body::from_stream(stream::try_unfold(state, move |(mut pieces, mut lengths, mut held)| {
        memory::REQUEST.scope(request.clone(), async move {
            let Some(piece) = pieces.next().await.transpose()? else {
                held.keep();
                return Ok::<_, BoxError>(None);
            };
            if let Some(length) = lengths.longest(&piece) {
                held = Reservation::default();
                // The decoder refuses a longer one. It holds the others as they came and as they are decoded.
                if length <= MAX_MESSAGE_TO_GATEWAY {
                    held.grow_to(2 * length).await.map_err(Status::from)?;
                }
            }
            Ok(Some((piece, (pieces, lengths, held))))
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_found_however_the_bytes_are_cut() {
        let message = |length: u32| [&[0], &length.to_be_bytes()[..], &vec![0xff; length as usize]].concat();
        let bytes = [3, 0, 300, 1].map(message).concat();
        let found = |size| {
            let mut lengths = Lengths::default();
            Vec::from_iter(bytes.chunks(size).filter_map(|piece| lengths.longest(piece)))
        };
        assert_eq!([found(1), found(3), found(1000)], [vec![3, 0, 300, 1], vec![3, 0, 300, 1], vec![300]]);
    }
}
