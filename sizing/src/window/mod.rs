//! How long an idle object should stay in RAM.
//!
//! An object unused for longer than the *window* moves to a store. A use that finds it still in RAM is a
//! *hit*; any other must load it. With hit rate h, the mean delay is h × memory delay + (1 − h) × load delay.
//! [`Delays`] solves that for the hit rate a target needs, and the window is the smallest that reaches it in
//! the gaps between uses. [`Replay`] finds it in a recording, and [`WindowTuner`] keeps
//! finding it on live traffic.
//!
//! ```
//! use std::time::Duration;
//! use mq_sizing::window::Delays;
//!
//! let delays = Delays::new(Duration::from_micros(13_110), Duration::from_micros(349_910));
//! let requirement = delays.requirement(Duration::from_millis(30))?;
//! assert_eq!(format!("{:.2}%", requirement.hit_rate() * 100.0), "94.99%");
//! # Ok::<(), mq_sizing::window::Unreachable>(())
//! ```

mod decay;
mod delays;
mod estimate;
mod gaps;
mod histogram;
mod hours;
mod replay;
mod tuner;

pub use delays::{Delays, Requirement, Unreachable};
pub use estimate::{Estimate, Outlook};
pub use gaps::{Choice, Gaps};
pub use replay::{Replay, Residence, Use};
pub use tuner::WindowTuner;

/// The share of the reachable hits to settle for when the target cannot be met. The last few come from
/// the longest gaps, and would keep nearly everything in RAM.
#[doc(hidden)]
pub const NEARLY_ALL: f64 = 0.99;
