//! Changes to queues.

use serde::{Deserialize, Serialize};

use super::Settings;

/// The query that takes an [`Order`], and that [`Effect`] answers once that is durable.
pub const ORDER_QUERY: &str = "order";

/// What to do. Each `queue` is `QUEUE` or `QUEUE@MANAGER`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Order {
    /// Declares a queue, which then survives restarts.
    #[non_exhaustive]
    Create {
        /// Its address.
        queue: String,
        /// Its table.
        #[serde(default)]
        settings: Settings,
    },
    /// Changes the settings of a queue that the configuration file does not declare.
    #[non_exhaustive]
    Change {
        /// Its address.
        queue: String,
        /// The keys to set, and with `null` those to remove, as in RFC 7396.
        settings: Settings,
    },
    /// Stops deliveries, to consumers and to its channel. It still takes messages.
    #[non_exhaustive]
    Pause {
        /// Its address.
        queue: String,
    },
    /// Starts them again.
    #[non_exhaustive]
    Resume {
        /// Its address.
        queue: String,
    },
    /// Removes the messages that wait now. Those that are with a consumer stay.
    #[non_exhaustive]
    Purge {
        /// Its address.
        queue: String,
    },
    /// Moves the messages that wait now to another queue of the same manager, in their order.
    #[non_exhaustive]
    Move {
        /// Its address.
        queue: String,
        /// That of the other.
        to: String,
        /// The most to move.
        count: Option<u64>,
    },
    /// Moves dead letters back to the queues that they came from.
    #[non_exhaustive]
    Replay {
        /// Whose dead letters, unless it is the first manager.
        manager: Option<String>,
        /// Only those that came from the queue of this name.
        from: Option<String>,
        /// The most to move.
        count: Option<u64>,
    },
    /// Sends a queue's clients away, purges it, and forgets its settings and its books.
    #[non_exhaustive]
    Delete {
        /// Its address.
        queue: String,
    },
}

impl Order {
    /// [`Order::Create`].
    pub fn create(queue: impl Into<String>, settings: Settings) -> Self {
        Self::Create { queue: queue.into(), settings }
    }

    /// [`Order::Change`].
    pub fn change(queue: impl Into<String>, settings: Settings) -> Self {
        Self::Change { queue: queue.into(), settings }
    }

    /// [`Order::Pause`].
    pub fn pause(queue: impl Into<String>) -> Self {
        Self::Pause { queue: queue.into() }
    }

    /// [`Order::Resume`].
    pub fn resume(queue: impl Into<String>) -> Self {
        Self::Resume { queue: queue.into() }
    }

    /// [`Order::Purge`].
    pub fn purge(queue: impl Into<String>) -> Self {
        Self::Purge { queue: queue.into() }
    }

    /// [`Order::Move`].
    pub fn move_to(queue: impl Into<String>, to: impl Into<String>, count: Option<u64>) -> Self {
        Self::Move { queue: queue.into(), to: to.into(), count }
    }

    /// [`Order::Replay`].
    pub fn replay(manager: Option<String>, from: Option<String>, count: Option<u64>) -> Self {
        Self::Replay { manager, from, count }
    }

    /// [`Order::Delete`].
    pub fn delete(queue: impl Into<String>) -> Self {
        Self::Delete { queue: queue.into() }
    }
}

/// What an [`Order`] has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Effect {
    /// The queue, as `QUEUE@MANAGER`.
    pub queue: String,
    /// How many messages were purged or moved.
    pub messages: u64,
    /// How many it passed over, because they are with a consumer, unreadable, or have nowhere to go.
    pub skipped: u64,
    /// Why the first was passed over, or why it stopped short.
    pub reason: Option<String>,
    /// Whether it stopped short, as when the other queue is full.
    pub stopped: bool,
}
