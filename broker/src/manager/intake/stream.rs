//! One sender's numbered messages, until they are decided and answered.

use std::collections::VecDeque;
use std::sync::Arc;

use mq_log::Position;
use mq_protocol::frame::{Backing, Envelope, OpenStream, Publish, StreamOpened};
use mq_protocol::{ErrorCode, Outcome};

use super::window::Window;
use crate::format::{Gap, StreamKey, StreamPosition};
use crate::manager::commons::Budget;
use crate::manager::io::Peer;
use crate::manager::queue::Need;
use crate::security::User;
use crate::shedding::Lot;
use crate::stream::Answers;
use crate::time::Time;

/// Past so many, frames that were let go share one record and the first one's deadline.
const MAX_STUBS: usize = 64;

/// A published frame that is not yet decided.
#[derive(Debug)]
pub(super) struct Waiting {
    pub(super) arrived: Time,
    pub(super) content: Content,
    /// What it takes of the waiting room.
    pub(super) charged: u64,
}

#[derive(Debug)]
pub(super) enum Content {
    Messages {
        messages: VecDeque<Envelope>,
        atomic: bool,
    },
    /// So many messages were let go for want of RAM. The sender has them still.
    Stub {
        count: u32,
        first: Need,
    },
}

/// What a sender did that the protocol does not allow.
#[derive(Debug, thiserror::Error)]
#[error("Publish {0}")]
pub(crate) struct Breach(String);

#[derive(Debug)]
pub(crate) struct Stream {
    pub(super) peer: Peer,
    /// Its place among those that its destination has had.
    pub(super) ordinal: u64,
    /// Absent if the sender wants no position kept.
    pub(crate) key: Option<Arc<StreamKey>>,
    /// Absent if the sender may do everything.
    pub(super) user: Option<Arc<User>>,
    /// The request, until the position has been looked up.
    pub(crate) opening: Option<Box<OpenStream>>,
    /// The answer to that, while it waits for a sync.
    pub(super) greeting: Option<(Position, StreamOpened)>,
    pub(super) position: StreamPosition,
    pub(super) position_changed: bool,
    /// What its sender has forgotten, if a further frame shows that the sender lives.
    pub(super) suspected: Option<Box<Gap>>,
    /// The number that the next frame must begin with.
    expected: u64,
    /// One more than the last number that ever came.
    received: u64,
    /// When the messages that the sender was asked for again first arrived.
    asked_again: Option<Time>,
    pub(super) waiting: VecDeque<Waiting>,
    /// What those take of the waiting room.
    pub(super) waiting_bytes: u64,
    pub(super) window: Window,
    pub(super) admitted_at: Time,
    /// When a forwarder was last told that it must wait.
    pub(super) reassured_at: Time,
    /// The queue that last held it up, if its destination has several.
    pub(super) stalled_at: Option<usize>,
    /// The refusal that has broken its chain of messages, and the queue that counts it.
    pub(super) broken_by: Option<(ErrorCode, Option<usize>)>,
    pub(super) answers: Answers,
    /// What the sender had confirmed when it asked to close.
    pub(super) closing: Option<u64>,
}

impl Stream {
    pub(crate) fn new(
        peer: Peer,
        key: Option<Arc<StreamKey>>,
        user: Option<Arc<User>>,
        request: OpenStream,
    ) -> Self {
        Self {
            peer,
            ordinal: 0,
            key,
            user,
            opening: Some(Box::new(request)),
            greeting: None,
            position: StreamPosition::default(),
            position_changed: false,
            suspected: None,
            expected: 0,
            received: 0,
            asked_again: None,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            window: Window::default(),
            admitted_at: Time::default(),
            reassured_at: Time::default(),
            stalled_at: None,
            broken_by: None,
            answers: Answers::default(),
            closing: None,
        }
    }

    /// Goes on from this number. All before it are answered.
    pub(super) fn start_at(&mut self, number: u64) {
        self.position.confirm(number);
        (self.expected, self.answers, self.asked_again) = (number, Answers::starting_at(number), None);
    }

    /// That of the next unit. It owes nothing to timing, so that a seed repeats a sample.
    pub(super) fn lot(&self) -> Lot {
        self.ordinal.rotate_right(24) ^ self.position.next()
    }

    /// Whether its sender keeps what is not answered, and so would rather wait than be refused.
    pub(super) fn is_forwarder(&self) -> bool {
        self.position.ledger.is_some()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.answers.is_empty()
    }

    /// Frees its lists while they are empty, since most streams are idle.
    pub(super) fn shrink(&mut self) {
        if self.is_idle() {
            self.waiting = VecDeque::new();
            self.answers.shrink();
        }
    }

    /// Whether every message that it sent is answered, those that it has yet to send again included.
    pub(super) fn is_answered(&self) -> bool {
        self.is_idle() && self.answers.next() >= self.received
    }

