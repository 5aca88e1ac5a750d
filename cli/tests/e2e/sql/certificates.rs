//! Certificates in the forms that databases have.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, GeneralSubtree, IsCa, Issuer, KeyPair, NameConstraints,
    SigningKey,
};
use x509_cert::der::{Decode, Encode, asn1::BitString};

pub const HOST: &str = "127.0.0.1";

/// A certificate and its key.
pub struct Holder {
    params: CertificateParams,
    key: KeyPair,
    der: Vec<u8>,
    /// The certificates between it and its root.
    chain: String,
}

/// One that names `name` only as its common name.
pub fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// One that lists `host`, and has [`HOST`] as its common name.
pub fn listing(host: &str) -> CertificateParams {
    let mut params = CertificateParams::new([host.to_owned()]).unwrap();
    params.distinguished_name = named(HOST).distinguished_name;
    params
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = named(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// One that may vouch only for hosts under example.org.
pub fn confined(name: &str) -> CertificateParams {
    let (mut params, permitted_subtrees) =
        (authority(name), vec![GeneralSubtree::DnsName("example.org".into())]);
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    params
}

impl Holder {
    pub fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self { der: params.self_signed(&key).unwrap().der().to_vec(), params, key, chain: String::new() }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let der =
            params.signed_by(&key, &Issuer::from_params(&self.params, &self.key)).unwrap().der().to_vec();
        let own = x509_cert::Certificate::from_der(&self.der).unwrap().tbs_certificate;
        Self { der, params, key, chain: if own.issuer == own.subject { String::new() } else { self.pem() } }
    }

    pub fn issue_version_1(&self, params: CertificateParams) -> Self {
        let holder = self.issue(params);
        let mut certificate = x509_cert::Certificate::from_der(&holder.der).unwrap();
        let body = &mut certificate.tbs_certificate;
        (body.version, body.extensions) = (x509_cert::Version::V1, None);
        certificate.signature =
            BitString::from_bytes(&self.key.sign(&body.to_der().unwrap()).unwrap()).unwrap();
        Self { der: certificate.to_der().unwrap(), ..holder }
    }

    /// With its chain.
    pub fn pem(&self) -> String {
        let text = BASE64_STANDARD.encode(&self.der);
        let lines = Vec::from_iter(text.as_bytes().chunks(64).map(String::from_utf8_lossy)).join("\n");
        format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n{}", self.chain)
    }

    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }
}
