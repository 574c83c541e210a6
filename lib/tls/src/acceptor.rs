//! The end that listens.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;

use crate::subject::common_name;
use crate::{FileError, Socket, files};

/// What a listener asks of its clients' certificates.
#[derive(Clone, Copy, Debug)]
pub struct ClientCheck<'a> {
    /// The PEM file of the authorities that may sign them.
    pub ca: &'a Path,
    /// Whether a client without one is turned away.
    pub is_required: bool,
}

/// What a client has proved in its handshake.
#[derive(Clone, Debug)]
pub struct Certified {
    name: Option<String>,
    has_certificate: bool,
    authorities: Arc<[CertificateDer<'static>]>,
}

impl Certified {
    /// Its certificate's common name, if it has shown one that has that.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// A listener's certificate, and its check of clients. The files are read once, when this is made.
#[derive(Clone)]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    requires_certificate: bool,
    authorities: Arc<[CertificateDer<'static>]>,
}

impl Acceptor {
    /// Takes PEM files. The certificate's has its chain too.
    pub fn new(certificate: &Path, key: &Path, clients: Option<ClientCheck<'_>>) -> Result<Self, FileError> {
        let (verifier, authorities) = match clients {
            None => (WebPkiClientVerifier::no_client_auth(), Vec::new()),
            Some(ClientCheck { ca, is_required }) => {
                let strict = WebPkiClientVerifier::builder_with_provider(
                    files::authorities(ca)?.into(),
                    files::provider(),
                );
                let verifier = if is_required { strict } else { strict.allow_unauthenticated() }.build();
                (verifier.map_err(|error| FileError::new(ca, error))?, files::certificates(ca)?)
            }
        };
        let versions =
            ServerConfig::builder_with_provider(files::provider()).with_safe_default_protocol_versions();
        let config = (versions.expect("ring has the usual versions").with_client_cert_verifier(verifier))
            .with_single_cert(files::certificates(certificate)?, files::key(key)?)
            .map_err(|error| files::mismatch(certificate, key, error))?;
        Ok(Self {
            config: config.into(),
            requires_certificate: clients.is_some_and(|check| check.is_required),
            authorities: authorities.into(),
        })
    }

    /// Shakes hands, for as long as that takes.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<(Socket, Certified)> {
        let secured = Box::pin(TlsAcceptor::from(self.config.clone()).accept(socket)).await?;
        let certificate = secured.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let name = certificate.and_then(|certificate| common_name(certificate));
        let certified =
            Certified { name, has_certificate: certificate.is_some(), authorities: self.authorities.clone() };
        Ok((Socket::Right(Box::new(secured.into())), certified))
    }

    /// Whether it too would have let a client in. It must believe every authority that may have vouched for that.
    pub fn upholds(&self, client: &Certified) -> bool {
        match client.has_certificate {
            true => client.authorities.iter().all(|authority| self.authorities.contains(authority)),
            false => !self.requires_certificate,
        }
    }
}

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor").field("authorities", &self.authorities.len()).finish_non_exhaustive()
    }
}
