//! A consumer's feed from a queue or a session: attaches on each connection, and ends in good order.

use mq_protocol::Fault;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Close, Envelope, OpenConsumer, Settle, Verdict};

use super::flow::Flow;
use super::{Break, Change, Link, Machine, Phase, SessionState};
use crate::{Error, Result};

/// Names a delivery. The broker's numbers start again on each connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    connection: u64,
    number: u64,
}

/// A delivery on its way to the application, which owes it one [`Feed::settle`].
pub(crate) struct Taken {
    pub(crate) tag: Tag,
    pub(crate) attempt: u32,
    pub(crate) envelope: Envelope,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Intent {
    Consume,
    /// Take no more, and close once the application has settled what it holds.
    Drain,
    Close,
}

pub(crate) struct Feed {
    address: String,
    /// Present if the address is a session's, and not a queue's.
    session: Option<SessionState>,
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

impl Feed {
    pub(crate) fn new(
        address: String,
        session: Option<SessionState>,
        prefetch: u32,
        limit: Option<u64>,
    ) -> Self {
        Self {
            address,
            session,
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

    /// How the feed ended, once it has.
    pub(crate) fn ending(&self) -> Option<Result<()>> {
        self.is_finished().then(|| self.failure.clone().map_or(Ok(()), Err))
    }

    pub(crate) fn session(&self) -> Option<&SessionState> {
        self.session.as_ref()
    }

    /// Lines up a change of the session's subscriptions.
    pub(crate) fn change(&mut self, change: Change) {
        match &mut self.session {
            Some(session) if self.phase != Phase::Finished && self.intent == Intent::Consume => {
                session.push(change);
            }
            _ => change.answer(Err(self.failure.clone().unwrap_or(Error::Closed))),
        }
    }

    /// The next delivery, or the end of them; `None` if there is neither yet.
    pub(crate) fn take(&mut self) -> Option<Result<Option<Taken>>> {
        if self.wanted == 0 || self.intent != Intent::Consume {
            return Some(Ok(None));
        }
        let Some((number, delivery)) = self.flow.take() else {
            return self.ending().map(|end| end.map(|()| None));
        };
        self.wanted -= 1;
        let tag = Tag { connection: self.connection, number };
        Some(Ok(Some(Taken { tag, attempt: delivery.attempt, envelope: delivery.envelope })))
    }

    pub(crate) fn settle(&mut self, tag: Tag, verdict: Verdict) {
        self.has_settled = true;
        // On a later connection the same number names another message.
        if tag.connection == self.connection && self.phase == Phase::Open {
            self.flow.settle(tag.number, verdict);
        }
    }

    /// Gives back what the application never saw, and closes once it has settled the rest.
    pub(crate) fn drain(&mut self) {
        self.intent = self.intent.max(Intent::Drain);
    }

    fn open(&mut self, link: Link) -> Result<ClientFrame> {
        self.phase = Phase::Opening;
        let credit = self.flow.grant(self.prefetch, self.wanted);
        match &mut self.session {
            Some(session) => session.open(&self.address, credit, link),
            None => Ok(OpenConsumer::new(link.handle, self.address.clone(), credit).into()),
        }
    }

    fn poll_open(&mut self, link: Link) -> Option<ClientFrame> {
        if let Some(change) = self.session.as_mut().and_then(|session| session.poll_change(link)) {
            return Some(change);
        }
        if self.intent != Intent::Consume {
            self.flow.release_unseen();
        }
        let runs = self.flow.take_verdicts(link.max_frame_bytes);
        let credit = self.flow.grant(self.prefetch, self.wanted);
        if credit > 0 || !runs.is_empty() {
            return Some(Settle::new(link.handle, credit, runs).into());
        }
        let is_due = self.intent == Intent::Close || (self.intent == Intent::Drain && self.flow.is_settled());
        if is_due && !self.session().is_some_and(SessionState::has_changes) {
            self.phase = Phase::Closing;
            return Some(Close::new(link.handle, 0).into());
        }
        None
    }

    fn handle_closed(&mut self, fault: Option<Fault>) -> Result<(), Break> {
        let fault = match fault {
            Some(fault) if self.session.is_some() => Some(Break::unless_final_for_session(fault)?),
            Some(fault) => Some(Break::unless_final(fault)?),
            None if self.phase == Phase::Closing => None,
            None => return Err(Break::out_of_place("consumer")),
        };
        self.finish(fault.map(Error::from));
        Ok(())
    }

    fn finish(&mut self, failure: Option<Error>) {
        if self.phase != Phase::Finished {
            if let Some(session) = &mut self.session {
                session.fail_changes(failure.as_ref().unwrap_or(&Error::Closed));
            }
            self.phase = Phase::Finished;
            self.flow = Flow::default();
            self.failure = failure;
        }
    }

    /// Ends without the broker's word that the verdicts are safe.
    fn finish_unconfirmed(&mut self) {
        self.finish(self.has_settled.then_some(Error::Interrupted));
    }
}

impl Machine for Feed {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        match self.phase {
            Phase::Unopened if self.intent == Intent::Consume => {
                self.open(link).map_err(|error| self.finish(Some(error))).ok()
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
        match (self.phase, frame, &mut self.session) {
            (Phase::Opening, BrokerFrame::ConsumerOpened(_), None) => {
                (self.phase, self.was_opened) = (Phase::Open, true);
            }
            (Phase::Opening, BrokerFrame::SessionOpened(opened), Some(session)) => {
                session.handle_opened(&self.address, opened);
                (self.phase, self.was_opened) = (Phase::Open, true);
            }
            (Phase::Open, BrokerFrame::Subscribed(subscribed), Some(session)) => {
                session.handle_subscribed(subscribed)?;
            }
            (Phase::Open | Phase::Closing, BrokerFrame::Deliver(deliver), _) => {
                self.flow.handle_deliver(deliver)?;
            }
            (Phase::Opening | Phase::Open | Phase::Closing, BrokerFrame::Closed(closed), _) => {
                self.handle_closed(closed.fault)?;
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
