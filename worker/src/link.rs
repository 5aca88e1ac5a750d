//! Connections to gateways.

use std::{error::Error as _, time::Duration};

use futures::{StreamExt, TryFutureExt, stream::BoxStream};
use porpoise_proto::{
    AttachRequest, AttachResponse, Hello, MAX_MESSAGE_TO_WORKER, attach_request,
    dispatch_service_client::DispatchServiceClient,
};
use porpoise_tls::Trust;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Uri};
use tonic::{Code, Request, Status, metadata::AsciiMetadataValue};

use crate::{config::Config, error::Error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);

pub(crate) type Client = DispatchServiceClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
pub(crate) struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// The connection for logs and files, which is apart from the stream's so that they cannot delay a
/// heartbeat. It is replaced whenever the stream is.
#[derive(Clone)]
pub(crate) struct SideChannel {
    pub client: Client,
    pub session: [u8; 16],
}

pub(crate) struct Gateways {
    endpoints: Vec<Endpoint>,
    bearer: Bearer,
}

impl Gateways {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let mut bearer = AsciiMetadataValue::try_from(format!("Bearer {}", config.token))
            .map_err(|_| Error::Config("the token holds a line break or another control character".into()))?;
        bearer.set_sensitive(true);
        let own = config.ca_cert.as_deref().map(Trust::file).transpose();
        let mut trust = own.map_err(|why| Error::Config(format!("--ca-cert: {why}")))?;
        let endpoints = config.urls.iter().map(|url| endpoint(url, &mut trust)).collect::<Result<_, _>>()?;
        Ok(Self { endpoints, bearer: Bearer(bearer) })
    }

    /// A client with a connection of its own, made when it is first used.
    pub fn client(&self, gateway: usize) -> Client {
        DispatchServiceClient::with_interceptor(self.endpoints[gateway].connect_lazy(), self.bearer.clone())
            .max_decoding_message_size(MAX_MESSAGE_TO_WORKER)
    }

    pub fn attach(&self, gateway: usize, hello: Hello) -> Stream {
        let mut client = self.client(gateway);
        // The session sends only what its slots and its timers allow, and drops a stalled stream.
        let (requests, queued) = mpsc::unbounded_channel();
        let opened =
            async move { Ok(client.attach(UnboundedReceiverStream::new(queued)).await?.into_inner()) };
        let stream = Stream { requests, responses: opened.try_flatten_stream().boxed() };
        stream.send(attach_request::Message::Hello(hello));
        stream
    }
}

/// The system's roots are loaded only once a URL needs them.
fn endpoint(url: &str, trust: &mut Option<Trust>) -> Result<Endpoint, Error> {
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let uri = uri.ok_or_else(|| Error::Config(format!("--url {url:?} is not an http:// or https:// URL")))?;
    let secure = uri.scheme_str() == Some("https");
    let endpoint = Endpoint::from(uri)
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE);
    if !secure {
        return Ok(endpoint);
    }
    let verifier = trust.get_or_insert_with(Trust::system).verifier();
    endpoint.tls_config_with_verifier(ClientTlsConfig::new(), verifier).map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        Error::Config(format!("cannot set up TLS for --url {url}: {cause}"))
    })
}

/// One `Attach` call. Dropping it closes its connection.
pub(crate) struct Stream {
    requests: mpsc::UnboundedSender<AttachRequest>,
    responses: BoxStream<'static, Result<AttachResponse, Status>>,
}

impl Stream {
    /// A failure shows in [`receive`](Self::receive).
    pub fn send(&self, message: attach_request::Message) {
        let _ = self.requests.send(AttachRequest { message: Some(message) });
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<AttachResponse, Status> {
        self.responses.next().await.unwrap_or_else(|| Err(Status::unavailable("it closed the stream")))
    }
}

/// Whether the gateway has turned the worker away, as opposed to being out of reach.
pub(crate) fn is_refusal(status: &Status) -> bool {
    matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument)
}

/// Whether a call on the side connection is worth repeating. A broken connection shows as one of several
/// codes, so it is the permanent ones that are listed.
fn is_transient(status: &Status) -> bool {
    let permanent = [Code::NotFound, Code::DataLoss, Code::Unimplemented, Code::FailedPrecondition];
    !is_refusal(status) && !permanent.contains(&status.code())
}

/// Repeats a call until a gateway answers it, moving to each new connection. Drop it to give up.
pub(crate) async fn retry<T, F: Future<Output = Result<T, Status>>>(
    mut side: watch::Receiver<SideChannel>,
    call: impl Fn(SideChannel) -> F,
) -> Result<T, Status> {
    loop {
        let current = side.borrow_and_update().clone();
        tokio::select! {
            answer = call(current) => match answer {
                Err(status) if is_transient(&status) => tokio::time::sleep(RETRY).await,
                answer => return answer,
            },
            Ok(()) = side.changed() => {}
        }
    }
}

/// The innermost cause, since the outer ones say only "transport error".
pub(crate) fn describe(status: &Status) -> String {
    status
        .source()
        .map_or_else(|| status.message().to_owned(), |cause| porpoise_tls::root_cause(cause, "--ca-cert"))
}
