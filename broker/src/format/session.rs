//! A session on disk, and what can happen to it.
//!
//! A session keeps its messages in a queue of its own. That queue's name, which is also the session's key in the
//! store, is the session's name after a character that no other queue's name may hold.

use std::sync::Arc;
use std::time::Duration;

use mq_routing::{Filing, Signatures};
use serde::{Deserialize, Serialize};

use super::{Counters, EntryId, Extensions, Fate, PageSummary, Row, SavedPage, SavedQueue};
use crate::time::Time;

const MARK: char = '@';

pub(crate) fn session_key(name: &str) -> Arc<str> {
    format!("{MARK}{name}").into()
}

/// The name of the session whose queue this is.
pub(crate) fn session_name(queue: &str) -> Option<&str> {
    queue.strip_prefix(MARK)
}

/// Whether a queue, or a session's, is in RAM alone and goes with its consumer.
pub(crate) fn is_temporary(queue: &str) -> bool {
    session_name(queue).unwrap_or(queue).starts_with('~')
}

/// Whether a queue's messages are in records that sessions share, and so are counted by record.
pub(crate) fn shares_records(queue: &str) -> bool {
    queue.starts_with(MARK) || queue == mq_protocol::TOPICS
}

/// A step in a session's life. The running manager and its recovery take the same steps.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SessionChange<'a> {
    /// A consumer has it. This creates it if need be.
    Attached,
    Left(Time),
    Agreed(Terms),
    /// It wants the matching messages from this sequence number on.
    Subscribed {
        filter: &'a str,
        selector: &'a str,
        since: u64,
        options: u64,
    },
    Unsubscribed {
        filter: &'a str,
    },
    /// It takes no more messages, and those that it has are to meet this fate.
    Ending(Fate),
    Removed,
    /// This number tells it from earlier sessions of its name.
    Born(u64),
    /// It belongs to this user.
    Owned(&'a str),
}

/// What a session's consumers have asked for. The manager's settings fill the gaps, and cap the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) expiry_ms: Option<u64>,
    pub(crate) max_messages: Option<u64>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) when_full: Option<SessionWhenFull>,
    pub(crate) manner: Manner,
}

/// As [`mq_protocol::frame::Manner`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Manner {
    #[default]
    Plain,
    Ordered,
    Shared,
}

/// Which message a full session drops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SessionWhenFull {
    DropOldest,
    DropNewest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedSession {
    /// When the manager must look at it again, even if nothing asks for it.
    pub(crate) review: Time,
    pub(crate) subscriptions: Vec<SavedSubscription>,
    pub(crate) terms: Terms,
    pub(crate) birth: u64,
    pub(crate) owner: Option<Arc<str>>,
    pub(crate) ending: Option<Fate>,
    /// It has been offered every message below this sequence number that it wants.
    pub(crate) position: u64,
    /// Absent while a consumer has it.
    pub(crate) left: Option<Time>,
    pub(crate) last_used: Option<Time>,
    pub(crate) queue: SavedQueue,
    /// Each under the least id that it may hold.
    pub(crate) pages: Vec<(EntryId, ListedPage)>,
    pub(crate) extensions: Extensions,
}

impl SavedSession {
    pub(crate) fn payload_bytes(&self) -> u64 {
        let page = |(_, page): &(EntryId, ListedPage)| match page {
            ListedPage::Inline(rows) => rows.iter().map(|row| u64::from(row.payload_bytes)).sum(),
            ListedPage::Apart(summary) => summary.payload_bytes,
        };
        let held = self.queue.held.iter().map(|held| u64::from(held.row.payload_bytes));
        self.pages.iter().map(page).chain(held).sum()
    }

    /// The RAM of its lists of messages.
    pub(crate) fn index_bytes(&self) -> u64 {
        let rows = |(_, page): &(EntryId, ListedPage)| match page {
            ListedPage::Inline(rows) => size_of_val(&rows[..]),
            ListedPage::Apart(_) => 0,
        };
        let lists = size_of_val(&self.pages[..]) + size_of_val(&self.queue.held[..]);
        (lists + self.pages.iter().map(rows).sum::<usize>()) as u64
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedSubscription {
    pub(crate) filter: String,
    pub(crate) selector: String,
    pub(crate) since: u64,
    pub(crate) options: u64,
    /// Where the store's table of routes has it.
    pub(crate) filings: Vec<Filing>,
    pub(crate) extensions: Extensions,
}

/// A short page is kept with its session, so that a new message costs one read and one write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ListedPage {
    Inline(Vec<Row>),
    Apart(PageSummary),
}

/// One session's part of a checkpoint. `None` removes a value.
#[derive(Debug)]
pub(crate) struct SessionChanges {
    pub(crate) key: Arc<str>,
    pub(crate) session: Option<Arc<SavedSession>>,
    pub(crate) pages: Vec<(EntryId, Option<SavedPage>)>,
}

/// All that a start needs to know of the sessions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SessionTotals {
    pub(crate) count: u64,
    pub(crate) expired: u64,
    /// How many sessions `Posted` records have named.
    pub(crate) posted: u64,
    /// No review is later than this expiry calls for. Absent if it is unlimited.
    pub(crate) longest_expiry: Option<Duration>,
    /// Those of every session that there has been, added up.
    pub(crate) counters: Counters,
    pub(crate) signatures: Signatures,
    pub(crate) extensions: Extensions,
}

/// A byte of an MQTT name as a session's name has it. One that a name cannot hold is a colon and two digits.
pub(crate) fn escaped(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
        char::from(byte).into()
    } else {
        format!(":{byte:02X}")
    }
}
