//! One OTLP request with spans, and what its answer means for them.
//!
//! The exporter of `opentelemetry-otlp` tells neither whether a failure may be tried again nor of a partial
//! success, and stored spans must be kept or deleted by that.

use std::{error::Error, io::Read, time::Duration};

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use flate2::{Compression, read::GzEncoder};
use http_body_util::{BodyExt, Limited};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse, trace_service_client::TraceServiceClient,
};
use opentelemetry_proto::transform::{
    common::tonic::ResourceAttributesWithSchema, trace::tonic::group_spans_by_resource_and_scope,
};
use opentelemetry_sdk::{Resource, trace::SpanData};
use prost::Message;
use tonic::{Code, Request, Status, codec::CompressionEncoding, metadata::MetadataMap, transport::Channel};
use tonic_types::StatusExt;

/// As much as gRPC takes.
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) enum Transport {
    /// With the signal's own URL.
    Http(reqwest::Client, String),
    Grpc(Channel),
}

pub(super) struct Collector {
    transport: Transport,
    headers: HeaderMap,
    compresses: bool,
    resource: ResourceAttributesWithSchema,
}

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    /// None of the spans may be sent again. It took all but `rejected` of them, and may say why or give a warning.
    Final { rejected: u64, why: String },
    /// They may be, though not before `after`.
    Later { after: Duration, why: String },
}

impl Collector {
    pub fn new(transport: Transport, headers: HeaderMap, compresses: bool, resource: &Resource) -> Self {
        Self { transport, headers, compresses, resource: resource.into() }
    }

    pub async fn send(&self, spans: Vec<SpanData>) -> Answer {
        let resource_spans = group_spans_by_resource_and_scope(spans, &self.resource);
        let request = ExportTraceServiceRequest { resource_spans };
        match &self.transport {
            Transport::Http(client, url) => self
                .post(client.post(url), request.encode_to_vec())
                .await
                .unwrap_or_else(|error| unanswered(&*error)),
            Transport::Grpc(channel) => {
                let mut client =
                    TraceServiceClient::new(channel.clone()).accept_compressed(CompressionEncoding::Gzip);
                if self.compresses {
                    client = client.send_compressed(CompressionEncoding::Gzip);
                }
                let metadata = MetadataMap::from_headers(self.headers.clone());
                let response =
                    client.export(Request::from_parts(metadata, Default::default(), request)).await;
                response.map_or_else(|status| of_grpc(&status), |it| taken(it.into_inner()))
            }
        }
    }

    async fn post(
        &self,
        request: reqwest::RequestBuilder,
        mut body: Vec<u8>,
    ) -> Result<Answer, Box<dyn Error>> {
        let mut request =
            request.header(CONTENT_TYPE, "application/x-protobuf").headers(self.headers.clone());
        if self.compresses {
            GzEncoder::new(&*std::mem::take(&mut body), Compression::default()).read_to_end(&mut body)?;
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let response = request.body(body).send().await.map_err(reqwest::Error::without_url)?;
        let (head, body) = axum::http::Response::from(response).into_parts();
        // The status decides, so a body that cannot be had counts as empty.
        let body =
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.map(|it| it.to_bytes()).unwrap_or_default();
        Ok(of_http(head.status, &head.headers, &body, Timestamp::now()))
    }
}

fn taken(response: ExportTraceServiceResponse) -> Answer {
    let part = response.partial_success.unwrap_or_default();
    Answer::Final { rejected: part.rejected_spans.try_into().unwrap_or(0), why: part.error_message }
}

fn refused(why: String) -> Answer {
    Answer::Final { rejected: u64::MAX, why }
}

fn unanswered(error: &(dyn Error + 'static)) -> Answer {
    let why = porpoise_tls::root_cause(error, "OTEL_EXPORTER_OTLP_CERTIFICATE");
    Answer::Later { after: Duration::ZERO, why }
}

fn of_http(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Answer {
    if status.is_success() {
        return taken(Message::decode(body).unwrap_or_default());
    }
    let why = format!("{status}: {}", tonic_types::Status::decode(body).unwrap_or_default().message);
    let why = why.trim_end_matches([':', ' ']).to_owned();
    if !matches!(status.as_u16(), 429 | 502..=504) {
        return refused(why);
    }
    let after = headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()).and_then(|text| {
        let until = || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok();
        text.parse().ok().map(Duration::from_secs).or_else(until)
    });
    Answer::Later { after: after.unwrap_or_default(), why }
}

fn of_grpc(status: &Status) -> Answer {
    // It was made here, of a connection's failure, and has any code.
    if status.source().is_some() {
        return unanswered(status);
    }
    let (advice, why) =
        (status.get_details_retry_info(), format!("{:?}: {}", status.code(), status.message()));
    let may_retry = match status.code() {
        Code::Cancelled | Code::DeadlineExceeded | Code::Aborted => true,
        Code::OutOfRange | Code::Unavailable | Code::DataLoss => true,
        Code::ResourceExhausted => advice.is_some(),
        _ => false,
    };
    if may_retry {
        Answer::Later { after: advice.and_then(|it| it.retry_delay).unwrap_or_default(), why }
    } else {
        refused(why)
    }
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    fn wait(answer: Answer) -> Option<u64> {
        if let Answer::Later { after, .. } = answer { Some(after.as_secs()) } else { None }
    }

    #[test]
    fn only_what_the_protocol_allows_is_sent_again_and_no_sooner_than_asked() {
        let http = |status: u16, after: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, after.parse().unwrap())]);
            wait(of_http(status.try_into().unwrap(), &headers, b"", "2030-01-01T00:00:00Z".parse().unwrap()))
        };
        assert_eq!(
            Vec::from_iter((200..600).filter(|&status| http(status, "").is_some())),
            [429, 502, 503, 504]
        );
        let afters = ["7", "Tue, 01 Jan 2030 00:01:00 GMT", "Mon, 31 Dec 2029 00:00:00 GMT", "soon"];
        assert_eq!(afters.map(|after| http(429, after)), [7, 60, 0, 0].map(Some));

        let retried = (1..=16).filter(|&code| wait(of_grpc(&Status::new(Code::from(code), ""))).is_some());
        assert_eq!(Vec::from_iter(retried), [1, 4, 10, 11, 14, 15]);
        let advice = ErrorDetails::with_retry_info(Some(Duration::from_secs(9)));
        assert_eq!(wait(of_grpc(&Status::with_error_details(Code::ResourceExhausted, "", advice))), Some(9));
        assert_eq!(wait(of_grpc(&Status::from_error(std::io::Error::other("cut").into()))), Some(0));
    }
}
