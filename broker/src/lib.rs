//! The WeirMQ broker, as a library. The `mq-broker` program is a thin shell around it.
//!
//! ```
//! use mq_broker::{Broker, Config};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let data_dir = tempfile::tempdir()?;
//! # let data_dir = data_dir.path();
//! let broker = Broker::start(Config::new(data_dir).with_native(([127, 0, 0, 1], 0))).await?;
//! println!("listening on {:?}", broker.native_addr());
//! broker.stop().await?;
//! # Ok(())
//! # }
//! ```
//!
//! `docs/architecture.md` is a map of the parts.

mod archive;
mod broker;
mod channel;
mod cluster;
mod compression;
mod config;
mod dead_letter;
mod descriptor;
mod error;
mod format;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod hub;
mod link;
mod listener;
mod manager;
mod measuring;
pub mod offline;
mod operations;
mod pacing;
mod runtime;
mod security;
mod shedding;
#[cfg(test)]
mod simulation;
mod storage;
mod stream;
mod time;

pub use broker::Broker;
pub use config::{Config, ConfigError, Report};
pub use error::Error;
pub use mq_protocol::status;
pub use security::password_file;
