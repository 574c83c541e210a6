//! A publisher's stream: drives the outbox, and turns its answers into receipts and room.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Continuity, Receipts, StreamOpened};
use mq_protocol::{ErrorCode, Fault, Outbox, OutboxError, Receipt};

use super::ledger::{Entry, Ledger};
use super::{Break, Link, Machine, Phase, Window};
use crate::{Error, Result};

/// Opens when it first has something to send, so that idle publishers cost a restarted broker nothing.
pub(crate) struct Stream {
    queue: String,
    /// A message's token is its cost in the window.
    outbox: Outbox<u32>,
    ledger: Ledger,
    window: Arc<Window>,
    phase: Phase,
    closing: bool,
    /// Whether the broker may hold a position, which a clean close retires.
    has_position: bool,
    /// The latest failure, and the number just past its message.
    last_failure: Option<(u64, Error)>,
    /// Why the broker holds its messages up, and whether the application has heard that.
    hindrance: (String, bool),
}

/// The answers from one call to the outbox, gathered so that waiters are woken once for all of them.
#[derive(Default)]
struct Answers {
    runs: Vec<(u64, Result<Receipt, Fault>)>,
    cost: usize,
}

impl Answers {
    fn gather(&mut self) -> impl FnMut(u32, Result<Receipt, Fault>) {
        |cost, answer| {
            self.cost += cost as usize;
            match self.runs.last_mut() {
                Some((count, last)) if *last == answer => *count += 1,
                _ => self.runs.push((1, answer)),
            }
        }
    }
}

impl Stream {
    pub(crate) fn new(queue: String, origin: String, epoch: u64, window: Arc<Window>) -> Self {
        Self {
            outbox: Outbox::new(queue.clone(), origin, epoch),
            queue,
            ledger: Ledger::default(),
            window,
            phase: Phase::Unopened,
            closing: false,
            has_position: false,
            last_failure: None,
            hindrance: Default::default(),
        }
    }

    /// Adds a message whose cost has been taken from the window.
    pub(crate) fn push(&mut self, message: Bytes, cost: u32) -> Result<Entry> {
        if self.closing {
            return Err(Error::Closed);
        }
        self.outbox.push(message, cost);
        Ok(self.ledger.enter())
    }

    /// Adds an atomic batch whose cost has been taken from the window.
    pub(crate) fn push_atomic(&mut self, batch: Vec<Bytes>, cost: u32) -> Result<Vec<Entry>> {
        if self.closing {
            return Err(Error::Closed);
        }
        let entries = batch.iter().map(|_| self.ledger.enter()).collect();
        let costs = std::iter::repeat_n(0, batch.len().saturating_sub(1)).chain([cost]);
        self.outbox.push_atomic(batch.into_iter().zip(costs));
        Ok(entries)
    }

    /// How many messages were ever pushed.
    pub(crate) fn pushed(&self) -> u64 {
        self.ledger.entered()
    }

    /// How many of them have their answer.
    pub(crate) fn answered(&self) -> u64 {
        self.ledger.answered()
    }

    /// The latest failure, unless it lies among the first `skip` messages.
    pub(crate) fn failure_after(&self, skip: u64) -> Option<Error> {
        self.last_failure.as_ref().filter(|(end, _)| *end > skip).map(|(_, error)| error.clone())
    }

    /// Why the broker holds its messages up, once for each reason.
    pub(crate) fn take_hindrance(&mut self) -> Option<String> {
        let (why, is_told) = &mut self.hindrance;
        (!why.is_empty() && !std::mem::replace(is_told, true)).then(|| why.clone())
    }

    fn note_hindrance(&mut self, receipts: &Receipts) {
        let why = if receipts.runs.is_empty() { &*receipts.detail } else { "" };
        if why != self.hindrance.0 {
            self.hindrance = (why.to_owned(), false);
            (!why.is_empty()).then(|| tracing::warn!(queue = self.queue, why, "messages wait"));
        }
    }

