//! A channel's stream to its far end, for as long as one handle lasts.

use std::time::Duration;

use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Continuity, Handle, OpenChannel, OpenStream, Progress, Receipts, Statement,
    StreamOpened, Ticket,
};
use mq_protocol::{ErrorCode, Fault, Outbox, Receipt};
use mq_sizing::units::format_duration;

use super::flow::{Crossing, Flow};
use super::health::{Health, Trouble};
use crate::compression::Packed;
use crate::config::crossing_allowance;
use crate::dead_letter::clipped;
use crate::pacing::Pacer;
use crate::stream::MAX_ORIGIN_BYTES;
use crate::time::Time;

/// The pauses between statements, when the accounts have changed and when they have not.
const STATE_EVERY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(600));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Closed,
    Opening,
    Open,
}

/// What a frame from the far end means to the queue.
pub(crate) enum Heard {
    Nothing,
    /// The stream is open. So many messages were sent before, and nobody can tell whether they arrived.
    Opened {
        unknown: u64,
        gap: Option<String>,
    },
    /// The first messages have their answers. The far end last spoke before at `since`.
    Answers {
        answers: Vec<Result<Receipt, Fault>>,
        crossing: Crossing,
        since: Time,
    },
    Closed {
        fault: Fault,
        was_opening: bool,
    },
}

pub(crate) struct Sender {
    /// Tells the queue from every other, to the far end and in the hops of a message.
    pub(crate) mark: u64,
    pub(crate) outbox: Outbox<()>,
    pub(crate) flow: Flow,
    handle: Handle,
    /// The addresses of the queue and of the destination.
    from: String,
    to: String,
    max_frame_bytes: u32,
    compress: bool,
    stall_after: Duration,
    phase: Phase,
    /// When the far end last spoke, or was asked to open.
    heard_at: Time,
    stated: Option<(Statement, Time)>,
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender").field("phase", &self.phase).field("flow", &self.flow).finish_non_exhaustive()
    }
}

