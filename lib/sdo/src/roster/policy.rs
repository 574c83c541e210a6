//! When objects leave RAM.

use std::time::Duration;

/// The two kinds of expiry, which work together. The default has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// Past so many objects in RAM, the least recently used leave.
    pub max_objects: Option<u64>,
    /// The same for those that are ready, whatever the number of guests.
    pub max_ready: Option<u64>,
    /// The same by the weight of all.
    pub max_bytes: Option<u64>,
    /// How long an unused object stays.
    pub window: Window,
}

impl Policy {
    pub(crate) fn allows(&self, objects: u64, bytes: u64) -> bool {
        self.max_objects.is_none_or(|most| objects <= most) && self.max_bytes.is_none_or(|most| bytes <= most)
    }
}

/// How long an unused object stays in RAM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// Until its space is needed.
    #[default]
    Unlimited,
    /// This long.
    Fixed(Duration),
    /// The shortest time that holds the mean delay of a use to this, by the delays and gaps measured lately.
    TargetDelay(Duration),
}
