//! A consumer's subscription: buffers deliveries, gathers verdicts into runs, and grants credit.

use std::collections::VecDeque;

use bytes::Bytes;
use mq_protocol::MAX_BATCH;
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Close, Deliver, Delivery, OpenConsumer, Settle, SettleRun, Verdict,
};

use super::{Break, Link, Machine, Phase};
use crate::{Error, Result};

/// Upper bounds on what a `Settle` and each of its runs take, a reason aside.
const FRAME_OVERHEAD: usize = 16;
const RUN_OVERHEAD: usize = 24;

/// Names a delivery. The broker's numbers start again on each connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    connection: u64,
    number: u64,
}

/// A delivery on its way to the application, which owes it one [`Subscription::settle`].
pub(crate) struct Taken {
    pub(crate) tag: Tag,
    pub(crate) attempt: u32,
    pub(crate) message: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Intent {
    Consume,
    /// Take no more, and close once the application has settled what it holds.
    Drain,
    Close,
}

/// What lasts no longer than one connection.
#[derive(Default)]
struct Flow {
    /// Granted, and not yet used by the broker.
    credit: u64,
    /// Starts at tag `taken`.
    unseen: VecDeque<Delivery>,
    taken: u64,
    /// Taken and not yet settled.
    held: u64,
    verdicts: VecDeque<SettleRun>,
    released: bool,
}

pub(crate) struct Subscription {
    queue: String,
    prefetch: u32,
    /// How many more deliveries the application wants.
    wanted: u64,
    phase: Phase,
    intent: Intent,
    connection: u64,
    flow: Flow,
    was_opened: bool,
    has_settled: bool,
    failure: Option<Error>,
}

impl Subscription {
    pub(crate) fn new(queue: String, prefetch: u32, limit: Option<u64>) -> Self {
        Self {
            queue,
            prefetch,
            wanted: limit.unwrap_or(u64::MAX),
            phase: Phase::Unopened,
            intent: Intent::Consume,
            connection: 0,
            flow: Flow::default(),
            was_opened: false,
            has_settled: false,
            failure: None,
        }
    }

    /// Whether the broker attached the consumer, once that is known.
    pub(crate) fn opening(&self) -> Option<Result<()>> {
        if self.was_opened { Some(Ok(())) } else { self.ending().map(|end| end.and(Err(Error::Closed))) }
    }

    /// How the subscription ended, once it has.
    pub(crate) fn ending(&self) -> Option<Result<()>> {
        self.is_finished().then(|| self.failure.clone().map_or(Ok(()), Err))
    }

    /// The next delivery, or the end of them; `None` if there is neither yet.
    pub(crate) fn take(&mut self) -> Option<Result<Option<Taken>>> {
        if self.wanted == 0 || self.intent != Intent::Consume {
            return Some(Ok(None));
        }
        let Some(delivery) = self.flow.unseen.pop_front() else {
            return self.ending().map(|end| end.map(|()| None));
        };
        let tag = Tag { connection: self.connection, number: self.flow.taken };
        self.flow.taken += 1;
        self.flow.held += 1;
        self.wanted -= 1;
        Some(Ok(Some(Taken { tag, attempt: delivery.attempt, message: delivery.envelope.message })))
    }

    pub(crate) fn settle(&mut self, tag: Tag, verdict: Verdict) {
        self.has_settled = true;
        // On a later connection the same number names another message.
        if tag.connection != self.connection || self.phase != Phase::Open {
            return;
        }
        self.flow.held -= 1;
        match self.flow.verdicts.back_mut() {
            Some(run) if run.first + u64::from(run.count) == tag.number && run.verdict == verdict => {
                run.count += 1;
            }
            _ => self.flow.verdicts.push_back(SettleRun::new(tag.number, 1, verdict)),
        }
    }

    /// Gives back what the application never saw, and closes once it has settled the rest.
    pub(crate) fn drain(&mut self) {
        self.intent = self.intent.max(Intent::Drain);
    }

    /// Grants as much credit as the prefetch and the limit allow.
    fn grant(&mut self) -> u32 {
        let coming = self.flow.credit + self.flow.unseen.len() as u64;
        let credit = (u64::from(self.prefetch) - self.flow.held).min(self.wanted) - coming;
        self.flow.credit += credit;
        credit as u32
    }

