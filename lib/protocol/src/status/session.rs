//! The `sessions` query, which lists sessions a page at a time and wakes none.

use serde::{Deserialize, Serialize};

use super::Books;

/// The query's name.
pub const SESSIONS_QUERY: &str = "sessions";

/// The query's arguments. The default asks for the first page of the first manager.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
#[non_exhaustive]
pub struct SessionsQuery {
    /// The manager, unless it is the broker's first.
    pub manager: Option<String>,
    /// Only the session of this name.
    pub name: Option<String>,
    /// Only sessions whose names come after this one.
    pub after: Option<String>,
    /// The most to list. The broker gives at most 1,000, and may give fewer.
    pub limit: Option<u32>,
}

impl SessionsQuery {
    /// Sets [`manager`](Self::manager).
    #[must_use]
    pub fn with_manager(self, manager: impl Into<String>) -> Self {
        Self { manager: Some(manager.into()), ..self }
    }

    /// Sets [`name`](Self::name).
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets [`after`](Self::after).
    #[must_use]
    pub fn with_after(self, name: impl Into<String>) -> Self {
        Self { after: Some(name.into()), ..self }
    }

    /// Sets [`limit`](Self::limit).
    #[must_use]
    pub fn with_limit(self, sessions: u32) -> Self {
        Self { limit: Some(sessions), ..self }
    }
}

/// The query's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SessionPage {
    /// Sessions, in order of name.
    pub sessions: Vec<SessionStatus>,
    /// What to pass as [`after`](SessionsQuery::after) for the next page, unless this is the last.
    pub next: Option<String>,
}

/// One session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SessionStatus {
    /// Its manager's name.
    pub manager: String,
    /// Its name.
    pub name: String,
    /// The user to whom it belongs, if the broker has users.
    pub owner: Option<String>,
    /// `ready` in RAM, or `inactive` on disk alone.
    pub state: String,
    /// Whether it has a consumer.
    pub connected: bool,
    /// Which messages it wants.
    pub subscriptions: Vec<SubscriptionStatus>,
    /// What became of every message that it accepted.
    #[serde(flatten)]
    pub books: Books,
    /// The part of its depth that is with its consumer.
    pub in_flight: u64,
    /// The payload bytes of its depth.
    pub payload_bytes: u64,
    /// How long it has not been used.
    pub idle_seconds: f64,
    /// How long it has left, unless it is connected or never expires.
    pub expires_in_seconds: Option<f64>,
    /// The depth at which it is full, if it has such a limit.
    pub max_messages: Option<u64>,
    /// The payload bytes at which it is full, if it has such a limit.
    pub max_bytes: Option<u64>,
    /// `drop-oldest` or `drop-newest`.
    pub when_full: String,
}

/// One subscription of a session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SubscriptionStatus {
    /// Its pattern of topics.
    pub filter: String,
    /// Its condition on the message, if it has one.
    pub selector: Option<String>,
}
