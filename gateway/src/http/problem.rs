//! Errors as RFC 9457 problem documents.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use porpoise_engine::Error;
use porpoise_schema::{api, workflow::Diagnostics};

use crate::{auth::Ending, error::StartError, memory::Exhausted, oidc, upload::UploadError};

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

/// What most handlers return.
pub(super) type Reply<T> = Result<Json<T>, Problem>;

/// Among the extensions of a refusal, for the audit log.
#[derive(Clone)]
pub(super) struct WhyForbidden(pub String);

pub(super) struct Problem {
    pub(super) status: StatusCode,
    code: &'static str,
    pub(super) detail: String,
    faults: Vec<api::Fault>,
    /// What the audit log says, if this refuses a change.
    pub(super) refusal: Option<String>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self { status, code, detail: detail.to_string(), faults: Vec::new(), refusal: None }
    }

    pub(super) fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", detail)
    }

    pub(super) fn forbidden(detail: impl ToString) -> Self {
        Self { refusal: Some(detail.to_string()), ..Self::new(StatusCode::FORBIDDEN, "forbidden", detail) }
    }

    /// For the 404 that hides what another project has.
    pub(super) fn hiding(self) -> Self {
        Self { refusal: Some("it is another project's, and was answered as not found".into()), ..self }
    }

    /// A dry run tries no change, so none is refused.
    pub(super) fn unless_dry(self, is_dry: bool) -> Self {
        Self { refusal: self.refusal.filter(|_| !is_dry), ..self }
    }

    pub(super) fn unauthenticated(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail)
    }

    pub(super) fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub(super) fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }

    pub(super) fn internal(detail: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail)
    }

    /// The cause of the gateway's own failure may name its secrets, files or addresses.
    pub(super) fn for_anonymous(self) -> Self {
        if self.status.is_server_error() {
            tracing::debug!(cause = self.detail, "a request without a known token has failed");
            return Self::new(self.status, self.code, "the gateway cannot deal with this now");
        }
        self
    }
}

impl From<Exhausted> for Problem {
    fn from(exhausted: Exhausted) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "busy", exhausted)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match &error {
            Error::NotFound(_) => Self::not_found(error),
            Error::Invalid(_) => Self::invalid(error),
            Error::Forbidden(_) => Self::forbidden(error),
            Error::Conflict(_) => Self::new(StatusCode::CONFLICT, "conflict", error),
            Error::Store(porpoise_store::Error::Full(_)) => {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", error)
            }
            Error::Store(porpoise_store::Error::TooLarge { .. }) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error)
            }
            Error::Store(_) => Self::unavailable(error),
            Error::Bucket(_) => Self::new(StatusCode::BAD_GATEWAY, "bucket", error),
            _ => Self::internal(error),
        }
    }
}

impl From<Ending> for Problem {
    fn from(ending: Ending) -> Self {
        if ending == Ending::Demoted { Self::unavailable(ending) } else { Self::unauthenticated(ending) }
    }
}

impl From<oidc::Error> for Problem {
    fn from(error: oidc::Error) -> Self {
        match error {
            oidc::Error::Provider(_) => Self::new(StatusCode::BAD_GATEWAY, "provider", error),
            oidc::Error::Busy(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, "busy", error),
            oidc::Error::Unproven(_) | oidc::Error::Refused(_) => Self::unauthenticated(error),
        }
    }
}

impl From<UploadError> for Problem {
    fn from(error: UploadError) -> Self {
        match error {
            UploadError::Stalled => Self::new(StatusCode::REQUEST_TIMEOUT, "timeout", error),
            UploadError::CutOff(_) | UploadError::Mismatch { .. } => Self::invalid(error),
            UploadError::TooLarge(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error),
            UploadError::Disk(_) => Self::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", error),
            UploadError::Memory(exhausted) => exhausted.into(),
            UploadError::Engine(error) => error.into(),
        }
    }
}

impl From<StartError> for Problem {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Busy => Self::new(StatusCode::TOO_MANY_REQUESTS, "busy", error),
            StartError::Engine(error) => error.into(),
        }
    }
}

pub(super) fn faults(Diagnostics(found): Diagnostics) -> Vec<api::Fault> {
    let each = found.into_iter();
    each.map(|it| api::Fault { line: it.line, column: it.column, message: it.message, help: it.help })
        .collect()
}

impl From<Diagnostics> for Problem {
    fn from(found: Diagnostics) -> Self {
        let faults = faults(found);
        let first = faults.first().map(|api::Fault { line, column, message, help }| {
            let help = help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            format!("line {line}, column {column}: {message}{help}")
        });
        Self { faults, ..Self::new(StatusCode::BAD_REQUEST, "invalid_workflow", first.unwrap_or_default()) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, code, detail, faults, refusal } = self;
        let document = api::Problem {
            r#type: format!("urn:porpoise:problem:{code}"),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            detail,
            code: code.into(),
            errors: faults,
        };
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(document)).into_response();
        if let Some(why) = refusal {
            response.extensions_mut().insert(WhyForbidden(why));
        }
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
