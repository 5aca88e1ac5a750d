//! A worker and a gateway that cannot work with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use porpoise_worker::{Config, Error};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::{Routes, interceptor::InterceptedService};
use tonic::transport::{Server, server::TcpIncoming};

fn refusing_gateway(calls: Arc<AtomicUsize>) -> String {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let service = InterceptedService::new(Routes::default(), move |_| {
        calls.fetch_add(1, SeqCst);
        Err(Status::failed_precondition("upgrade the worker"))
    });
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    url
}

#[tokio::test]
async fn a_new_worker_ends_with_the_reason_once_every_gateway_has_refused_its_version() {
    let calls = [Arc::<AtomicUsize>::default(), Arc::default()];
    let config = Config::new(calls.clone().map(refusing_gateway).into(), "token".into());
    let ended = porpoise_worker::run(config, CancellationToken::new(), CancellationToken::new()).await;
    assert!(
        matches!(&ended, Err(Error::Refused { message, .. }) if message == "upgrade the worker"),
        "{ended:?}"
    );
    assert_eq!(calls.map(|calls| calls.load(SeqCst)), [1, 1]);
}
