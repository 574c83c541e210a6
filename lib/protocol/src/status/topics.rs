//! A manager's topics, and its sessions taken together.

use serde::{Deserialize, Serialize};

use super::Books;

/// What was published to a manager's topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct TopicsStatus {
    /// Messages that it accepted.
    pub published: u64,
    /// Those of them that no route wanted.
    pub unrouted: u64,
    /// Those that expired while they waited to be handed to sessions.
    pub expired: u64,
    /// Those that damage, or a crash that found them in RAM alone, took while they waited.
    pub lost: u64,
    /// Messages that it did not accept.
    pub refused: u64,
    /// Accepted, and not yet handed to sessions.
    pub waiting: u64,
}

/// All the sessions of a manager.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SessionsStatus {
    /// How many there are.
    pub count: u64,
    /// Those that are in RAM.
    pub ready: u64,
    /// Those that are on disk alone.
    pub inactive: u64,
    /// Those that have a consumer.
    pub connected: u64,
    /// The RAM that they take.
    pub memory_bytes: u64,
    /// How often one was brought back into RAM.
    pub restores: u64,
    /// How often one left RAM.
    pub evictions: u64,
    /// How many outlived their expiry.
    pub expired: u64,
    /// The sum of their books, those of ended sessions included.
    pub books: Books,
    /// How long an idle one stays in RAM, and why.
    pub window: WindowStatus,
}

/// The time for which an idle session stays in RAM, and the measurements behind it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct WindowStatus {
    /// The window, unless sessions are never evicted by time.
    pub seconds: Option<f64>,
    /// The measured share of uses that found their session in RAM.
    pub hit_rate: Option<f64>,
    /// The measured delay of a use that did.
    pub memory_delay_seconds: Option<f64>,
    /// The measured delay of a use that had to load it.
    pub load_delay_seconds: Option<f64>,
    /// The mean delay to be held, if one is set.
    pub target_delay_seconds: Option<f64>,
    /// The hit rate that the target needs.
    pub required_hit_rate: Option<f64>,
    /// `fixed` without a target; else `measuring`, `met` or `unreachable`.
    pub outlook: String,
}
