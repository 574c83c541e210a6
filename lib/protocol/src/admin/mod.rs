//! What an operator may ask of a broker, and the answers. Each is JSON, in a native query and over HTTP alike.

mod browse;
mod estimate;
mod order;

pub use browse::{BROWSE_QUERY, BrowsePage, BrowseQuery, Browsed};
pub use estimate::{ESTIMATE_QUERY, Estimate, EstimateQuery, TailPoint};
pub use order::{Effect, ORDER_QUERY, Order};
use serde::{Deserialize, Serialize};

use crate::status::QueueStatus;

/// The query that takes `{"queue": ADDRESS}`, and that [`QueueDetail`] answers.
pub const QUEUE_QUERY: &str = "queue";

/// The query whose answers are no JSON, but the pieces of a backup, one after the other. An empty one is the last.
/// The first is asked for with `{"begin": true}`.
pub const BACKUP_QUERY: &str = "backup";

/// The keys of a queue's table in a configuration file.
pub type Settings = serde_json::Map<String, serde_json::Value>;

/// One queue in full.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct QueueDetail {
    /// Its books and its state.
    #[serde(flatten)]
    pub status: QueueStatus,
    /// Where its settings come from: `file`, `operator`, or `default` if nobody has declared it.
    pub declared_by: String,
    /// Those that were stated.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub settings: Settings,
    /// How often arrivals find it deep, by its plan and in the last one to two minutes, outages aside.
    pub tail: Vec<TailPoint>,
}