impl Sender {
    /// For the queue that has this mark and address, and whose stream has come so far.
    pub(crate) fn new(
        request: &OpenChannel,
        (mark, from): (u64, String),
        (epoch, progress, ticket): (u64, Progress, Option<Ticket>),
    ) -> Self {
        let origin = if request.origin.is_empty() { &from } else { &request.origin };
        let names =
            (request.destination.clone(), origin[..origin.floor_char_boundary(MAX_ORIGIN_BYTES)].into());
        Self {
            mark,
            outbox: Outbox::forwarding(names, mark, epoch, progress, ticket),
            flow: Flow::new(request.terms),
            handle: request.handle,
            from,
            to: request.destination.clone(),
            max_frame_bytes: request.max_frame_bytes,
            compress: request.terms.compress,
            stall_after: Duration::from_millis(request.terms.stall_after_ms.into()),
            phase: Phase::Closed,
            heard_at: Time::default(),
            stated: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Whether it has not asked for its stream, or was refused.
    pub(crate) fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// This confirms all answers so far, so those must be durable.
    pub(crate) fn open(&mut self, now: Time) -> OpenStream {
        (self.phase, self.heard_at) = (Phase::Opening, now);
        self.outbox.open(self.handle)
    }

    /// Fails if the far end breaks the protocol.
    pub(crate) fn hear(
        &mut self,
        frame: ClientFrame,
        health: &mut Health,
        now: Time,
    ) -> Result<Heard, Fault> {
        let since = std::mem::replace(&mut self.heard_at, now);
        match (frame, self.phase) {
            (ClientFrame::StreamOpened(opened), Phase::Opening) => Ok(self.opened(&opened, now.since(since))),
            (ClientFrame::Receipts(receipts), Phase::Open) => self.answered(&receipts, health, since),
            (ClientFrame::Resend(resend), Phase::Open) => {
                self.outbox.resend(&resend).map(|()| Heard::Nothing).map_err(breach)
            }
            (ClientFrame::Closed(closed), phase) => {
                let unasked = || Fault::new(ErrorCode::BadFrame, "the stream was closed unasked".to_owned());
                let fault = closed.fault.unwrap_or_else(unasked);
                health.trouble = Some(Trouble::Refused(clipped(&fault.to_string()).to_owned()));
                self.phase = Phase::Closed;
                Ok(Heard::Closed { fault, was_opening: phase == Phase::Opening })
            }
            _ => Err(breach("an answer is out of turn")),
        }
    }

    fn opened(&mut self, opened: &StreamOpened, took: Duration) -> Heard {
        let before = self.outbox.progress().confirmed;
        self.outbox.opened(opened, self.max_frame_bytes, |(), _| {});
        (self.phase, self.flow.greeting) = (Phase::Open, took);
        let unknown = self.outbox.progress().confirmed - before;
        let amiss = match opened.continuity {
            Continuity::Gap => {
                Some("was restored from an older copy, and lacks messages that it had confirmed")
            }
            Continuity::OtherStore => Some("has another store than the one that confirmed earlier messages"),
            _ => (unknown > 0)
                .then_some("cannot tell whether it has the unconfirmed messages, which are now dead letters"),
        };
        let gap = amiss.map(|what| format!("{:?}, to which {} goes, {what}", self.to, self.from));
        Heard::Opened { unknown, gap }
    }

    fn answered(&mut self, receipts: &Receipts, health: &mut Health, since: Time) -> Result<Heard, Fault> {
        if !self.flow.has_sent(receipts.runs.iter().map(|run| u64::from(run.count)).sum()) {
            return Err(breach("it answers messages that were not sent"));
        }
        let mut answers = Vec::new();
        self.outbox.receipts(receipts, |(), answer| answers.push(answer)).map_err(breach)?;
        let is_blocked = answers.is_empty() && !receipts.detail.is_empty();
        health.trouble = is_blocked.then(|| Trouble::Blocked(clipped(&receipts.detail).to_owned()));
        let crossing = self.flow.confirm(answers.len(), self.heard_at);
        Ok(crossing.map_or(Heard::Nothing, |crossing| Heard::Answers { answers, crossing, since }))
    }

    /// Gives out frames as fast as its caps allow, and says when the next may go if one must wait. It may run ahead
    /// of a `line` that it shares by `lead`.
    pub(crate) fn send(
        &mut self,
        (mut line, lead): (Option<&mut Pacer>, Duration),
        health: &mut Health,
        now: Time,
        mut out: impl FnMut(BrokerFrame),
    ) -> Option<Time> {
        while !self.outbox.is_empty() {
            let shared = line.as_deref().copied();
            let turn =
                self.flow.bytes.map(|own| own.ready_at()).max(shared.map(|line| line.ready_at().minus(lead)));
            if turn > Some(now) {
                return turn;
            }
            self.outbox.set_batch_bytes(self.flow.frame_bytes(shared));
            let publish = self.outbox.next_publish(|(), _| {})?;
            let start = (publish.first - self.outbox.progress().confirmed) as usize;
            let places = start..start + publish.messages.len();
            let Packed { frame, wire_bytes, plain_bytes } = Packed::of(publish, self.compress);
            self.flow.send(places, wire_bytes, now);
            line.iter_mut().for_each(|line| line.spend(wire_bytes, now));
            health.sent_bytes += wire_bytes;
            health.plain_bytes += plain_bytes;
            out(frame);
        }
        None
    }

    /// Gives out the queue's accounts if that is due, and says when to bring them again.
    pub(crate) fn state(&mut self, mut statement: Statement, now: Time, out: impl FnOnce(Statement)) -> Time {
        statement.handle = self.handle;
        let pause = |last| if last == statement { STATE_EVERY.1 } else { STATE_EVERY.0 };
        if let Some(due) = self.stated.map(|(last, then)| then + pause(last)).filter(|&due| now < due) {
            return due;
        }
        self.stated = Some((statement, now));
        out(statement);
        // Dead letters move on between turns, so the accounts may change with no turn to notice it.
        now + STATE_EVERY.0
    }

    /// Fails if the far end has owed an answer for too long, and else says when it will have. Heartbeats show only
    /// that a connection is there.
    pub(crate) fn watch(&self, health: &mut Health, now: Time) -> Result<Option<Time>, Fault> {
        let (since, cost) = match (self.phase, self.flow.awaited()) {
            (Phase::Opening, _) => (self.heard_at, 0),
            (Phase::Open, Some((sent, cost))) => (sent.max(self.heard_at), cost),
            _ => return Ok(None),
        };
        let patience = self.stall_after + crossing_allowance(cost);
        if now < since + patience {
            return Ok(Some(since + patience));
        }
        let text = format!("the far end has confirmed nothing for {}", format_duration(patience));
        health.trouble = Some(Trouble::Stalled(text.clone()));
        Err(Fault::new(ErrorCode::TimedOut, text))
    }
}

fn breach(what: impl std::fmt::Display) -> Fault {
    Fault::new(ErrorCode::BadFrame, format!("the far end breaks the protocol: {what}"))
}
