use serde::Serialize;

use super::Storage;

/// What a [`Plan`](super::Plan) needs to know about a queue, apart from its traffic.
///
/// Start from [`Default`] and set the fields that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueueShape {
    /// Where messages are kept. Hybrid by default.
    pub storage: Storage,
    /// The cap on unacknowledged deliveries. 4,096 by default.
    pub in_flight: u64,
    /// Room for one published batch, in messages. 1,024 by default.
    pub batch_room: u64,
    /// The size of a log segment. 8 MiB by default.
    pub segment_bytes: u64,
}

impl Default for QueueShape {
    fn default() -> Self {
        Self { storage: Storage::default(), in_flight: 4096, batch_room: 1024, segment_bytes: 8 << 20 }
    }
}
