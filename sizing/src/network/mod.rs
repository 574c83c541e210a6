//! The size of each hop in a network of queue managers, such as stations, regions and a centre.
//!
//! Each [`Manager`] forwards all its messages to one other, or to consumers. [`size`] adds up the traffic,
//! follows each failure through the network, and plans every hop for the worst backlog that it meets.
//!
//! ```
//! use std::time::Duration;
//!
//! use mq_sizing::network::{self, Cause, Manager};
//!
//! let mut station = Manager::new("station");
//! (station.count, station.rate, station.message_size) = (100, 3.0, Some(512));
//! station.to = Some("centre".into());
//! station.service_time = Some(Duration::from_millis(20));
//! station.outage = Duration::from_secs(3600);
//! let mut centre = Manager::new("centre");
//! centre.service_time = Some(Duration::from_millis(1));
//!
//! let network = network::size(&[station, centre])?;
//! let centre = &network.hops[network.bottleneck];
//! assert_eq!(centre.size.workload.rate, 300.0);
//! // The centre never fails, but takes the stations' backlog faster than it can serve it.
//! assert_eq!(centre.worst().map(|backlog| backlog.cause), Some(Cause::Outage(0)));
//! # Ok::<(), network::NetworkError>(())
//! ```

mod error;
mod flow;
mod hop;
mod manager;
mod surge;
mod tree;

pub use error::{Fault, NetworkError};
pub use hop::{Hop, NetworkSize, size};
pub use manager::Manager;
pub use surge::{Backlog, Cause};
pub use tree::MAX_MANAGERS;
