//! A failure of TLS in words that name its cause and its remedy.

use std::{error::Error, io, iter::successors};

use rustls::{AlertDescription, CertificateError, InvalidMessage};

/// An `io::Error` gives its inner error's source, and so hides the inner error itself.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner as &(dyn Error + 'static)),
        None => cause.source(),
    })
}

/// The failure of TLS that is behind an error, if there is one.
pub fn refusal<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// What [`explain`] says, or else the innermost cause, since the outer ones only name the layers above it.
pub fn root_cause(error: &(dyn Error + 'static), setting: &str) -> String {
    explain(error, setting).unwrap_or_else(|| causes(error).last().unwrap_or(error).to_string())
}

/// A sentence about the server, if TLS is what failed. `setting` is where the user names certificates to trust.
pub fn explain(error: &(dyn Error + 'static), setting: &str) -> Option<String> {
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};
    Some(match refusal(error)? {
        InvalidCertificate(fault) => format!("its certificate {}", describe(fault, setting)),
        PeerIncompatible(_)
        | AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion) => {
            "it shares no TLS version or cipher with Porpoise, which needs TLS 1.2 with ECDHE, or 1.3".into()
        }
        AlertReceived(AlertDescription::CertificateRequired) => {
            "it asks for a client certificate, and was given none".into()
        }
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            "it does not speak TLS on this port; check the port and the URL's scheme".into()
        }
        _ => return None,
    })
}

fn describe(fault: &CertificateError, setting: &str) -> String {
    use CertificateError::*;
    match fault {
        UnknownIssuer => format!(
            "comes from no authority that is trusted; name the authority's PEM file in {setting}, or the \
             certificate's own if it is self-signed"
        ),
        BadSignature => format!(
            "is not signed by the key of the authority that it names, or has a key that is too weak; check the \
             file in {setting}, and that RSA keys have 2,048 bits or more"
        ),
        NotValidForNameContext { expected, presented } => format!(
            "is not for {}, but for {}; connect by such a name, or issue it again with this one in its subjectAltName",
            expected.to_str(),
            if presented.is_empty() { "no host".into() } else { presented.join(", ") },
        ),
        Expired | ExpiredContext { .. } => "has expired, or its authority's has; renew it".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check this machine's clock".into(),
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "was not issued for a server, or by one that may issue it; issue it again for serverAuth".into()
        }
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "uses an algorithm that is not accepted, such as SHA-1; issue it again with SHA-256".into()
        }
        BadEncoding => "cannot be read as X.509; issue it again".into(),
        other => format!("breaks a rule of X.509 ({other}); issue it again"),
    }
}
