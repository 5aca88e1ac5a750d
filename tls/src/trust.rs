//! The certificates and keys that come from files.

use std::{fs, path::Path, sync::Arc};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig, crypto::CryptoProvider};

use crate::certificate::Certificate;
use crate::verifier::{Check, Verifier};

const PROTOCOLS: [&[u8]; 2] = [b"h2", b"http/1.1"];

fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().into()
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

fn certificates(pem: &[u8], path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(format!("{} holds no PEM certificate", path.display())),
        found => {
            found.map_err(|error| format!("cannot read the certificates in {}: {error}", path.display()))
        }
    }
}

/// At least one. An error names the file.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    certificates(&read(path)?, path)
}

/// The certificates that a client trusts: authorities, or servers' own. A server's name is always checked.
#[derive(Clone)]
pub struct Trust(Arc<Verifier>);

impl Trust {
    /// The machine's, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub fn system() -> Self {
        Self::of(&rustls_native_certs::load_native_certs().certs)
    }

    pub fn file(path: &Path) -> Result<Self, String> {
        Ok(Self::of(&read_certificates(path)?))
    }

    fn of(roots: &[CertificateDer<'static>]) -> Self {
        Self(Verifier::new(Check::Name, roots, provider().signature_verification_algorithms).into())
    }

    pub fn verifier(&self) -> Arc<Verifier> {
        self.0.clone()
    }

    /// For a client of HTTP/1.1 and HTTP/2.
    pub fn http(&self, own: Option<Identity>) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder =
            builder.expect("ring has them").dangerous().with_custom_certificate_verifier(self.verifier());
        let mut config = match own {
            Some(own) => builder.with_client_cert_resolver(own.resolver),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = PROTOCOLS.map(Vec::from).into();
        config
    }
}

/// A certificate with its chain and its key, which are known to belong together.
pub struct Identity {
    pub chain_pem: Vec<u8>,
    pub key_pem: Vec<u8>,
    resolver: Arc<SingleCertAndKey>,
}

impl Identity {
    /// An error names the file, and what to do about it.
    pub fn read(chain: &Path, key: &Path) -> Result<Self, String> {
        let (chain_pem, key_pem) = (read(chain)?, read(key)?);
        let found = certificates(&chain_pem, chain)?;
        let (chain, key) = (chain.display(), key.display());
        let own = Certificate::read(&found[0]).and_then(|it| it.key());
        let own =
            own.map_err(|_| format!("the certificate in {chain} cannot be read as X.509; issue it again"))?;
        let secret = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|_| {
            format!("{key} holds no private key in PEM without a passphrase; `openssl pkey` writes one")
        })?;
        let signer = provider().key_provider.load_private_key(secret).map_err(|_| {
            format!("the key in {key} is of a kind that cannot be used; make one of RSA with 2,048 to 4,096 bits, P-256, P-384 or Ed25519")
        })?;
        // rustls compares the keys only of certificates that it can read, which leaves out version 1.
        if signer.public_key().is_some_and(|public| public != own) {
            return Err(format!("the key in {key} is not the key of the first certificate in {chain}"));
        }
        Ok(Self { chain_pem, key_pem, resolver: Arc::new(CertifiedKey::new(found, signer).into()) })
    }

    /// For a server of HTTP/1.1 and HTTP/2.
    pub fn serve(self) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config =
            builder.expect("ring has them").with_no_client_auth().with_cert_resolver(self.resolver);
        config.alpn_protocols = PROTOCOLS.map(Vec::from).into();
        config
    }
}