    fn announce(&mut self, answers: Answers, to_error: impl Fn(Fault) -> Error) {
        for (count, answer) in answers.runs {
            let answer = answer.map_err(&to_error);
            self.ledger.answer(count, &answer);
            if let Err(error) = answer {
                self.last_failure = Some((self.ledger.answered(), error));
            }
        }
        if answers.cost > 0 {
            self.window.give_back(answers.cost);
        }
    }

    fn handle_opened(&mut self, opened: &StreamOpened, link: Link, answers: &mut Answers) {
        let queue = &self.queue;
        match opened.continuity {
            Continuity::Gap => tracing::warn!(queue, "the broker lacks messages that it had stored"),
            Continuity::OtherStore => {
                tracing::warn!(queue, "the broker has another store; resends may double")
            }
            _ => {}
        }
        self.outbox.opened(opened, link.max_frame_bytes, answers.gather());
        self.phase = Phase::Open;
        self.has_position = true;
    }

    fn next_frame(&mut self, link: Link, answers: &mut Answers) -> Option<ClientFrame> {
        match self.phase {
            Phase::Unopened if !self.outbox.is_empty() || (self.closing && self.has_position) => {
                self.phase = Phase::Opening;
                Some(self.outbox.open(link.handle).into())
            }
            Phase::Unopened if self.closing => {
                self.phase = Phase::Finished;
                None
            }
            Phase::Open => match self.outbox.next_publish(answers.gather()) {
                Some(publish) => Some(publish.into()),
                None if self.closing && self.outbox.is_empty() => {
                    self.phase = Phase::Closing;
                    Some(self.outbox.close(link.handle).into())
                }
                None => None,
            },
            _ => None,
        }
    }
}

impl Machine for Stream {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        let mut answers = Answers::default();
        let frame = self.next_frame(link, &mut answers);
        self.announce(answers, Error::from);
        frame
    }

    fn handle_frame(&mut self, frame: BrokerFrame, link: Link) -> Result<(), Break> {
        let violation = |error: OutboxError| Break::Violation(error.to_string());
        let mut answers = Answers::default();
        match (self.phase, frame) {
            (Phase::Opening, BrokerFrame::StreamOpened(opened)) => {
                self.handle_opened(&opened, link, &mut answers)
            }
            (Phase::Open, BrokerFrame::Receipts(receipts)) => {
                self.note_hindrance(&receipts);
                self.outbox.receipts(&receipts, answers.gather()).map_err(violation)?;
            }
            (Phase::Open, BrokerFrame::Resend(resend)) => self.outbox.resend(&resend).map_err(violation)?,
            (Phase::Closing, BrokerFrame::Closed(_)) => self.phase = Phase::Finished,
            (Phase::Opening | Phase::Open, BrokerFrame::Closed(closed)) => {
                let fault = Break::unless_final(closed.fault.ok_or_else(|| Break::out_of_place("stream"))?)?;
                self.outbox.fail(&fault, answers.gather());
                // The next message tries again: the queue may exist by then.
                self.phase = Phase::Unopened;
                self.has_position = false;
            }
            _ => return Err(Break::out_of_place("stream")),
        }
        self.announce(answers, Error::from);
        Ok(())
    }

    fn handle_disconnect(&mut self) {
        self.outbox.disconnected();
        // Retiring a position is not worth waiting for a broker: it lapses by itself.
        self.phase = if self.closing && self.outbox.is_empty() { Phase::Finished } else { Phase::Unopened };
    }

    fn give_up(&mut self, error: &Error) {
        let mut answers = Answers::default();
        self.outbox.fail(&Fault::new(ErrorCode::TimedOut, error.to_string()), answers.gather());
        self.announce(answers, |fault| match fault.code {
            ErrorCode::Unknown => Error::Unknown(fault),
            _ => error.clone(),
        });
        self.handle_disconnect();
    }

    fn close(&mut self) {
        self.closing = true;
        self.window.close();
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }
}
