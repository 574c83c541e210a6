//! The end that dials.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::WantsClientCert;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use crate::{FileError, Socket, files};

/// Whose certificates a client believes, and which it shows. The files are read once, when this is made.
#[derive(Clone)]
pub struct Connector {
    authorities: Arc<RootCertStore>,
    config: Arc<ClientConfig>,
}

impl Connector {
    /// Believes the authorities that the system does.
    pub fn system() -> Self {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Self::of(store)
    }

    /// Believes only the authorities in this PEM file.
    pub fn trusting(ca: impl AsRef<Path>) -> Result<Self, FileError> {
        files::authorities(ca.as_ref()).map(Self::of)
    }

    /// Shows a certificate, whose common name is the client's user. Both are PEM files.
    pub fn with_identity(
        self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, FileError> {
        let (certificate, key) = (certificate.as_ref(), key.as_ref());
        let config = builder(&self.authorities)
            .with_client_auth_cert(files::certificates(certificate)?, files::key(key)?);
        Ok(Self { config: config.map_err(|error| files::mismatch(certificate, key, error))?.into(), ..self })
    }

    /// The same settings, for a library that dials by itself. The type is rustls's, so it is no part of the interface.
    #[doc(hidden)]
    pub fn into_config(self) -> ClientConfig {
        Arc::unwrap_or_clone(self.config)
    }

    fn of(store: RootCertStore) -> Self {
        let authorities = Arc::new(store);
        Self { config: builder(&authorities).with_no_client_auth().into(), authorities }
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("authorities", &self.authorities.len()).finish_non_exhaustive()
    }
}

fn builder(authorities: &Arc<RootCertStore>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let versions =
        ClientConfig::builder_with_provider(files::provider()).with_safe_default_protocol_versions();
    versions.expect("ring has the usual versions").with_root_certificates(authorities.clone())
}

/// Connects to `HOST:PORT`. With `tls`, the other end must have a certificate for that host.
pub async fn dial(server: &str, tls: Option<&Connector>) -> io::Result<Socket> {
    let socket = TcpStream::connect(server).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Socket::Left(socket)) };
    let host = server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let secured = Box::pin(TlsConnector::from(tls.config.clone()).connect(name, socket)).await;
    let secured = secured.map_err(|error| io::Error::new(error.kind(), format!("TLS failed: {error}")))?;
    Ok(Socket::Right(Box::new(secured.into())))
}
