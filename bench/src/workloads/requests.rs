//! The workload `http`, and the server that its tasks call.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::Full;
use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::de::IgnoredAny;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::basic::rate;
use crate::error::Result;
use crate::load::{Load, Scheduler};
use crate::report::Sample;
use crate::schedulers::Porpoise;
use crate::shape::{DIAMOND, Shape};
use crate::system::{Setup, System};

pub async fn http(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let shape = Shape::requests(&DIAMOND, &format!("http://{}/", listener.local_addr()?));
    let (requests, mut server) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    server.spawn(serve(listener, requests.clone()));

    let mut porpoise = Porpoise::new(system, setup);
    porpoise.launch(&shape).await?;
    let figures = tokio::select! {
        figures = rate(&porpoise, &shape, load) => figures?,
        Some(Ok(Err(error))) = server.join_next() => return Err(error),
    };
    let runs = system.connect(0).await?.list::<IgnoredAny>("/v1/runs").await?.len();
    match requests.load(Relaxed) {
        count if count == runs * shape.tasks() => Ok(Sample::all(figures)),
        count => Err(format!("{runs} runs of {} tasks made {count} requests", shape.tasks()).into()),
    }
}

/// Counts each request, and answers it with a number.
async fn serve(listener: TcpListener, requests: Arc<AtomicUsize>) -> Result<Infallible> {
    loop {
        let (stream, requests) = (listener.accept().await?.0, requests.clone());
        let service = service_fn(move |_| {
            requests.fetch_add(1, Relaxed);
            async { Ok::<_, Infallible>(Response::new(Full::new(Bytes::from_static(b"1")))) }
        });
        // A broken connection fails its task.
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
