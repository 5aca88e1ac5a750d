//! An OTLP receiver for both protocols on one loopback port, built on the official protobuf definitions.

use std::{collections::BTreeSet, io, sync::Arc};

use axum::{Router, body::Bytes, extract::State, http::StatusCode, routing::post};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
pub use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::oneshot;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig, server::TcpIncoming};
use tonic::{Code, Request, Response, Status};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Keeps,
    /// It decodes spans, and keeps only their number.
    Counts,
    /// For now, so that it may be asked again.
    Refuses,
    RefusesForGood,
    /// It answers with a partial success, in which one span is rejected.
    RejectsOne,
    /// It never answers.
    Hangs,
}

#[derive(Default)]
struct Received {
    mode: Mode,
    spans: Vec<Span>,
    count: usize,
    services: BTreeSet<String>,
    metrics: BTreeSet<String>,
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Received>>);

/// In PEM: a collector's own certificate and key, and the certificates of the clients that it admits.
pub struct MutualTls<'a> {
    pub chain: &'a str,
    pub key: &'a str,
    pub clients: &'a str,
}

/// It stops on drop.
pub struct Collector {
    pub url: String,
    inbox: Inbox,
    _stop: oneshot::Sender<()>,
}

/// The value of a text or a number.
pub fn attribute(attributes: &[KeyValue], name: &str) -> Option<String> {
    match attributes.iter().find(|it| it.key == name)?.value.clone()?.value? {
        Value::StringValue(text) => Some(text),
        Value::IntValue(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Collector {
    pub fn start(mode: Mode) -> io::Result<Self> {
        Self::start_with(mode, None)
    }

    pub fn start_with(mode: Mode, tls: Option<&MutualTls>) -> io::Result<Self> {
        let tls = tls.map(|it| {
            ServerTlsConfig::new()
                .identity(Identity::from_pem(it.chain, it.key))
                .client_ca_root(Certificate::from_pem(it.clients))
        });
        let inbox = Inbox(Arc::new(Mutex::new(Received { mode, ..Received::default() })));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let (url, (stop, stopped)) =
            (format!("{scheme}://{}", listener.local_addr()?), oneshot::channel::<()>());
        let grpc = tonic::service::Routes::new(TraceServiceServer::new(inbox.clone()))
            .add_service(MetricsServiceServer::new(inbox.clone()));
        let http = Router::new().route("/v1/traces", post(traces)).route("/v1/metrics", post(metrics));
        let router = grpc.into_axum_router().merge(http.with_state(inbox.clone()));
        let server = tls.into_iter().try_fold(Server::builder().accept_http1(true), Server::tls_config);
        let mut server = server.map_err(io::Error::other)?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?).with_nodelay(Some(true));
                tokio::select! {
                    served = server.add_routes(router.into()).serve_with_incoming(incoming) => served.map_err(io::Error::other),
                    _ = stopped => Ok(()),
                }
            })
        });
        Ok(Self { url, inbox, _stop: stop })
    }

    pub fn set_mode(&self, mode: Mode) {
        self.inbox.0.lock().mode = mode;
    }

    /// One that has come twice is here once.
    pub fn spans(&self) -> Vec<Span> {
        let mut seen = BTreeSet::new();
        self.inbox.0.lock().spans.iter().filter(|span| seen.insert(span.span_id.clone())).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.inbox.0.lock().count
    }

    pub fn services(&self) -> BTreeSet<String> {
        self.inbox.0.lock().services.clone()
    }

    /// Their names.
    pub fn metrics(&self) -> BTreeSet<String> {
        self.inbox.0.lock().metrics.clone()
    }
}

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let mode = self.0.lock().mode;
        match mode {
            Mode::Hangs => return std::future::pending().await,
            Mode::Refuses => return Err(Status::unavailable("it refuses")),
            Mode::RefusesForGood => return Err(Status::invalid_argument("no such tenant")),
            Mode::Keeps | Mode::Counts | Mode::RejectsOne => {}
        }
        let received = &mut *self.0.lock();
        for group in request.into_inner().resource_spans {
            received.services.extend(group.resource.and_then(|it| attribute(&it.attributes, "service.name")));
            for scope in group.scope_spans {
                received.count += scope.spans.len();
                received.spans.extend(scope.spans.into_iter().filter(|_| mode == Mode::Keeps));
            }
        }
        let part = ExportTracePartialSuccess { rejected_spans: 1, error_message: "one is too old".into() };
        Ok(Response::new(ExportTraceServiceResponse {
            partial_success: (mode == Mode::RejectsOne).then_some(part),
        }))
    }
}

#[tonic::async_trait]
impl MetricsService for Inbox {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request.into_inner().resource_metrics.into_iter().flat_map(|group| group.scope_metrics);
        self.0.lock().metrics.extend(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name));
        Ok(Response::new(Default::default()))
    }
}

async fn traces(State(inbox): State<Inbox>, body: Bytes) -> Result<Vec<u8>, StatusCode> {
    let request = Request::new(Message::decode(body).map_err(|_| StatusCode::BAD_REQUEST)?);
    match TraceService::export(&inbox, request).await {
        Ok(response) => Ok(response.into_inner().encode_to_vec()),
        Err(status) if status.code() == Code::Unavailable => Err(StatusCode::SERVICE_UNAVAILABLE),
        Err(_) => Err(StatusCode::BAD_REQUEST),
    }
}

async fn metrics(State(inbox): State<Inbox>, body: Bytes) -> Result<(), StatusCode> {
    let request = Request::new(Message::decode(body).map_err(|_| StatusCode::BAD_REQUEST)?);
    MetricsService::export(&inbox, request).await.map(drop).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}
