//! Certificates that rustls does not read. PostgreSQL's manual makes a server's with `openssl x509 -req`, which
//! gives X.509 version 1 and names the host only in the common name.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName, name::GeneralName,
};
use x509_cert::{TbsCertificate, Version, spki::AlgorithmIdentifierOwned};

/// As many as rustls follows between a server's certificate and a root.
const MAX_INTERMEDIATES: usize = 6;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;
type Result<T> = std::result::Result<T, CertificateError>;

pub(crate) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn read(bytes: &CertificateDer) -> Result<Self> {
        x509_cert::Certificate::from_der(bytes).map(Self).map_err(|_| CertificateError::BadEncoding)
    }

    /// Those that can be read.
    pub fn read_all(all: &[CertificateDer]) -> Vec<Self> {
        all.iter().flat_map(Self::read).collect()
    }

    fn body(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    /// Whether the extension is absent, or else can be read and passes the test.
    fn allows<'a, T: Decode<'a> + AssociatedOid>(&'a self, test: impl FnOnce(T) -> bool) -> bool {
        self.body().get().is_ok_and(|found| found.is_none_or(|(_, extension)| test(extension)))
    }

    pub fn is_version_1(&self) -> bool {
        self.body().version == Version::V1 && self.body().extensions.is_none()
    }

    pub fn is_authority(&self) -> bool {
        matches!(self.body().get(), Ok(Some((_, BasicConstraints { ca: true, .. }))))
    }

    /// Whether it may vouch only for certain names.
    pub fn is_constrained(&self) -> bool {
        !self.allows(|_: NameConstraints| false)
    }

    /// By name alone.
    pub fn is_issuer_of(&self, other: &Self) -> bool {
        self.body().subject == other.body().issuer
    }

    pub fn key(&self) -> Result<SubjectPublicKeyInfoDer<'static>> {
        self.body()
            .subject_public_key_info
            .to_der()
            .map(Into::into)
            .map_err(|_| CertificateError::BadEncoding)
    }

    pub fn common_name(&self) -> Option<String> {
        let mut parts = self.body().subject.0.iter().flat_map(|part| part.0.iter());
        String::from_utf8(parts.find(|part| part.oid == COMMON_NAME)?.value.value().into()).ok()
    }

    /// Its host names and addresses, if it has a list of them.
    pub fn alternative_names(&self) -> Option<Vec<String>> {
        let listed = self.body().get::<SubjectAltName>().transpose()?;
        let text = |name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            GeneralName::IpAddress(address) => {
                let (short, long) =
                    (<[u8; 4]>::try_from(address.as_bytes()), <[u8; 16]>::try_from(address.as_bytes()));
                Some(short.map(IpAddr::from).or(long.map(IpAddr::from)).ok()?.to_string())
            }
            _ => None,
        };
        Some(listed.into_iter().flat_map(|(_, names)| names.0).filter_map(text).collect())
    }

    /// Whether it may stand anywhere in a server's path now.
    pub fn check_usable(&self, now: UnixTime) -> Result<()> {
        let (validity, mut extensions) = (self.body().validity, self.body().extensions.iter().flatten());
        let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired)
        } else if self.is_constrained()
            || extensions.any(|it| it.critical && !understood.contains(&it.extn_id))
        {
            Err(CertificateError::UnhandledCriticalExtension)
        } else if !self.allows(|usage: ExtendedKeyUsage| usage.0.contains(&ID_KP_SERVER_AUTH)) {
            Err(CertificateError::InvalidPurpose)
        } else {
            Ok(())
        }
    }

    /// Whether its key made this signature, by one of these algorithms.
    pub fn check_signature(
        &self,
        algorithms: impl Iterator<Item = Algorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<()> {
        let key = &self.body().subject_public_key_info;
        let kind = contents(&key.algorithm);
        let mut fitting = algorithms.filter(|it| *it.public_key_alg_id() == *kind).peekable();
        if fitting.peek().is_none() {
            return Err(CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext {
                signature_algorithm_id: Vec::new(),
                public_key_algorithm_id: kind.clone(),
            });
        }
        let holds = |it: Algorithm| {
            it.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
        };
        if fitting.any(holds) { Ok(()) } else { Err(CertificateError::BadSignature) }
    }

    /// Follows its issuers through `chain` to one of `roots`.
    pub fn check_path(
        self,
        mut chain: Vec<Self>,
        roots: &[Self],
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<()> {
        self.check_usable(now)?;
        let (mut link, mut refusal) = (self, CertificateError::UnknownIssuer);
        for beneath in 0..=MAX_INTERMEDIATES {
            let mut vouches = |issuer: &Self| {
                issuer.is_issuer_of(&link)
                    && issuer
                        .check_issued(&link, beneath, now, algorithms)
                        .map_err(|why| refusal = why)
                        .is_ok()
            };
            // Version 1 cannot say that it is an authority, so it is one only by being trusted.
            if roots.iter().any(|root| (root.is_authority() || root.is_version_1()) && vouches(root)) {
                return Ok(());
            }
            let Some(next) = chain.iter().position(|it| it.is_authority() && vouches(it)) else { break };
            link = chain.swap_remove(next);
        }
        Err(refusal)
    }

    /// `beneath` counts the authorities between this one and the server.
    fn check_issued(
        &self,
        other: &Self,
        beneath: usize,
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<()> {
        let (kind, body) = (contents(&other.0.signature_algorithm), other.body().to_der());
        let fitting = algorithms.iter().copied().filter(|it| *it.signature_alg_id() == *kind);
        let body = body.map_err(|_| CertificateError::BadEncoding)?;
        self.check_signature(fitting, &body, other.0.signature.raw_bytes())?;
        self.check_usable(now)?;
        let may_issue = self.allows(|usage: KeyUsage| usage.key_cert_sign())
            && self.allows(|it: BasicConstraints| {
                it.path_len_constraint.is_none_or(|most| beneath <= most.into())
            });
        if may_issue { Ok(()) } else { Err(CertificateError::InvalidPurpose) }
    }
}

/// As rustls spells an algorithm: in DER, without the outer tag and length.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> Vec<u8> {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).map(|()| bytes).unwrap_or_default()
}
