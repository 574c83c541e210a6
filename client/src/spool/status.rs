//! What a spool says about itself.

use std::fmt;
use std::str::FromStr;

use mq_protocol::status::Accounts;
use serde::{Deserialize, Serialize};

/// A spool's accounts, limits and link. The counts are those on its disk, and cover its whole life.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SpoolStatus {
    /// The queue to which it forwards.
    pub queue: String,
    /// The name under which the broker keeps its accounts.
    pub origin: String,
    /// The addresses with which it was last opened.
    pub servers: Vec<String>,
    /// What became of every message that it accepted.
    #[serde(flatten)]
    pub accounts: Accounts,
    /// Why messages were dropped.
    pub drops: Drops,
    /// The messages that it refused for want of room. They were never accepted.
    pub refused: u64,
    /// The payload of the messages that it holds.
    pub held_bytes: u64,
    /// The part of those messages that is on its way and not confirmed.
    pub in_flight: u64,
    /// The time since the oldest message that it holds was [`created`](crate::Message::created).
    pub oldest_age_seconds: Option<f64>,
    /// The time since a broker last confirmed a message, if one ever has.
    pub last_confirmation_seconds: Option<f64>,
    /// The most messages that it holds.
    pub max_messages: u64,
    /// The most payload that it holds.
    pub max_bytes: u64,
    /// What it does at either limit.
    pub when_full: WhenFull,
    /// How forwarding is going.
    pub link: LinkState,
    /// Why the link is down, refused, blocked or stalled.
    pub reason: Option<String>,
    /// The latest things that need a person's attention, since it was last opened.
    pub alarms: Vec<String>,
}

/// The messages that a spool has dropped, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Drops {
    /// By [`WhenFull::DropOldest`].
    pub oldest: u64,
    /// By [`WhenFull::Random`].
    pub random: u64,
    /// By [`WhenFull::LowestPriority`].
    pub priority: u64,
    /// They expired before they were sent.
    pub expired: u64,
    /// The disk did not give them back.
    pub damaged: u64,
    /// The broker would not take them, and there was no room to set them aside. Never under
    /// [`WhenFull::Wait`] or [`WhenFull::Refuse`].
    pub undeliverable: u64,
}

impl Drops {
    pub(super) fn total(&self) -> u64 {
        self.oldest + self.random + self.priority + self.expired + self.damaged + self.undeliverable
    }
}

/// What a spool does with a message that would take it past a limit. Messages in flight are never dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WhenFull {
    /// Waits for room, and refuses the message after the [timeout](super::SpoolBuilder::wait_timeout).
    #[default]
    Wait,
    /// Refuses the message at once.
    Refuse,
    /// Drops the oldest message.
    DropOldest,
    /// Keeps an even sample of old and new messages. Each survivor has the [`Weight`](crate::Weight) of those
    /// that it stands for.
    Random,
    /// Drops the oldest message of the lowest priority, which may be the new one.
    LowestPriority,
}

impl WhenFull {
    pub(super) fn is_lossless(self) -> bool {
        matches!(self, Self::Wait | Self::Refuse)
    }

    pub(super) const ALL: [Self; 5] =
        [Self::Wait, Self::Refuse, Self::DropOldest, Self::Random, Self::LowestPriority];
}

impl fmt::Display for WhenFull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for WhenFull {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        Self::ALL.into_iter().find(|policy| policy.to_string() == name).ok_or_else(|| {
            crate::Error::Invalid("write wait, refuse, drop-oldest, random or lowest-priority".into())
        })
    }
}

/// How a spool's forwarding is going. It keeps trying in every state but the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkState {
    /// No program has the spool open.
    #[default]
    Closed,
    /// It has just started, or just lost its connection.
    Connecting,
    /// The last attempt reached no broker.
    Down,
    /// The broker will not open its stream, as when there is no such queue.
    Refused,
    /// Its stream is open.
    Up,
    /// The destination is full, or there is no room to set aside a message that the broker refuses.
    Blocked,
    /// A broker kept the connection alive and confirmed nothing, and none has confirmed anything since.
    Stalled,
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
