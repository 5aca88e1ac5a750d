//! The supervisor's end of the socket to its worker.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use rustix::net::{RecvFlags, recv};
use rustix::{buffer::spare_capacity, io::Errno};

use super::protocol::{Event, Instruction, InstructionFrame, unframe};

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

    /// It waits for the worker if the socket is full, which the few job ids of a running attempt cannot make it.
    pub fn send(&mut self, event: Event) {
        self.closed |= self.socket.write_all(&event.frame()).is_err();
    }

    fn next(&mut self, flags: RecvFlags) -> io::Result<Option<Instruction>> {
        while !self.closed {
            if let Some(InstructionFrame { instruction }) = unframe(&mut self.buffer)? {
                return Ok(instruction);
            }
            self.buffer.reserve(16 << 10);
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
