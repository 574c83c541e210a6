//! Reads certificates, keys and passwords. No error repeats what a file holds.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

const MAX_FILE_BYTES: u64 = 4 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Why a certificate, a key or a password cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: String,
}

impl FileError {
    /// What is wrong, without the path.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// Reads a file of one line, without its ending.
pub fn read_password(path: impl AsRef<Path>) -> Result<String, FileError> {
    let path = path.as_ref();
    let text = String::from_utf8(read(path)?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| FileError::new(path, "the text is not UTF-8; save it in that encoding"))?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(FileError::new(path, "it is empty; put the password in it")),
        line if line.contains(['\r', '\n']) => {
            Err(FileError::new(path, "it has several lines; put the password alone in it"))
        }
        line => Ok(line.to_owned()),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) => Err(FileError::new(path, format!("cannot read it: {error}"))),
        Ok(size) if size as u64 > MAX_FILE_BYTES => {
            Err(FileError::new(path, "it is over 4 MiB; check the name"))
        }
        Ok(_) => Ok(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).to_vec()),
    }
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    let cause = "it holds no whole certificate; give a PEM file with BEGIN CERTIFICATE";
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| FileError::new(path, cause))
}

pub(crate) fn key(path: &Path) -> Result<PrivateKeyDer<'static>, FileError> {
    let cause = "it holds no whole key; give a PEM file with BEGIN PRIVATE KEY, and no passphrase";
    PrivateKeyDer::from_pem_slice(&read(path)?).map_err(|_| FileError::new(path, cause))
}

pub(crate) fn authorities(path: &Path) -> Result<RootCertStore, FileError> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(path)? {
        store.add(certificate).map_err(|error| FileError::new(path, error))?;
    }
    Ok(store)
}

pub(crate) fn mismatch(certificate: &Path, key: &Path, error: impl Display) -> FileError {
    FileError::new(key, format!("it does not go with {}: {error}", certificate.display()))
}

#[allow(deprecated, reason = "the other provider is a far larger build of C, for a station too")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
