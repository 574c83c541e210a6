//! WeirMQ's client: publish, consume, subscribe, request and reply, over a connection that mends itself.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let config = mq_broker::Config::new(folder.path()).with_native(([127, 0, 0, 1], 0));
//! # let broker = mq_broker::Broker::start(config).await?;
//! # let server = broker.native_addr().unwrap();
//! use mq_client::{Client, Receipt};
//!
//! let client = Client::connect(server).await?; // such as "127.0.0.1:7411"
//!
//! // A queue keeps a message until one of its consumers acknowledges it.
//! let receipt = client.publisher("tolls")?.publish("lane 3, class 2").await?;
//! assert_eq!(receipt, Receipt::Stored);
//! let mut tolls = client.consumer("tolls").limit(1).await?;
//! while let Some(delivery) = tolls.recv().await? {
//!     assert_eq!(delivery.payload(), "lane 3, class 2");
//!     delivery.ack();
//! }
//!
//! // A topic's message goes to every session that subscribes to it.
//! let mut passages = client.subscribe("toll/+/passage").await?;
//! client.topics()?.publish_to("toll/17/passage", "lane 1, class 1").await?;
//! if let Some(delivery) = passages.recv().await? {
//!     assert_eq!(delivery.payload(), "lane 1, class 1");
//!     delivery.ack();
//! }
//!
//! client.close().await?;
//! # Ok(broker.stop().await?) }
//! ```
//!
//! A [`Spool`] accepts messages with no broker in reach, and forwards them later.
//!
//! The client runs on tokio. Programs without a runtime use [`blocking`]. It is tested on Linux, and does not build
//! on Windows.

pub mod blocking;
mod builder;
mod client;
mod connection;
mod consume;
mod error;
mod operating;
mod publish;
mod random;
mod request;
mod session;
pub mod spool;
mod state;
mod sync;

pub use builder::ClientBuilder;
pub use bytes::Bytes;
pub use client::Client;
pub use consume::{Consumer, ConsumerBuilder, Delivery};
pub use error::{Error, Result};
pub use mq_protocol::frame::{SessionWhenFull, Subscription};
pub use mq_protocol::{
    Attributes, DEAD_LETTER, DEFAULT_SERVER, ErrorCode, Fault, MAX_BATCH, Message, Priority, Receipt, Value,
    Weight, admin, status,
};
pub use mq_tls::{Connector as Tls, FileError};
pub use operating::Backup;
pub use publish::{PendingReceipt, Publisher};
pub use request::Requester;
pub use session::{Session, SessionBuilder};
pub use spool::Spool;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use spool::fuzzing;
