//! Verifies a server's certificate: by rustls's rules for the web, and then for the forms that OpenSSL also accepts.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, server::ParsedCertificate,
};

use crate::certificate::Certificate;

/// Each includes the one before it. The server must always prove that it has its certificate's key.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Check {
    Nothing,
    Authority,
    Name,
}

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        check: Check,
        roots: &[CertificateDer<'static>],
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Self { check, roots: roots.to_vec(), algorithms }
    }

    fn check_authority(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(self.roots.iter().cloned());
        let usual = ParsedCertificate::try_from(own).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &anchors, chain, now, self.algorithms.all)
        });
        let (Err(_), Ok(read)) = (&usual, Certificate::read(own)) else { return usual };
        // `openssl req -x509` marks what it makes as an authority, which on the web no server may be.
        if !read.is_version_1() && !read.is_authority() {
            usual
        } else if self.roots.iter().any(|root| root == own) {
            Ok(read.check_usable(now)?)
        } else {
            let [chain, roots] = [chain, &self.roots].map(Certificate::read_all);
            Ok(read.check_path(chain, &roots, now, self.algorithms.all)?)
        }
    }

    fn check_name(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
    ) -> Result<(), Error> {
        let usual = ParsedCertificate::try_from(own).and_then(|own| verify_server_name(&own, host));
        let (Err(_), Ok(read)) = (&usual, Certificate::read(own)) else { return usual };
        // Nothing has checked a common name against an authority's name constraints.
        let is_constrained = || {
            let (chain, roots) = (Certificate::read_all(chain), Certificate::read_all(&self.roots));
            let is_used =
                |issuer: &Certificate| chain.iter().chain([&read]).any(|it| issuer.is_issuer_of(it));
            chain.iter().chain(&roots).any(|issuer| issuer.is_constrained() && is_used(issuer))
        };
        let presented = match (read.alternative_names(), read.common_name()) {
            (None, Some(name)) if is_constrained() => {
                vec![format!("{name} by a common name, which its authority rules out")]
            }
            (None, Some(name)) if stands_for(&name, host) => return Ok(()),
            (None, name) => Vec::from_iter(name),
            (Some(names), _) => names,
        };
        Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }.into())
    }
}

/// A `*` stands for the whole first label of a host's name, and for no part of an address.
fn stands_for(name: &str, host: &ServerName) -> bool {
    let text = host.to_str();
    match (name.strip_prefix("*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            text.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => name.eq_ignore_ascii_case(&text),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check >= Check::Authority {
            self.check_authority(own, chain, now)?;
        }
        if self.check == Check::Name {
            self.check_name(own, chain, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(own).is_ok() {
            return verify_tls12_signature(message, own, signed, &self.algorithms);
        }
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter().copied());
        Certificate::read(own)?.check_signature(algorithms, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(own).is_ok() {
            return verify_tls13_signature(message, own, signed, &self.algorithms);
        }
        let key = Certificate::read(own)?.key()?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_one_label_of_a_name() {
        let holds = |name, host: &str| stands_for(name, &host.try_into().unwrap());
        assert!(holds("DB.example.org", "db.example.org") && holds("*.example.org", "db.example.org"));
        assert!(holds("10.0.0.1", "10.0.0.1"));
        for host in ["example.org", "a.db.example.org", "db.example.org.test"] {
            assert!(!holds("*.example.org", host), "{host}");
        }
        assert!(!holds("*.0.0.1", "10.0.0.1"));
    }
}
