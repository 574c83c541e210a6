//! The `arrivals` query, which follows a queue's traffic without touching its messages.

use serde::{Deserialize, Serialize};

/// The query's name.
pub const ARRIVALS_QUERY: &str = "arrivals";

/// The query's arguments. Asking starts a recording, which goes on for as long as somebody keeps asking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ArrivalsQuery {
    /// The queue's address.
    pub queue: String,
    /// The last answer's [`next`](Arrivals::next). Without it, the answer is empty and marks the present.
    pub from: Option<ArrivalsMark>,
}

impl ArrivalsQuery {
    /// Asks for a queue's arrivals from a mark on.
    pub fn new(queue: impl Into<String>, from: Option<ArrivalsMark>) -> Self {
        Self { queue: queue.into(), from }
    }
}

/// A place in a recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ArrivalsMark {
    /// When the recording began, in microseconds since 1970.
    pub recording: i64,
    /// How many arrivals it had before this place.
    pub count: u64,
}

/// The messages that were offered to a queue, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Arrivals {
    /// Each one's time in microseconds since 1970, and its payload's length, which is 0 if it was refused.
    pub arrivals: Vec<(i64, u32)>,
    /// Whether some may be missing before these, because the question came too late or the broker has restarted.
    pub has_gap: bool,
    /// Where to go on.
    pub next: ArrivalsMark,
}
