//! The inverse questions: what a given memory and disk survive, and what a target needs.
//!
//! Each function varies one parameter of a [`Workload`](crate::Workload), whatever value it had, and sizes
//! the workload at every step. So an [`Answer`] is exactly a boundary: it passes, and its next step does not.
//!
//! ```
//! use std::time::Duration;
//!
//! use mq_sizing::limits::{self, Budget, Miss};
//! use mq_sizing::{QueueShape, Workload};
//!
//! let tolls = Workload::new(333.3, Duration::from_millis(1), 512);
//! let budget = Budget::default().memory(256 << 20).disk(10 << 30);
//! let answer = limits::longest_outage(&tolls, &QueueShape::default(), budget)?;
//! assert_eq!(answer.value.as_secs() / 3600, 10);
//! assert!(matches!(answer.next.unwrap().miss, Miss::Disk { .. }));
//! # Ok::<(), limits::LimitError>(())
//! ```

mod answer;
mod budget;
mod search;
mod targets;

pub use answer::{Answer, LimitError, Miss, Step};
pub use budget::{Budget, highest_rate, longest_outage};
pub use targets::{Targets, fewest_consumers, smallest_capacity};
