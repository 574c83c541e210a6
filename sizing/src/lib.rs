//! Queue sizes from queueing theory.
//!
//! A [`Workload`] states the traffic and the outage to survive. Sizing it gives a [`BufferSize`], counted in
//! messages, and a [`Plan`] turns that into the limits, RAM and disk of one queue.
//!
//! ```
//! use mq_sizing::{Plan, QueueShape, Workload, units};
//!
//! let size = Workload::new(333.3333, units::parse_duration("1ms")?, units::parse_bytes("512B")?)
//!     .outage(units::parse_duration("15m")?)
//!     .size()?;
//! assert_eq!(size.percentile_messages, 4);
//! assert_eq!(size.outage_messages, 301_275);
//!
//! let plan = Plan::new(&size, &QueueShape::default());
//! assert_eq!(plan.limit_messages, plan.ram_messages + 301_275);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A workload may also have several consumers, batches, a capacity or measured [`ServiceTimes`], and
//! [`simulation`] checks its size.
//!
//! The [`window`] module finds how long idle objects should stay in RAM, and [`shed`] what to drop
//! under overload. [`limits`] answers the inverse questions, [`replay`] serves recorded arrivals, and
//! [`network`] and [`cluster`] size several managers or servers.
//!
//! The library does no I/O. The default `cli` feature builds the `mq-size` program. What this reference
//! leaves out may change in any release.

mod buffer;
pub mod cluster;
pub mod limits;
mod model;
pub mod network;
mod plan;
pub mod replay;
mod rounding;
pub mod shed;
pub mod simulation;
pub mod units;
pub mod window;

// The program names the library as any other user does, and a fuzzer calls only its readers.
#[cfg(feature = "fuzzing")]
extern crate self as mq_sizing;
#[cfg(feature = "fuzzing")]
#[allow(dead_code, unreachable_patterns, clippy::field_reassign_with_default)]
mod program;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use program::fuzzing;

pub use buffer::{
    Batches, BufferSize, Classic, MAX_BATCH, MAX_CV, MAX_SERVERS, Method, ServiceTimes, SizingError, Workload,
};
pub use plan::{
    CLUSTER_OVERHEAD_BYTES, DISK_OVERHEAD_BYTES, Plan, QueueShape, RAM_OVERHEAD_BYTES, Storage,
    UnknownStorage,
};
