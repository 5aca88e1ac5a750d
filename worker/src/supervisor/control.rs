//! The supervisor's end of the socket to its worker.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use rustix::net::{RecvFlags, recv};
use rustix::{buffer::spare_capacity, io::Errno};

use super::protocol::{Event, Instruction, InstructionFrame, READ_BYTES, unframe};

pub(super) struct Control {
    socket: UnixStream,
    buffer: Vec<u8>,
    closed: bool,
}

impl Control {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, buffer: Vec::new(), closed: false }
    }

    /// The socket, or `None` once the worker has closed it or died.
    pub fn socket(&self) -> Option<&UnixStream> {
        (!self.closed).then_some(&self.socket)
    }

    /// The next instruction, or `None` once the worker has gone.
    pub fn wait(&mut self) -> io::Result<Option<Instruction>> {
        self.next(RecvFlags::empty())
    }

    /// The next instruction, if all of it has arrived.
    pub fn poll(&mut self) -> io::Result<Option<Instruction>> {
        self.next(RecvFlags::DONTWAIT)
    }

    /// The next instruction, if all of it has been read already.
    pub fn buffered(&mut self) -> io::Result<Option<Instruction>> {
        Ok(unframe(&mut self.buffer)?.and_then(|InstructionFrame { instruction }| instruction))
    }

    /// It waits for the worker if the socket is full, which the few events of a running attempt cannot make it.
    pub fn send(&mut self, event: Event) {
        self.send_all([event]);
    }

    /// With one write, so that the worker wakes once.
    pub fn send_all(&mut self, events: impl IntoIterator<Item = Event>) {
        let frames = Vec::from_iter(events.into_iter().map(Event::frame));
        self.closed |= self.socket.write_all(&frames.concat()).is_err();
    }

    fn next(&mut self, flags: RecvFlags) -> io::Result<Option<Instruction>> {
        while !self.closed {
            if let Some(instruction) = self.buffered()? {
                return Ok(Some(instruction));
            }
            self.buffer.reserve(READ_BYTES);
            match recv(&self.socket, spare_capacity(&mut self.buffer), flags) {
                Ok((0, _)) | Err(Errno::CONNRESET) => self.closed = true,
                Ok(_) | Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }
}
