//! All that a spool keeps besides its messages.
//!
//! It has a bounded size, and is saved whole into space that was claimed in advance. So forwarding, dropping and
//! counting never need room on the disk.

use std::collections::VecDeque;
use std::time::Duration;

use mq_log::Position;
use mq_protocol::Weight;
use mq_protocol::frame::{Progress, Ticket};
use mq_protocol::status::Accounts;
use serde::{Deserialize, Serialize};

use super::{Drops, LinkState, SpoolStatus, WhenFull};

const MAX_ALARMS: usize = 8;
const MAX_TEXT_BYTES: usize = 512;
const JAM_REASON: &str = "there is no room to set aside a message that the broker will not take; move \
                          diverted-*.jsonl out of the spool's directory, or make room on its disk";

/// A spool at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) state: State,
    /// By rank.
    pub(super) marks: Vec<Marks>,
    /// The log was synced up to here, and the books cover just that.
    pub(super) logged: u64,
    /// The spool's own clock, which runs on from one start to the next.
    pub(super) clock: Duration,
    /// The store fills these in, since it has the messages and the wall clock.
    pub(super) times: Times,
}

impl Checkpoint {
    /// Whether its numbers leave room to count on. Only a file that was edited, checksum and all, fails this.
    pub(super) fn is_sound(&self) -> bool {
        let State { books, cursor, .. } = self.state;
        let Drops { oldest, random, priority, expired, damaged, undeliverable } = books.drops;
        let counts = [books.held, books.held_bytes, books.forwarded, books.diverted, books.refused];
        let others = [cursor.confirmed, cursor.stored, self.clock.as_secs()];
        let mut all = counts.into_iter().chain(others).chain([
            oldest,
            random,
            priority,
            expired,
            damaged,
            undeliverable,
        ]);
        all.all(|number| number < 1 << 60) && self.logged < u64::MAX << 40 && self.marks.len() <= 256
    }

    /// `wall` is the time since 1970.
    pub(super) fn status(&self, wall: Duration) -> SpoolStatus {
        let Self { state, times, .. } = self;
        let since = |time: Duration| wall.saturating_sub(time).as_millis() as f64 / 1e3;
        let (link, reason) = state.shown_link();
        SpoolStatus {
            queue: state.queue.clone(),
            origin: state.origin.clone(),
            servers: state.servers.clone(),
            accounts: state.books.accounts(),
            drops: state.books.drops,
            refused: state.books.refused,
            held_bytes: state.books.held_bytes,
            in_flight: state.stamped.len() as u64,
            oldest_age_seconds: times.oldest_created.map(since),
            last_confirmation_seconds: times.last_confirmation.map(since),
            max_messages: state.terms.max_messages,
            max_bytes: state.terms.max_bytes,
            when_full: state.terms.when_full,
            link,
            reason,
            alarms: state.alarms.clone(),
        }
    }
}

/// Since 1970.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Times {
    pub(super) oldest_created: Option<Duration>,
    pub(super) last_confirmation: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) books: Books,
    pub(super) cursor: Cursor,
    pub(super) forwarder: u64,
    pub(super) queue: String,
    pub(super) origin: String,
    pub(super) servers: Vec<String>,
    pub(super) terms: Terms,
    pub(super) link: LinkState,
    pub(super) reason: Option<String>,
    /// Whether a refused message waits for room to be set aside. That hides the state of the link.
    pub(super) is_jammed: bool,
    pub(super) alarms: Vec<String>,
    /// The messages that have a number and no answer, from [`Cursor::confirmed`] on.
    pub(super) stamped: VecDeque<Stamped>,
}

impl State {
    pub(super) fn progress(&self) -> Progress {
        let Cursor { confirmed, stored, .. } = self.cursor;
        Progress::new(confirmed, confirmed + self.stamped.len() as u64, stored)
    }

    pub(super) fn set_link(&mut self, link: LinkState, reason: Option<&str>) {
        (self.link, self.reason) = (link, reason.map(one_line));
    }

