//! Frames of a session: a consumer's subscriptions and backlog, which outlive its connection.

use bytes::{Bytes, BytesMut};

use super::Handle;
use crate::Fault;
use crate::wire::{DecodeError, Decoded, Wire, wire_structs};

/// What a full session gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionWhenFull {
    /// The message that has waited longest.
    DropOldest = 0,
    /// The message that is arriving.
    DropNewest = 1,
}

/// How a session treats its consumers. It never travels.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Manner {
    /// It has one at a time, and what that leaves unsettled has failed an attempt.
    #[default]
    Plain,
    /// It has one at a time, and what that leaves unsettled goes first to the next, however long that takes.
    Ordered,
    /// It has many, which compete.
    Shared,
}

impl SessionWhenFull {
    /// The policy's name in output and documents, such as `drop-oldest`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::DropOldest => "drop-oldest",
            Self::DropNewest => "drop-newest",
        }
    }
}

impl Wire for SessionWhenFull {
    fn put(&self, out: &mut BytesMut) {
        (*self as u16).put(out);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        let all = [Self::DropOldest, Self::DropNewest];
        all.get(usize::from(u16::get(input)?)).copied().ok_or(DecodeError::new("no policy has this number"))
    }
}

wire_structs! {
    /// Which messages a session wants. It has one subscription for each filter, and a new one replaces it.
    pub struct Subscription {
        /// A pattern of topics, in MQTT's syntax.
        pub filter: String,
        /// A condition on the message, or empty for none.
        pub selector: String,
    }
    local {
        /// Kept for a listener, whose own they are.
        pub options: u64,
    }

    /// What a client asks for its session.
    ///
    /// An absent term stays as the session has it, or takes the manager's default. The manager's settings are
    /// ceilings, and `u64::MAX` asks for the most allowed.
    #[derive(Copy, Default)]
    pub struct Terms {
        /// How long the session outlasts its connection. With 0 they end together.
        pub expiry_ms: Option<u64>,
        /// The depth at which it is full. Not 0.
        pub max_messages: Option<u64>,
        /// The payload bytes at which it is full. Not 0.
        pub max_bytes: Option<u64>,
        /// What it gives up when it is full.
        pub when_full: Option<SessionWhenFull>,
    }

    /// Attaches to a session, creating it if need be, and takes it over from any other consumer.
    pub struct OpenSession {
        /// The number by which this connection will know it.
        pub handle: Handle,
        /// An [`Address`](crate::Address). A temporary session lives in RAM, and ends with its consumer.
        pub session: String,
        /// How many deliveries the broker may send. Each uses one up.
        pub credit: u32,
        /// Whether to end any session of this name first.
        pub fresh: bool,
        /// Its expiry and limits.
        pub terms: Terms,
        /// Added to those that it has, all or none.
        pub subscriptions: Vec<Subscription>,
    }
    local {
        /// How it treats its consumers.
        pub manner: Manner,
    }

    /// The session and its subscriptions are durable. From here on its handle is a consumer's.
    pub struct SessionOpened {
        /// The session.
        pub handle: Handle,
        /// Whether it was there before.
        pub resumed: bool,
        /// All that it has.
        pub subscriptions: Vec<Subscription>,
    }
    local {
        /// Tells an [ordered](Manner::Ordered) session from earlier ones of its name.
        pub birth: u64,
    }

    /// Changes an open session's subscriptions, all or none. One that names none is answered once all earlier
    /// verdicts are durable.
    pub struct Subscribe {
        /// The session.
        pub handle: Handle,
        /// The subscriptions to add or replace.
        pub add: Vec<Subscription>,
        /// The filters to remove.
        pub remove: Vec<String>,
    }

    /// Answers the oldest unanswered [`Subscribe`], once its change is durable.
    pub struct Subscribed {
        /// The session.
        pub handle: Handle,
        /// Why nothing was changed, if so. The handle stays open.
        pub fault: Option<Fault>,
    }
    local {
        /// Whether the manager may have retained messages from before this.
        pub has_retained: bool,
    }

    /// Ends a session and purges its messages. The broker answers with [`Closed`](super::Closed).
    pub struct EndSession {
        /// A number that is not in use, under which the answer comes.
        pub handle: Handle,
        /// An [`Address`](crate::Address).
        pub session: String,
    }
}

macro_rules! from_filter {
    ($($filter:ty),*) => {$(
        /// A subscription to a filter, with no selector.
        impl From<$filter> for Subscription {
            fn from(filter: $filter) -> Self {
                Self::new(filter.into(), String::new())
            }
        }
    )*};
}
from_filter!(&str, &String, String);

impl Subscription {
    /// Sets [`selector`](Self::selector).
    #[must_use]
    pub fn with_selector(self, selector: impl Into<String>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// What it counts for against [`MAX_SUBSCRIPTION_BYTES`](crate::MAX_SUBSCRIPTION_BYTES).
    pub fn text_bytes(&self) -> usize {
        self.filter.len() + self.selector.len()
    }
}
