//! A look at a queue's messages, which changes nothing.

use serde::{Deserialize, Serialize};

/// The query that takes a [`BrowseQuery`], and that [`BrowsePage`] answers.
pub const BROWSE_QUERY: &str = "browse";

/// Which messages to show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BrowseQuery {
    /// `QUEUE` or `QUEUE@MANAGER`.
    pub queue: String,
    /// Only those after this [`place`](Browsed::place).
    pub after: Option<String>,
    /// The most to show: 20 unless stated. The broker gives at most 200, and may give fewer.
    pub limit: Option<u32>,
    /// The most of each payload to show, unless it is all.
    pub payload_bytes: Option<u64>,
}

impl BrowseQuery {
    /// Asks for a queue's first messages.
    pub fn new(queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..Self::default() }
    }
}

/// Messages, in the order of their priorities and then of their arrival.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct BrowsePage {
    /// The messages.
    pub messages: Vec<Browsed>,
    /// What to pass as `after` for the next page, unless this is the last.
    pub next: Option<String>,
}

/// One message in a queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Browsed {
    /// Where it is in its queue.
    pub place: String,
    /// `waiting`, `in-flight`, `delayed` or `parked`.
    pub state: String,
    /// How often it has been delivered.
    pub attempts: u32,
    /// How long ago the queue accepted it.
    pub age_seconds: f64,
    /// How long it has left, unless it never expires.
    pub expires_in_seconds: Option<f64>,
    /// The length of its whole payload.
    pub payload_bytes: u64,
    /// Whether less than that is shown.
    pub truncated: bool,
    /// The message, as `mq get --json` prints it.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub message: serde_json::Value,
}
