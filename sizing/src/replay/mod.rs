//! What recorded arrivals do to a queue, with no model of the traffic.
//!
//! [`Arrivals`] holds the times and describes them: their rate, busiest periods and silences.
//! [`Arrivals::replay`] serves them first in, first out.
//!
//! ```
//! use std::num::NonZeroU32;
//! use std::time::Duration;
//! use mq_sizing::replay::Arrivals;
//!
//! // Ten messages at once, every second.
//! let nanos = (0..1_000).map(|message| message / 10 * 1_000_000_000).collect();
//! let arrivals = Arrivals::new(nanos).unwrap();
//! let replay = arrivals.replay(NonZeroU32::MIN, Duration::from_secs(5), || Duration::from_millis(1));
//! assert_eq!(replay.percentile_messages(0.99), 9);
//! assert_eq!(replay.outage_messages, 60);
//! ```

mod arrivals;
mod period;
mod queue;
mod silence;

pub use arrivals::Arrivals;
pub use period::Period;
pub use queue::Replay;
pub use silence::Silence;
