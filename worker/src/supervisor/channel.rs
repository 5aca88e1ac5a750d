//! What a supervisor and its host say to each other, on a socket that is the host's standard input.
//!
//! A host is a process that takes calls one at a time: [`host.py`](../executors/function/host.py) or a
//! [runner](crate::runner). It exits when the socket closes. Each message is its length, as four bytes with the lowest
//! first, and then its content.
//!
//! A request holds the name and the value of each variable and then an empty name, all closed by NUL, and then what the
//! task's type wrote. A reply is one of the letters below and what goes with it. They are plain enough for Python to
//! read and write without a library.

use std::os::unix::{ffi::OsStrExt, net::UnixStream};
use std::{ffi::OsStr, io, iter};

use porpoise_proto::{MAX_OUTPUTS_BYTES, Outcome, Report};
use prost::Message;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustix::{buffer::spare_capacity, io::Errno};

use super::protocol::{Event, EventFrame, READ_BYTES, take_frame};
use crate::report::ended;

/// A new host has loaded its code, and this is its process id in decimal. It waits for an empty message.
pub(crate) const READY: u8 = b'Y';
/// It loaded its code under other variables, so the call needs a new host.
const STALE: u8 = b'S';
/// The call in hand is its last.
pub(crate) const LAST: u8 = b'L';
/// The call's outputs, as JSON.
const SUCCEEDED: u8 = b'O';
/// Why the call fails.
const FAILED: u8 = b'F';
/// The code that it gave `sys.exit`, as one byte, and then why it fails. The code may be its `skip_code`.
const EXITED: u8 = b'X';
/// An [`EventFrame`].
const EVENT: u8 = b'E';

/// A longer reply is not a host's, but that of a task that has written to the socket.
const MAX_REPLY_BYTES: usize = 4 * MAX_OUTPUTS_BYTES;

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(super) enum Reply {
    Ready(i32),
    Stale,
    Last,
    Event(Event),
}

impl Reply {
    fn parse(message: &[u8]) -> Option<Self> {
        let (&letter, content) = message.split_first()?;
        Some(match letter {
            READY => Self::Ready(str::from_utf8(content).ok()?.parse().ok()?),
            STALE => Self::Stale,
            LAST => Self::Last,
            SUCCEEDED => Self::Event(Event::Ended(Report {
                outputs_json: content.into(),
                ..ended(Outcome::Succeeded, "")
            })),
            FAILED => Self::Event(Event::Ended(ended(Outcome::Failed, String::from_utf8_lossy(content)))),
            EXITED => {
                let (&code, reason) = content.split_first()?;
                let failed = ended(Outcome::Failed, String::from_utf8_lossy(reason));
                Self::Event(Event::Ended(Report { exit_code: Some(code.into()), ..failed }))
            }
            EVENT => Self::Event(EventFrame::decode(content).ok()?.event?),
            _ => return None,
        })
    }
}

pub(crate) fn reply(letter: u8, content: &[u8]) -> Vec<u8> {
    message([&[letter], content])
}

pub(crate) fn event_reply(event: Event) -> Vec<u8> {
    reply(EVENT, &EventFrame { event: Some(event) }.encode_to_vec())
}

pub(super) fn request(variables: &[(&OsStr, &OsStr)], body: &[u8]) -> Vec<u8> {
    let variables =
        variables.iter().flat_map(|(name, value)| [name.as_bytes(), b"\0", value.as_bytes(), b"\0"]);
    message(variables.chain([b"\0", body]))
}

/// The variables of a request, and its body.
pub(crate) fn parse_request(mut request: &[u8]) -> (Vec<(String, String)>, &[u8]) {
    let mut next = || {
        let (text, rest) = request.split_at(request.iter().position(|&byte| byte == 0)?);
        request = &rest[1..];
        Some(String::from_utf8_lossy(text).into_owned())
    };
    let variables = iter::from_fn(|| Some((next().filter(|name| !name.is_empty())?, next()?))).collect();
    (variables, request)
}

pub(super) fn message<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    bytes.extend([0; 4]);
    parts.into_iter().for_each(|part| bytes.extend(part));
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// The supervisor's end. It never waits, since a host may never read. A script's is closed from the start.
#[derive(Default)]
pub(super) struct Channel {
    socket: Option<UnixStream>,
    outgoing: Vec<u8>,
    sent: usize,
    incoming: Vec<u8>,
}

impl Channel {
    pub fn new(socket: Option<UnixStream>) -> Self {
        Self { socket, ..Self::default() }
    }

    pub fn socket(&self) -> Option<&UnixStream> {
        self.socket.as_ref()
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    pub fn is_sending(&self) -> bool {
        self.sent < self.outgoing.len()
    }

    /// The host must have taken the message before.
    pub fn send(&mut self, message: Vec<u8>) {
        (self.outgoing, self.sent) = (message, 0);
        self.flush();
    }

    pub fn flush(&mut self) {
        let Some(socket) = self.socket.as_ref().filter(|_| self.is_sending()) else { return };
        match send(socket, &self.outgoing[self.sent..], SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) => self.sent += sent,
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The host has gone, and its exit status will say why.
            Err(_) => self.sent = self.outgoing.len(),
        }
        if !self.is_sending() {
            (self.outgoing, self.sent) = (Vec::new(), 0);
        }
    }

    /// Takes in what has arrived, and says whether anything had.
    pub fn read(&mut self) -> io::Result<bool> {
        let Some(socket) = &self.socket else { return Ok(false) };
        self.incoming.reserve(READ_BYTES);
        match recv(socket, spare_capacity(&mut self.incoming), RecvFlags::DONTWAIT) {
            Ok((0, _)) | Err(Errno::CONNRESET) => self.socket = None,
            Ok(_) if self.incoming.len() > MAX_REPLY_BYTES => self.close(),
            Ok(_) => return Ok(true),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(false)
    }

    /// The next of those that have been read. After a malformed one there are no more.
    pub fn next_reply(&mut self) -> Option<Reply> {
        let reply = take_frame(&mut self.incoming, Reply::parse)?;
        if reply.is_none() {
            self.close();
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_keeps_empty_values_and_any_body() {
        let variables = [("a", ""), ("b", "x=y")];
        let sent = request(&variables.map(|(name, value)| (name.as_ref(), value.as_ref())), b"\0\x01\0");
        let (read, body) = parse_request(&sent[4..]);
        assert_eq!(read, variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        assert_eq!(body, b"\0\x01\0");
    }
}
