//! Store-and-forward: the state of channels, and the accounts of those who forward to a manager.

use serde::{Deserialize, Serialize};

use crate::frame::Statement;

/// The name of the query that [`OriginsQuery`] asks and [`OriginPage`] answers.
pub const ORIGINS_QUERY: &str = "origins";

/// What became of every message that a spool or a channel's queue has accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Accounts {
    /// The sum of the others.
    pub accepted: u64,
    /// Confirmed by the far end.
    pub forwarded: u64,
    /// Still there, unconfirmed ones included.
    pub held: u64,
    /// Shed, expired or lost.
    pub dropped: u64,
    /// Set aside as dead letters, or given to someone else.
    pub diverted: u64,
}

impl From<Statement> for Accounts {
    fn from(Statement { forwarded, held, dropped, diverted, .. }: Statement) -> Self {
        let accepted = [forwarded, held, dropped, diverted].into_iter().fold(0, u64::saturating_add);
        Self { accepted, forwarded, held, dropped, diverted }
    }
}

/// One channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ChannelStatus {
    /// Its name. One that another broker asked for is called `NAME@MANAGER`.
    pub name: String,
    /// The queue that it empties.
    pub from: String,
    /// The destination that it fills.
    pub to: String,
    /// `down`, `idle`, `sending`, `blocked` (the destination is full), `refused`, `stalled`, or `standby` while
    /// another broker has the channel of a replicated queue.
    pub state: String,
    /// Why it is down, blocked, refused or stalled.
    pub reason: Option<String>,
    /// Its queue's accounts, in which `held` is the backlog. For a queue of another broker, as last stated.
    #[serde(flatten)]
    pub accounts: Accounts,
    /// The messages that are stamped and not confirmed.
    pub in_flight: u64,
    /// How long the oldest message has waited.
    pub oldest_age_seconds: Option<f64>,
    /// The time since the destination last confirmed a message.
    pub last_confirmation_seconds: Option<f64>,
    /// The shortest time from sending a message to its confirmation, on this connection.
    pub round_trip_seconds: Option<f64>,
    /// When the backlog will be gone, at the rate at which it has shrunk in the last seconds.
    pub drain_seconds: Option<f64>,
    /// Whether the backlog has grown in those seconds, although the channel was sending all that it could.
    pub falling_behind: bool,
    /// The bytes of the frames of messages that it has sent since the broker started.
    pub sent_bytes: u64,
    /// The same before compression.
    pub plain_bytes: u64,
}

/// Asks for a page of a manager's origins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OriginsQuery {
    /// The manager, if not the first.
    pub manager: Option<String>,
    /// The [`OriginPage::next`] of the page before.
    pub after: Option<OriginKey>,
}

/// A forwarder's place among a manager's origins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OriginKey {
    /// The name that it gives itself.
    pub origin: String,
    /// The queue to which it forwards.
    pub queue: String,
    /// Identifies its store, in hexadecimal. One that was wiped comes back with another.
    pub forwarder: String,
}

/// Origins, in the order of their keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OriginPage {
    /// The origins.
    pub origins: Vec<OriginStatus>,
    /// Where the next page starts, if there is one.
    pub next: Option<OriginKey>,
}

/// A spool or a channel, as the manager to which it forwards knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OriginStatus {
    /// That manager.
    pub manager: String,
    /// Who it is.
    #[serde(flatten)]
    pub key: OriginKey,
    /// Whether its stream is open.
    pub connected: bool,
    /// The time since it was first heard from.
    pub first_heard_seconds: f64,
    /// The time since it was last heard from.
    pub last_heard_seconds: f64,
    /// Its own accounts, as it last stated them.
    #[serde(flatten)]
    pub accounts: Accounts,
    /// The messages that the manager accepted from it.
    pub received: u64,
    /// The part of those that it shed at once.
    pub shed: u64,
    /// The messages that it could never accept.
    pub refused: u64,
    /// The messages in all the gaps that are no repeats, those that are too old to be listed included.
    pub missing: u64,
    /// The latest gaps, the oldest first.
    pub gaps: Vec<Gap>,
}

/// A break in the numbers of an origin's messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Gap {
    /// `receiver-restored`, `receiver-crashed`, `other-store`, `sender-restored` or `sender-replaced`.
    pub cause: String,
    /// The first number in it.
    pub first: u64,
    /// How many numbers.
    pub count: u64,
    /// The time since it was found.
    pub age_seconds: f64,
    /// What it means, for people.
    pub text: String,
}
