//! How far a database's connection is protected. The modes mean what they do to its own clients.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::options::Options;
use crate::runner::{Failure, Result, fail};

/// PostgreSQL's names for the options, and MySQL's.
pub(super) const OPTIONS: [&str; 4] = ["sslmode", "ssl-mode", "sslrootcert", "ssl-ca"];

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
    pub roots: Vec<CertificateDer<'static>>,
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
        let roots = match file.filter(|file| file != "system") {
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
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots.iter().cloned());
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let verifier = Arc::new(Verifier { mode: self.mode, roots, algorithms });
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if self.mode >= Mode::VerifyAuthority {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&own, &self.roots, chain, now, self.algorithms.all)?;
            if self.mode == Mode::VerifyName {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
