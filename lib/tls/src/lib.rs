//! TLS for both ends of a WeirMQ connection, and the files that secrets come from.
//!
//! ```no_run
//! # async fn dial() -> Result<(), Box<dyn std::error::Error>> {
//! let tls = mq_tls::Connector::trusting("ca.pem")?.with_identity("station.pem", "station.key")?;
//! let socket = mq_tls::dial("centre.example:7411", Some(&tls)).await?;
//! # Ok(()) }
//! ```

mod acceptor;
mod connector;
mod files;
mod socket;

pub use acceptor::{Acceptor, Certified, ClientCheck};
pub use connector::{Connector, dial};
pub use files::{FileError, read_password};
pub use socket::{Socket, Writer};
