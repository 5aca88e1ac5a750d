//! Where the `OTEL_*` variables say that each signal goes, and how it gets there.

use std::{str::FromStr, time::Duration};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use percent_encoding::percent_decode_str;
use porpoise_tls::{Identity, Trust};
use tonic::transport::{ClientTlsConfig, Endpoint};

use super::collector::{Collector, Transport};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Otlp {
    pub(super) resource: Resource,
    pub(super) spans: Option<Collector>,
    pub(super) metrics: Option<MetricExporter>,
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn number<T: FromStr>(name: &str) -> Option<T> {
    variable(name)?.parse().ok()
}

/// `TRACES` or `METRICS`.
#[derive(Clone, Copy)]
struct Signal(&'static str);

impl Signal {
    /// The signal's own variable, or else the general one: its name and its value.
    fn setting(self, name: &str) -> Option<(String, String)> {
        let names = [format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0), format!("OTEL_EXPORTER_OTLP_{name}")];
        names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
    }

    fn lowercase(self, name: &str) -> Option<String> {
        self.setting(name).map(|(_, value)| value.to_lowercase())
    }

    fn is_on(self) -> bool {
        let lowercase = |name: &str| variable(name).map(|value| value.to_lowercase());
        lowercase("OTEL_SDK_DISABLED").is_none_or(|it| it != "true")
            && lowercase(&format!("OTEL_{}_EXPORTER", self.0))
                .is_none_or(|names| names.split(',').any(|it| it.trim() == "otlp"))
    }

    /// `None` if the signal is off.
    fn transport(self) -> Result<Option<Transport>, String> {
        let Some((name, endpoint)) = self.setting("ENDPOINT").filter(|_| self.is_on()) else {
            return Ok(None);
        };
        let timeout = self.lowercase("TIMEOUT").and_then(|it| it.parse().ok());
        let timeout = timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let scheme = endpoint.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let is_insecure = self.lowercase("INSECURE").is_some_and(|it| it == "true");
        let transport = match (self.lowercase("PROTOCOL").as_deref(), scheme.as_deref()) {
            (None | Some("http/protobuf"), Some(scheme @ ("http" | "https"))) => {
                let url = match name.contains(self.0) {
                    true => endpoint,
                    false => format!("{}/v1/{}", endpoint.trim_end_matches('/'), self.0.to_lowercase()),
                };
                reqwest::Url::parse(&url).map_err(|error| format!("{name}: {error}"))?;
                Transport::Http(self.client(scheme == "https", timeout)?, url)
            }
            (None | Some("http/protobuf"), _) => {
                return Err(format!("{name} must start with http:// or https://"));
            }
            (Some("grpc"), _) => {
                let scheme = scheme.as_deref().unwrap_or(if is_insecure { "http" } else { "https" });
                let address = endpoint.split_once("://").map_or(&*endpoint, |(_, address)| address);
                let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
                    .map_err(|error| format!("{name}: {error}"))?;
                let endpoint = if scheme == "https" { self.secure(endpoint)? } else { endpoint };
                Transport::Grpc(endpoint.timeout(timeout).connect_timeout(timeout).connect_lazy())
            }
            (Some(other), _) => {
                return Err(format!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}: use http/protobuf or grpc"));
            }
        };
        Ok(Some(transport))
    }

    fn client(self, is_secure: bool, timeout: Duration) -> Result<reqwest::Client, String> {
        let builder = reqwest::Client::builder()
            .timeout(timeout)
            .user_agent(concat!("porpoise/", env!("CARGO_PKG_VERSION")));
        let builder = match is_secure {
            true => builder.tls_backend_preconfigured(self.trust()?.http(self.identity()?)),
            false => builder.tls_certs_only([]),
        };
        builder.build().map_err(|error| error.to_string())
    }

    fn secure(self, endpoint: Endpoint) -> Result<Endpoint, String> {
        let tls = self.identity()?.into_iter().fold(ClientTlsConfig::new(), |tls, own| {
            tls.identity(tonic::transport::Identity::from_pem(own.chain_pem, own.key_pem))
        });
        endpoint.tls_config_with_verifier(tls, self.trust()?.verifier()).map_err(|error| {
            let cause = porpoise_tls::root_cause(&error, "OTEL_EXPORTER_OTLP_CERTIFICATE");
            format!("cannot use the client certificate over gRPC, which needs X.509 version 3: {cause}")
        })
    }

    fn trust(self) -> Result<Trust, String> {
        match self.setting("CERTIFICATE") {
            Some((name, path)) => Trust::file(path.as_ref()).map_err(|error| format!("{name}: {error}")),
            None => Ok(Trust::system()),
        }
    }

    fn identity(self) -> Result<Option<Identity>, String> {
        match (self.setting("CLIENT_CERTIFICATE"), self.setting("CLIENT_KEY")) {
            (None, None) => Ok(None),
            (Some((name, chain)), Some((_, key))) => Identity::read(chain.as_ref(), key.as_ref())
                .map(Some)
                .map_err(|error| format!("{name} and its key: {error}")),
            (Some((name, _)), None) => Err(format!("{name} needs OTEL_EXPORTER_OTLP_CLIENT_KEY")),
            (None, Some((name, _))) => Err(format!("{name} needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE")),
        }
    }

    /// A pair that is malformed is passed over, as the exporter of metrics does.
    fn headers(self) -> HeaderMap {
        let header = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            let value = Vec::from_iter(percent_decode_str(value.trim()));
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value).ok()?))
        };
        self.setting("HEADERS").iter().flat_map(|(_, list)| list.split(',')).filter_map(header).collect()
    }
}

impl Otlp {
    pub(crate) fn from_env() -> Result<Self, String> {
        let (resource, traces) = (resource(), Signal("TRACES"));
        let compresses = traces.lowercase("COMPRESSION").is_some_and(|it| it == "gzip");
        let spans = traces.transport()?.map(|it| Collector::new(it, traces.headers(), compresses, &resource));
        // The exporter reads the rest of its variables itself.
        let metrics = Signal("METRICS").transport()?.map(|transport| match transport {
            Transport::Http(client, _) => {
                MetricExporter::builder().with_http().with_http_client(client).build()
            }
            Transport::Grpc(channel) => MetricExporter::builder().with_tonic().with_channel(channel).build(),
        });
        Ok(Self { resource, spans, metrics: metrics.transpose().map_err(|error| error.to_string())? })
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
