//! TLS for both ends of a WeirMQ connection, and the files that secrets come from.
//!
//! **This crate is a part of `mq-broker` and `mq-client`.** Applications use [`Connector`] as `mq_client::Tls`, with
//! its [`FileError`]. The other items are hidden, and may change in any release.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (certificate, key) = (folder.path().join("centre.pem"), folder.path().join("centre.key"));
//! # let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
//! # std::fs::write(&certificate, made.cert.pem())?;
//! # std::fs::write(&key, made.signing_key.serialize_pem())?;
//! let acceptor = mq_tls::Acceptor::new(&certificate, &key, None)?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let accepting = async { acceptor.accept(listener.accept().await?.0).await };
//!
//! let (server, tls) = (listener.local_addr()?.to_string(), mq_tls::Connector::trusting(&certificate)?);
//! let ((_, client), _) = tokio::try_join!(accepting, mq_tls::dial(&server, Some(&tls)))?;
//! assert_eq!(client.name(), None); // it showed no certificate
//! # Ok(()) }
//! ```

mod acceptor;
mod connector;
mod files;
mod socket;
mod subject;

#[doc(hidden)]
pub use acceptor::{Acceptor, Certified, ClientCheck};
pub use connector::Connector;
#[doc(hidden)]
pub use connector::dial;
pub use files::FileError;
#[doc(hidden)]
pub use files::read_password;
#[doc(hidden)]
pub use socket::{Socket, Writer};

/// Entry points for a fuzzer.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    /// Looks for the common name in a DER certificate. One that is found must stand in it.
    pub fn certificate(data: &[u8]) {
        if let Some(name) = crate::subject::common_name(data).filter(|name| !name.is_empty()) {
            assert!(data.windows(name.len()).any(|window| window == name.as_bytes()));
        }
    }
}
