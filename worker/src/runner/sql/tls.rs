//! How far a database's connection is protected. The modes mean what they do to its own clients.

mod certificate;
mod verifier;

use std::{error::Error, io, sync::Arc};

use rustls::{
    AlertDescription, CertificateError, ClientConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

use self::verifier::Verifier;
use super::options::Options;
use crate::runner::{Failure, Result, fail};

/// PostgreSQL's names for the options, and MySQL's.
pub(super) const OPTIONS: [&str; 4] = ["sslmode", "ssl-mode", "sslrootcert", "ssl-ca"];
/// In place of a file of authorities.
const SYSTEM: &str = "system";

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyName,
}

pub(super) struct Tls {
    pub mode: Mode,
    /// Empty unless the mode verifies.
    roots: Vec<CertificateDer<'static>>,
}

impl Tls {
    pub fn take(options: &mut Options) -> Result<Self> {
        let (mode, file) = (options.take(&OPTIONS[..2]), options.take(&OPTIONS[2..]));
        let mode = match mode.map(|mode| mode.to_ascii_lowercase().replace('_', "-")).as_deref() {
            Some("disable" | "disabled") => Mode::Disable,
            Some("verify-full" | "verify-identity") => Mode::VerifyName,
            Some("verify-ca") => Mode::VerifyAuthority,
            None | Some("require" | "required") if file.is_some() => Mode::VerifyAuthority,
            Some("require" | "required") => Mode::Require,
            None | Some("prefer" | "preferred") => Mode::Prefer,
            Some(_) => return fail("sslmode is disable, prefer, require, verify-ca or verify-full"),
        };
        // Anyone can get a certificate from a public authority, so only its name tells the database from others.
        let mode =
            if file.as_deref() == Some(SYSTEM) && mode > Mode::Disable { Mode::VerifyName } else { mode };
        let roots = match file.filter(|file| file != SYSTEM) {
            _ if mode < Mode::VerifyAuthority => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
            Some(file) => CertificateDer::pem_file_iter(&file)
                .and_then(Iterator::collect)
                .map_err(|error| Failure(format!("cannot read the certificates in {file}: {error}")))?,
        };
        if mode >= Mode::VerifyAuthority && roots.is_empty() {
            return fail("there is no authority to verify the database by: name a PEM file in sslrootcert");
        }
        Ok(Self { mode, roots })
    }

    pub fn config(&self) -> Result<ClientConfig> {
        let provider = CryptoProvider::get_default().expect("a runner is started with a provider").clone();
        let verifier = Verifier::new(self.mode, &self.roots, provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    }
}

/// A failure to connect, which for one of TLS says what is wrong and what to do.
pub(super) fn explain(error: impl Error + 'static) -> Failure {
    let mut causes = std::iter::successors(Some::<&(dyn Error + 'static)>(&error), |&cause| cause.source());
    let refusal = causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
    let words = match refusal {
        Some(rustls::Error::InvalidCertificate(fault)) => {
            Some(format!("its certificate {}", describe(fault)))
        }
        Some(
            rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(
                AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion,
            ),
        ) => Some(
            "it shares no TLS version or cipher with Porpoise, which needs TLS 1.2 with ECDHE, or 1.3".into(),
        ),
        Some(rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) => {
            Some("it asks for a client certificate, and Porpoise signs in only by password".into())
        }
        _ => None,
    };
    words.map_or_else(|| error.into(), Failure)
}

fn describe(fault: &CertificateError) -> String {
    use CertificateError::*;
    match fault {
        UnknownIssuer => {
            "comes from no authority that is trusted; name the authority's PEM file in sslrootcert".into()
        }
        BadSignature => {
            "is not signed by the key of the authority that it names, or has a key that is too weak; check \
                         the file in sslrootcert, and that RSA keys have 2,048 bits or more"
                .into()
        }
        NotValidForNameContext { expected, presented } => format!(
            "is not for {}, but for {}; connect by such a name, or use sslmode=verify-ca with the authority's file",
            expected.to_str(),
            if presented.is_empty() { "no host".into() } else { presented.join(", ") },
        ),
        Expired | ExpiredContext { .. } => "has expired, or its authority's has; renew it".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check this machine's clock".into(),
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "was not issued for a server, or by one that may issue it".into()
        }
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "uses an algorithm that is not accepted, such as SHA-1; issue it again with SHA-256".into()
        }
        BadEncoding => "cannot be read as X.509".into(),
        other => format!(
            "breaks a rule of X.509 ({other}); issue it again, or use sslmode=require without sslrootcert"
        ),
    }
}
