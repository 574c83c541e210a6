//! The client for programs without an async runtime. Each [`Client`] runs its connection on a thread of its
//! own, so heartbeats go on while the program is busy.
//!
//! ```no_run
//! let client = mq_client::blocking::Client::connect("127.0.0.1:7411")?;
//! let tolls = client.publisher("tolls")?;
//! let receipt = tolls.publish("lane 3, class 2")?;
//! println!("{receipt}");
//! client.close()?;
//! # Ok::<(), mq_client::Error>(())
//! ```
//!
//! Each type behaves as its async namesake does. A call that waits panics if it is made from async code.

mod client;
mod consume;
mod publish;
mod receive;
mod runtime;
mod session;
mod spool;

pub use client::Client;
pub use consume::{Consumer, ConsumerBuilder};
pub use publish::{PendingReceipt, Publisher, Requester};
pub use session::{Session, SessionBuilder};
pub use spool::{PendingSpoolReceipt, Spool, SpoolReceipt};
