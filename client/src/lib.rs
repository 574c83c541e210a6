//! WeirMQ's client: publish, consume, subscribe, request and reply, over a connection that mends itself.
//!
//! ```no_run
//! # async fn publish() -> mq_client::Result<()> {
//! let client = mq_client::Client::connect("127.0.0.1:7411").await?;
//! let tolls = client.publisher("tolls")?;
//! let receipt = tolls.publish("lane 3, class 2").await?;
//! println!("{receipt}");
//! client.close().await?;
//! # Ok(()) }
//! ```
//!
//! ```no_run
//! # async fn consume(client: mq_client::Client) -> mq_client::Result<()> {
//! let mut tolls = client.consumer("tolls").await?;
//! while let Some(delivery) = tolls.recv().await? {
//!     println!("{:?}", delivery.payload());
//!     delivery.ack();
//! }
//! # Ok(()) }
//! ```
//!
//! ```no_run
//! # async fn subscribe(client: mq_client::Client) -> mq_client::Result<()> {
//! let mut passages = client.subscribe("toll/+/passage").await?;
//! client.topics()?.publish_to("toll/17/passage", "lane 3, class 2").await?;
//! if let Some(delivery) = passages.recv().await? {
//!     delivery.ack();
//! }
//! # Ok(()) }
//! ```
//!
//! A [`Spool`] accepts messages with no broker in reach, and forwards them later.
//!
//! The client runs on tokio. Programs without a runtime use [`blocking`].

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
pub use mq_protocol::frame::{Overflow, Subscription};
pub use mq_protocol::{
    Attributes, DEAD_LETTER, DEFAULT_SERVER, ErrorCode, Fault, MAX_BATCH, Message, Priority, Receipt, Value,
    Weight, admin, status,
};
pub use mq_tls::{Connector as Tls, FileError, read_password};
pub use operating::Backup;
pub use publish::{PendingReceipt, Publisher};
pub use request::Requester;
pub use session::{Session, SessionBuilder};
pub use spool::Spool;
