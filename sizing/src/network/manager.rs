use std::time::Duration;

use crate::QueueShape;

/// A queue manager with one queue, or a group of identical ones. Figures are for each member of a group.
///
/// Start from [`new`](Self::new) and set the fields that differ. Nothing is checked until
/// [`size`](super::size).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Manager {
    /// What [`to`](Self::to) calls it.
    pub name: String,
    /// How many there are. They share what is sent to the group evenly. 1 by default.
    pub count: u32,
    /// Messages a second from its own publishers. 0 by default.
    pub rate: f64,
    /// The mean payload of those messages, in bytes.
    pub message_size: Option<u64>,
    /// The manager that it forwards to, or `None` if its messages are consumed here.
    pub to: Option<String>,
    /// The mean time to forward or consume one message.
    pub service_time: Option<Duration>,
    /// How many messages are served at once. 1 by default.
    pub servers: u32,
    /// Bytes of payload a second on its link onward. The slower of this and the service sets the pace.
    pub bandwidth: Option<f64>,
    /// Standard deviation of the service time over its mean. 1 by default.
    pub cv: f64,
    /// The share of the time that its size must suffice. 0.99 by default.
    pub percentile: f64,
    /// The factor on the percentile that allows for bursts. 3 by default.
    pub burst: f64,
    /// The longest time that its link onward, or its consumer, is away.
    pub outage: Duration,
    /// The longest time that the manager itself is away, while those that send to it hold their messages.
    pub downtime: Duration,
    /// Its queue's storage and allowances.
    pub shape: QueueShape,
}

impl Manager {
    /// One manager with no traffic, service or failure yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            count: 1,
            rate: 0.0,
            message_size: None,
            to: None,
            service_time: None,
            servers: 1,
            bandwidth: None,
            cv: 1.0,
            percentile: 0.99,
            burst: 3.0,
            outage: Duration::ZERO,
            downtime: Duration::ZERO,
            shape: QueueShape::default(),
        }
    }
}
