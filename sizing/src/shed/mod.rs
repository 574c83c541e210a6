//! Where to drop messages, and how many, when a network's load exceeds its budget.
//!
//! A [`Network`] of inputs, operators and outputs gives the load. Planning it for an [`Objective`] and a
//! budget gives a [`Plan`]: the share to keep at each drop, and what each output then receives. A [`RoadMap`]
//! holds the plans for every budget. Costs and the budget share one unit, such as seconds of work.
//!
//! ```
//! use mq_sizing::shed::{Network, Objective, Output};
//!
//! let mut network = Network::new();
//! let mut queue = |rate, output| {
//!     let input = network.input(rate);
//!     let consumer = network.operator(input, 0.001, 1.0);
//!     network.output(consumer, output)
//! };
//! let tolls = queue(400.0, Output::lossless());
//! let speeds = queue(1000.0, Output::sheddable());
//!
//! let plan = network.plan(Objective::Utility, 0.9)?;
//! assert_eq!(plan.delivered(tolls), 1.0);
//! assert!((plan.delivered(speeds) - 0.5).abs() < 1e-9);
//! # Ok::<(), mq_sizing::shed::ShedError>(())
//! ```
//!
//! A plan says how many messages go. To choose which, a [`UtilityTable`] values them and a [`ValueHistogram`]
//! of those seen turns a share to drop into a [`Predicate`].

mod aggregate;
mod drop_set;
mod envelope;
mod error;
mod forest;
mod moves;
mod network;
mod objective;
mod output;
mod plan;
mod road;
mod road_map;
mod route;
mod semantic;
mod set_search;
mod tolerance;

pub use aggregate::Aggregate;
pub use error::ShedError;
pub use network::{Join, Network, Node};
pub use objective::{Objective, UnknownObjective};
pub use output::Output;
pub use plan::{Location, Plan};
pub use road_map::RoadMap;
pub use semantic::{
    BANDS, Cell, MAX_ENTRIES, Predicate, Reading, TableError, UtilityEntry, UtilityTable, ValueHistogram,
};
pub use tolerance::Tolerance;

/// Figures this close, relative to their size, differ only by rounding.
const ROUNDING: f64 = 1e-9;
