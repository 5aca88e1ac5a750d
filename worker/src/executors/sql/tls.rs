//! How far a database's connection is protected. The modes mean what they do to its own clients.

use std::{error::Error, sync::Arc};

use porpoise_tls::{Check, Verifier, read_certificates};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, crypto::CryptoProvider, pki_types::CertificateDer,
};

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
            Some(file) => read_certificates(file.as_ref()).map_err(Failure)?,
        };
        if mode >= Mode::VerifyAuthority && roots.is_empty() {
            return fail("there is no authority to verify the database by: name a PEM file in sslrootcert");
        }
        Ok(Self { mode, roots })
    }

    pub fn config(&self) -> Result<ClientConfig> {
        let provider = CryptoProvider::get_default().expect("a runner is started with a provider").clone();
        let check = match self.mode {
            Mode::Disable | Mode::Prefer | Mode::Require => Check::Nothing,
            Mode::VerifyAuthority => Check::Authority,
            Mode::VerifyName => Check::Name,
        };
        let verifier = Verifier::new(check, &self.roots, provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    }
}

/// A failure to connect, which for one of TLS says what is wrong and what to do.
pub(super) fn explain(error: impl Error + 'static) -> Failure {
    let more = match porpoise_tls::refusal(&error) {
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
            ", or use sslmode=verify-ca with the authority's file"
        }
        Some(rustls::Error::InvalidCertificate(
            CertificateError::Other(_) | CertificateError::UnhandledCriticalExtension,
        )) => ", or use sslmode=require without sslrootcert",
        Some(rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) => {
            ", since Porpoise signs in only by password"
        }
        _ => "",
    };
    porpoise_tls::explain(&error, "sslrootcert").map_or_else(|| error.into(), |words| Failure(words + more))
}
