//! Records in its account when a request waits for its client, to send a body or to read one.

use std::task::{Context, Poll, ready};
use std::{collections::VecDeque, pin::Pin, sync::Arc};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Method, Request};
use hyper::body::{Frame, Incoming, SizeHint};

use crate::grpc;
use crate::memory::{Account, Change, REQUEST};

/// A client has made progress once it has sent or read this much, so that a trickle counts as standing still.
const STEP_BYTES: usize = 32 << 10;

pub(super) fn watch(request: Request<Incoming>, account: &Arc<Account>) -> Request<Body> {
    if request.method() == Method::GET || request.body().is_end_stream() {
        request.map(|_| Body::empty())
    } else if grpc::is_attach(request.uri()) {
        // It is quiet by nature, and has a limit of its own on silence.
        request.map(Body::new)
    } else {
        request.map(|source| Body::new(RequestBody { source, account: account.clone(), awaited: None }))
    }
}

struct RequestBody {
    source: Incoming,
    account: Arc<Account>,
    /// What has come since the gateway began to wait.
    awaited: Option<usize>,
}

impl RequestBody {
    fn stop_waiting(&mut self) {
        if self.awaited.take().is_some() {
            self.account.change(Change::Receiving(false));
        }
    }
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.source).poll_frame(context);
        match (&polled, self.awaited) {
            (Poll::Pending, None) => {
                self.awaited = Some(0);
                self.account.change(Change::Receiving(true));
            }
            (Poll::Pending, Some(_)) => {}
            (Poll::Ready(Some(Ok(frame))), Some(bytes)) => {
                match bytes + frame.data_ref().map_or(0, Bytes::len) {
                    bytes @ ..STEP_BYTES => self.awaited = Some(bytes),
                    _ => self.stop_waiting(),
                }
            }
            (Poll::Ready(_), _) => self.stop_waiting(),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}

/// A response's body, in slices that count against the budget until the connection has written them.
pub(super) struct ResponseBody {
    source: Body,
    account: Arc<Account>,
    slices: VecDeque<Bytes>,
}

struct Slice {
    data: Bytes,
    account: Arc<Account>,
}

impl ResponseBody {
    pub fn new(source: Body, account: Arc<Account>) -> Self {
        Self { source, account, slices: VecDeque::new() }
    }

    fn queue(&mut self, data: Bytes) {
        self.account.change(Change::Unsent(data.len()));
        let slice = |data| Bytes::from_owner(Slice { data, account: self.account.clone() });
        if data.len() <= STEP_BYTES {
            self.slices.push_back(slice(data));
        } else {
            // Copies, or the last slice would keep all of it in memory.
            self.slices.extend(data.chunks(STEP_BYTES).map(Bytes::copy_from_slice).map(slice));
        }
    }
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.slices.is_empty() {
            let polled =
                REQUEST.sync_scope(self.account.clone(), || Pin::new(&mut self.source).poll_frame(context));
            match ready!(polled).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.queue(data),
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => {}
            }
        }
        Poll::Ready(self.slices.pop_front().map(|slice| Ok(Frame::data(slice))))
    }

    fn is_end_stream(&self) -> bool {
        self.slices.is_empty() && self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let queued = self.slices.iter().map(|slice| slice.len() as u64).sum::<u64>();
        self.source.size_hint().exact().map(|rest| SizeHint::with_exact(rest + queued)).unwrap_or_default()
    }
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for Slice {
    fn drop(&mut self) {
        self.account.change(Change::Sent(self.data.len()));
    }
}