    /// As many verdicts as fit in a frame.
    fn take_verdicts(&mut self, max_frame_bytes: u32) -> Vec<SettleRun> {
        let mut bytes = FRAME_OVERHEAD;
        let fitting = self.flow.verdicts.iter().take(MAX_BATCH).take_while(|run| {
            bytes += RUN_OVERHEAD + if let Verdict::Reject(reason) = &run.verdict { reason.len() } else { 0 };
            bytes <= max_frame_bytes as usize
        });
        let count = fitting.count().max(1).min(self.flow.verdicts.len());
        self.flow.verdicts.drain(..count).collect()
    }

    fn poll_open(&mut self, link: Link) -> Option<ClientFrame> {
        if self.intent != Intent::Consume && !self.flow.released {
            // A run past the last tag also covers deliveries on their way here, and stops further ones.
            // It goes first, or the broker would spend leftover credit on what the other runs give back.
            self.flow.verdicts.push_front(SettleRun::new(self.flow.taken, u32::MAX, Verdict::Release));
            self.flow.unseen.clear();
            self.flow.released = true;
        }
        let runs = self.take_verdicts(link.max_frame_bytes);
        // Credit follows the verdicts that earned it, which bounds the verdicts that can wait here.
        let credit = if self.flow.released || !self.flow.verdicts.is_empty() { 0 } else { self.grant() };
        if credit > 0 || !runs.is_empty() {
            return Some(Settle::new(link.handle, credit, runs).into());
        }
        if self.intent == Intent::Close || (self.intent == Intent::Drain && self.flow.held == 0) {
            self.phase = Phase::Closing;
            return Some(Close::new(link.handle, 0).into());
        }
        None
    }

    fn handle_deliver(&mut self, deliver: Deliver) -> Result<(), Break> {
        if self.flow.released {
            return Ok(());
        }
        let (count, due) = (deliver.deliveries.len() as u64, self.flow.taken + self.flow.unseen.len() as u64);
        if deliver.first != due || count > self.flow.credit {
            return Err(Break::Violation(format!(
                "it sent {count} deliveries from tag {}, with tag {due} due and credit for {}",
                deliver.first, self.flow.credit
            )));
        }
        self.flow.credit -= count;
        self.flow.unseen.extend(deliver.deliveries);
        Ok(())
    }

    fn finish(&mut self, failure: Option<Error>) {
        if self.phase != Phase::Finished {
            self.phase = Phase::Finished;
            self.flow = Flow::default();
            self.failure = failure;
        }
    }

    /// Ends without the broker's word that the settlements are safe.
    fn finish_unconfirmed(&mut self) {
        self.finish(self.has_settled.then_some(Error::Interrupted));
    }
}

impl Machine for Subscription {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        match self.phase {
            Phase::Unopened if self.intent == Intent::Consume => {
                self.phase = Phase::Opening;
                Some(OpenConsumer::new(link.handle, self.queue.clone(), self.grant()).into())
            }
            Phase::Unopened => {
                self.finish_unconfirmed();
                None
            }
            Phase::Open => self.poll_open(link),
            _ => None,
        }
    }

    fn handle_frame(&mut self, frame: BrokerFrame, _: Link) -> Result<(), Break> {
        match (self.phase, frame) {
            (Phase::Opening, BrokerFrame::ConsumerOpened(_)) => {
                self.phase = Phase::Open;
                self.was_opened = true;
            }
            (Phase::Open | Phase::Closing, BrokerFrame::Deliver(deliver)) => self.handle_deliver(deliver)?,
            (Phase::Opening | Phase::Open | Phase::Closing, BrokerFrame::Closed(closed)) => {
                match closed.fault {
                    Some(fault) => self.finish(Some(Break::unless_final(fault)?.into())),
                    None if self.phase == Phase::Closing => self.finish(None),
                    None => return Err(Break::out_of_place("consumer")),
                }
            }
            _ => return Err(Break::out_of_place("consumer")),
        }
        Ok(())
    }

    fn handle_disconnect(&mut self) {
        if self.intent != Intent::Consume {
            self.finish_unconfirmed();
        } else if self.phase != Phase::Finished {
            // The broker has taken back everything unsettled, and will deliver it again.
            self.phase = Phase::Unopened;
            self.connection += 1;
            self.flow = Flow::default();
        }
    }

    fn give_up(&mut self, error: &Error) {
        self.finish(Some(error.clone()));
    }

    fn close(&mut self) {
        self.intent = Intent::Close;
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }
}
