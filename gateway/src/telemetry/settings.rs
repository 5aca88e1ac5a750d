//! Which OTLP exporters the `OTEL_*` variables ask for. The exporters read the rest of those themselves.

use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{Resource, trace::SpanExporter as _};
use tonic::transport::ClientTlsConfig;

pub(crate) struct Otlp {
    pub(super) resource: Resource,
    pub(super) spans: Option<SpanExporter>,
    pub(super) metrics: Option<MetricExporter>,
}

enum Transport {
    Http,
    Grpc,
    GrpcWithTls,
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// `None` if the signal, which is `TRACES` or `METRICS`, is off.
fn transport(signal: &str) -> Result<Option<Transport>, String> {
    let word = |name: &str| variable(name).map(|value| value.trim().to_lowercase());
    let setting = |name| {
        word(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| word(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_disabled = word("OTEL_SDK_DISABLED").is_some_and(|it| it == "true");
    let is_chosen = word(&format!("OTEL_{signal}_EXPORTER"))
        .is_none_or(|names| names.split(',').any(|it| it.trim() == "otlp"));
    let Some(endpoint) = setting("ENDPOINT").filter(|_| is_chosen && !is_disabled) else { return Ok(None) };
    let is_plain = endpoint.starts_with("http://");
    let has_scheme = is_plain || endpoint.starts_with("https://");
    match setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") if has_scheme => Ok(Some(Transport::Http)),
        None | Some("http/protobuf") => {
            Err("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://".into())
        }
        Some("grpc") if is_plain || !has_scheme && setting("INSECURE").is_some_and(|it| it == "true") => {
            Ok(Some(Transport::Grpc))
        }
        Some("grpc") => Ok(Some(Transport::GrpcWithTls)),
        Some(other) => Err(format!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}: use http/protobuf or grpc")),
    }
}

/// The two exporters' builders share no trait.
macro_rules! exporter {
    ($type:ty, $signal:literal) => {
        transport($signal)?
            .map(|transport| match transport {
                Transport::Http => <$type>::builder().with_http().build(),
                Transport::Grpc => <$type>::builder().with_tonic().build(),
                Transport::GrpcWithTls => <$type>::builder()
                    .with_tonic()
                    .with_tls_config(ClientTlsConfig::new().with_native_roots())
                    .build(),
            })
            .transpose()
            .map_err(|error| error.to_string())?
    };
}

impl Otlp {
    pub(crate) fn from_env() -> Result<Self, String> {
        let resource = resource();
        let mut spans = exporter!(SpanExporter, "TRACES");
        spans.iter_mut().for_each(|spans| spans.set_resource(&resource));
        Ok(Self { resource, spans, metrics: exporter!(MetricExporter, "METRICS") })
    }
}

/// What the variables say wins.
fn resource() -> Resource {
    let given = Resource::builder().build();
    let defaults = [
        KeyValue::new("service.name", "porpoise"),
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        // Each gateway counts for itself.
        KeyValue::new("service.instance.id", hex::encode(rand::random::<[u8; 8]>())),
    ];
    let given = given.iter().filter(|(_, value)| !value.as_str().starts_with("unknown_service"));
    let given = given.map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty().with_attributes(defaults).with_attributes(given).build()
}