    /// How forwarding is going, and why.
    pub(super) fn shown_link(&self) -> (LinkState, Option<String>) {
        match self.is_jammed {
            true => (LinkState::Blocked, Some(JAM_REASON.into())),
            false => (self.link, self.reason.clone()),
        }
    }

    pub(super) fn raise_alarm(&mut self, text: &str) {
        let text = one_line(text);
        if !self.alarms.contains(&text) {
            tracing::warn!(origin = self.origin, queue = self.queue, "{text}");
            self.alarms.push(text);
            self.alarms.drain(..self.alarms.len().saturating_sub(MAX_ALARMS));
        }
    }
}

/// A text, perhaps the broker's, cut to a length and a form that are safe to keep and to print.
fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Books {
    pub(super) held: u64,
    pub(super) held_bytes: u64,
    pub(super) forwarded: u64,
    pub(super) diverted: u64,
    pub(super) drops: Drops,
    pub(super) refused: u64,
}

impl Books {
    pub(super) fn accounts(&self) -> Accounts {
        let mut accounts = Accounts::default();
        (accounts.forwarded, accounts.held) = (self.forwarded, self.held);
        (accounts.dropped, accounts.diverted) = (self.drops.total(), self.diverted);
        accounts.accepted = accounts.forwarded + accounts.held + accounts.dropped + accounts.diverted;
        accounts
    }

    pub(super) fn hold(&mut self, extent: Extent) {
        self.held += 1;
        self.held_bytes += u64::from(extent.payload_bytes);
    }

    pub(super) fn release(&mut self, extent: Extent) {
        self.held -= 1;
        self.held_bytes -= u64::from(extent.payload_bytes);
    }
}

/// Where the stream to the broker stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// That of every stamped message.
    pub(super) epoch: u64,
    pub(super) confirmed: u64,
    pub(super) stored: u64,
    ticket: Option<(u64, u64)>,
}

impl Cursor {
    pub(super) fn ticket(&self) -> Option<Ticket> {
        self.ticket.map(|(store, time)| Ticket::new(store, time))
    }

    pub(super) fn set_ticket(&mut self, ticket: Ticket) {
        self.ticket = Some((ticket.store, ticket.time));
    }
}

/// The settings that a spool keeps from one start to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) max_messages: u64,
    pub(super) max_bytes: u64,
    pub(super) when_full: WhenFull,
    pub(super) segment_bytes: u32,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            max_messages: 1_000_000,
            max_bytes: 1 << 30,
            when_full: WhenFull::Wait,
            segment_bytes: 4 << 20,
        }
    }
}

/// What has left one rank. Messages leave a rank oldest first, so no drop needs a record of its own.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Marks {
    /// The rank's messages up to this position are stamped or gone.
    pub(super) taken: u64,
    /// The last one that was dropped at random.
    pub(super) victim: u64,
    /// The newest message of any rank at that moment.
    pub(super) newest: u64,
}

/// Where a message is in the log, and what it counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) position: Position,
    pub(super) record_bytes: u32,
    pub(super) payload_bytes: u32,
}

/// A message that has its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StampedRow", into = "StampedRow")]
pub(super) struct Stamped {
    pub(super) extent: Extent,
    pub(super) weight: Weight,
}

/// There may be thousands, so they are saved without the names of their fields.
type StampedRow = (u64, u32, u32, f32);

impl From<Stamped> for StampedRow {
    fn from(Stamped { extent, weight }: Stamped) -> Self {
        (extent.position.into(), extent.record_bytes, extent.payload_bytes, weight.get() as f32)
    }
}

impl From<StampedRow> for Stamped {
    fn from((position, record_bytes, payload_bytes, weight): StampedRow) -> Self {
        let extent = Extent { position: position.into(), record_bytes, payload_bytes };
        Self { extent, weight: Weight::new(weight.into()) }
    }
}
