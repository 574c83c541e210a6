//! A queue on the sender's own disk, which accepts messages with no broker in reach and forwards them in order.
//!
//! ```no_run
//! # async fn publish() -> mq_client::Result<()> {
//! # use std::time::Duration;
//! let tolls = mq_client::Spool::builder("/var/spool/tolls")
//!     .sized_for(2.0, 512, Duration::from_hours(72))
//!     .open("tolls", "station.example:7411,standby.example:7411")
//!     .await?;
//! let spooled = tolls.publish("lane 3, class 2").await?;
//! println!("{}", spooled.receipt()); // spooled
//! println!("{}", spooled.answer().await?); // stored
//! tolls.close().await?;
//! # Ok(()) }
//! ```

// `engine` decides everything and does no I/O, `store` does the disk work that it asks for, and `shell` joins
// the two to a thread, a clock and a connection.

mod builder;
mod engine;
mod error;
mod handle;
mod receipt;
mod shell;
#[cfg(test)]
mod simulation;
mod state;
mod status;
mod store;
mod work;

pub use builder::SpoolBuilder;
pub use error::{DiskError, SpoolError};
pub use handle::Spool;
pub use receipt::{PendingSpoolReceipt, SpoolReceipt};
pub use status::{Drops, LinkState, SpoolStatus, WhenFull};
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub use store::fuzzing;
