//! Plans what to shed when there is too much load. `docs/shedding.md` explains the method.
//!
//! ```text
//! meters -> demands -> controller -> budget -> planning -> each queue's shedder -> arrivals
//!              ^        (when, how much)        (where)          (which)              |
//!              +-------------------------- backlog <----------------------------------+
//! ```
//!
//! What waits already is the queue's to evict: see `manager/queue/eviction.rs`.

mod controller;
pub(crate) mod json;
mod planning;
mod report;
mod shedder;
mod value;

pub(crate) use self::controller::{Controller, Load, TARGET_FILL};
pub(crate) use self::planning::{Demand, divide};
pub(crate) use self::report::percent;
pub(crate) use self::shedder::{Lot, Shedder, Standing, share_by_key};
