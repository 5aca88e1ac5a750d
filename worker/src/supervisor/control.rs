//! The supervisor's end of the socket to its worker.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use porpoise_proto::Report;
use rustix::net::{RecvFlags, recv};
use rustix::{buffer::spare_capacity, io::Errno};

use super::protocol::{Batched, Event, Instruction, InstructionFrame, READ_BYTES, unframe};

pub(super) struct Control {
    socket: UnixStream,
    buffer: Vec<u8>,
    closed: bool,
    /// During a batch, the reports so far.
    batch: Option<Vec<Report>>,
}

impl Control {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, buffer: Vec::new(), closed: false, batch: None }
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
        let batched = self.batch.take().map(|reports| Event::Batched(Batched { reports, resident: None }));
        let frames = Vec::from_iter(batched.into_iter().chain(events).map(Event::frame));
        self.closed |= self.socket.write_all(&frames.concat()).is_err();
    }

    /// From now on reports can be held. Any event sends them first, and makes the call in hand an ordinary one.
    pub fn begin_batch(&mut self) {
        self.batch = Some(Vec::new());
    }

    pub fn held_reports(&mut self) -> Option<&mut Vec<Report>> {
        self.batch.as_mut()
    }

    /// Makes the call in hand an ordinary one, which the worker can stop.
    pub fn leave_batch(&mut self) {
        if self.batch.is_some() {
            self.send_all([]);
        }
    }

    /// For a batch that has no call in hand.
    pub fn end_batch(&mut self, resident: u64) {
        let reports = self.batch.take().unwrap_or_default();
        self.send(Event::Batched(Batched { reports, resident: Some(resident) }));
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
