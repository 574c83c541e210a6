//! A certificate authority whose files are in a site's folder.

use std::fs;
use std::path::PathBuf;

use mq_client::Tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Site;

/// Its own certificate is `NAME.pem`.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    file: PathBuf,
}

impl Authority {
    /// Makes one.
    pub fn new(site: &Site, name: &str) -> Self {
        let mut terms = terms(name);
        terms.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(terms, key()).expect("a certificate");
        let file = site.path(&format!("{name}.pem"));
        fs::write(&file, issuer.pem()).expect("the folder is writable");
        Self { issuer, file }
    }

    /// Writes `NAME.pem` and `NAME.key`, for this common name and for loopback.
    pub fn issue(&self, name: &str) -> [PathBuf; 2] {
        let (key, files) =
            (key(), ["pem", "key"].map(|ending| self.file.with_file_name(format!("{name}.{ending}"))));
        let certificate = terms(name).signed_by(&key, &self.issuer).expect("a certificate");
        fs::write(&files[0], certificate.pem())
            .and_then(|()| fs::write(&files[1], key.serialize_pem()))
            .expect("two files");
        files
    }

    /// A client that believes it.
    pub fn trusted(&self) -> Tls {
        Tls::trusting(&self.file).expect("its certificate")
    }

    /// The same with a certificate that this issuer gives it.
    pub fn trusted_as(&self, name: &str, issuer: &Self) -> Tls {
        let [certificate, key] = issuer.issue(name);
        self.trusted().with_identity(certificate, key).expect("the two go together")
    }
}

fn key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

fn terms(name: &str) -> CertificateParams {
    let mut terms = CertificateParams::new(["127.0.0.1".to_owned()]).expect("an address");
    terms.distinguished_name.push(DnType::CommonName, name);
    terms
}