    /// Takes in a frame. Messages that were decided before get their original answers.
    pub(super) fn receive(&mut self, frame: Publish, now: Time) -> Result<(), Breach> {
        if self.opening.is_some() || self.greeting.is_some() {
            return Err(Breach("came before StreamOpened; wait for that first".to_owned()));
        }
        if frame.confirmed > self.answers.next() && self.is_idle() {
            self.start_at(frame.confirmed);
        }
        if self.asked_again.is_some() && frame.first > self.expected {
            self.received = self.received.max(frame.first.saturating_add(frame.messages.len() as u64));
            return Ok(());
        }
        let end = frame.first.checked_add(frame.messages.len() as u64);
        let Some(end) = end.filter(|_| frame.first == self.expected && frame.confirmed <= frame.first) else {
            let Publish { first, confirmed, .. } = frame;
            let expected = self.expected;
            return Err(Breach(format!(
                "has first = {first} and confirmed = {confirmed}, but {expected} is next"
            )));
        };
        self.position.confirm(frame.confirmed.min(self.answers.next()));
        let mut messages = VecDeque::from(frame.messages);
        while self.expected < end.min(self.position.next()) {
            let (count, outcome) = self.position.outcome_of(self.expected);
            let count = count.min(end - self.expected);
            let detail = || "this message was sent before, and this is the answer from then".to_owned();
            self.answers.push(self.peer, count as u32, outcome, detail);
            messages.drain(..count as usize);
            self.expected += count;
        }
        (self.expected, self.received) = (end, self.received.max(end));
        let arrived = self.asked_again.take().unwrap_or(now);
        if !messages.is_empty() {
            let content = Content::Messages { messages, atomic: frame.atomic };
            self.waiting.push_back(Waiting { arrived, content, charged: 0 });
        }
        Ok(())
    }

    /// Decides the next messages. Its position remembers so many runs of outcomes.
    pub(super) fn answer(
        &mut self,
        count: u32,
        outcome: Outcome,
        max_runs: usize,
        detail: impl FnOnce() -> String,
    ) {
        self.position.decide(count, outcome, max_runs);
        self.position_changed = true;
        self.answers.push(self.peer, count, outcome, detail);
    }

    /// Moves the frames that must wait into the waiting room, and lets go of those that do not fit.
    pub(super) fn settle_in(&mut self, budget: &mut Budget) {
        let is_new =
            |waiting: &&Waiting| waiting.charged == 0 && matches!(waiting.content, Content::Messages { .. });
        let settled = self.waiting.len() - self.waiting.iter().rev().take_while(is_new).count();
        for mut waiting in self.waiting.split_off(settled) {
            let Content::Messages { messages, atomic } = &mut waiting.content else { continue };
            let (count, bytes) = (messages.len() as u32, window_bytes(messages));
            let stubs = self.waiting.iter().rev().take_while(|waiting| waiting.charged == 0).count();
            if stubs == 0 && bytes <= self.window.room(self.waiting_bytes, budget) {
                for envelope in messages {
                    (envelope.message, envelope.backing) = (envelope.keepable(false), Backing::Own);
                }
                waiting.charged = bytes;
                self.waiting_bytes += bytes;
                budget.waiting += bytes;
            } else if stubs >= MAX_STUBS
                && let Some(Waiting { content: Content::Stub { count: last, .. }, .. }) =
                    self.waiting.back_mut()
                && let Some(sum) = last.checked_add(count)
            {
                *last = sum;
                continue;
            } else {
                let unit = if *atomic { messages.len() } else { 1 };
                waiting.content =
                    Content::Stub { count, first: Need::of(messages.range(..unit)).unwrap_or_default() };
                self.window.narrow(budget);
            }
            self.waiting.push_back(waiting);
        }
    }

    /// Gives back what a frame takes of the waiting room beyond what is left of it.
    pub(super) fn move_out(&mut self, waiting: &mut Waiting, budget: &mut Budget) {
        if let (Content::Messages { messages, .. }, 1..) = (&waiting.content, waiting.charged) {
            let freed = waiting.charged - window_bytes(messages);
            waiting.charged -= freed;
            self.waiting_bytes -= freed;
            budget.waiting -= freed;
        }
    }

    /// Forgets the stubs, which are all that waits, and gives the first message to be sent again.
    pub(super) fn ask_again(&mut self, first_arrived: Time) -> u64 {
        self.waiting.clear();
        self.asked_again = Some(first_arrived);
        self.expected = self.position.next();
        self.expected
    }
}

pub(super) fn window_bytes(messages: &VecDeque<Envelope>) -> u64 {
    messages.iter().map(|envelope| Envelope::window_bytes(envelope.message.len())).sum()
}
