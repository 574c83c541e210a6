//! The stream to the broker. It says nothing that the spool's disk could not repeat after a crash.
//!
//! Each method sees the state as it is, and as it was last `synced`.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::dialling::Backoff;
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Continuity, Envelope, Handle, Receipts, Statement, StreamOpened, Ticket,
};
use mq_protocol::status::Accounts;
use mq_protocol::{ErrorCode, Fault, Outbox, OutboxError, Outcome, Receipt};

use crate::spool::LinkState;
use crate::spool::state::State;
use crate::state::{Break, Link};

const STATEMENT_PAUSE: Duration = Duration::from_secs(1);
const IDLE_STATEMENT_PAUSE: Duration = Duration::from_mins(10);
const REOPEN_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

pub(super) struct Uplink {
    stream: Option<Stream>,
    /// Those of the oldest stamped messages, which are still to be entered in the books.
    pub(super) answers: VecDeque<Result<Receipt, Fault>>,
    /// That of the last opening, until the answers that came with it are in the books.
    ticket: Option<Ticket>,
    reopen_at: Duration,
    backoff: Backoff,
    chance: fastrand::Rng,
    /// How often the stream was refused since the last receipts.
    refusals: usize,
}

/// Lasts for one opening. The next is made from the state on disk, just as after a restart.
struct Stream {
    phase: Phase,
    epoch: u64,
    outbox: Outbox<()>,
    /// When the broker last spoke, or had no reason to.
    heard: Duration,
    stated: Option<(Duration, Accounts)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    Open,
    Closing,
}

impl Uplink {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            stream: None,
            answers: VecDeque::new(),
            ticket: None,
            reopen_at: Duration::ZERO,
            backoff: REOPEN_BACKOFF,
            chance: fastrand::Rng::with_seed(seed),
            refusals: 0,
        }
    }

    pub(super) fn is_shut(&self) -> bool {
        self.stream.is_none()
    }

    pub(super) fn is_open_in(&self, epoch: u64) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.phase == Phase::Open && stream.epoch == epoch)
    }

    /// The number of the message that the stream needs next, once its ticket is on disk.
    pub(super) fn wanted(&self, synced: &State) -> Option<u64> {
        let Stream { outbox, .. } = self.stream.as_ref().filter(|_| self.is_open_in(synced.cursor.epoch))?;
        (outbox.ticket() == synced.cursor.ticket()).then(|| outbox.progress().confirmed + outbox.len() as u64)
    }

    pub(super) fn push(&mut self, envelopes: Vec<Envelope>, now: Duration) {
        let Some(stream) = &mut self.stream else { return };
        if stream.outbox.is_empty() {
            stream.heard = now;
        }
        envelopes.into_iter().for_each(|envelope| stream.outbox.push_envelope(envelope, ()));
    }

    /// The next frame to send. A spool that `is_leaving` closes its stream as soon as it is answered.
    pub(super) fn poll_frame(
        &mut self,
        handle: Handle,
        (state, synced): (&State, &State),
        is_leaving: bool,
        now: Duration,
    ) -> Option<ClientFrame> {
        let is_settled = self.answers.is_empty() && state.cursor == synced.cursor;
        let Some(stream) = &mut self.stream else {
            let may_open = is_settled && state.stamped.len() == synced.stamped.len();
            return (may_open && !is_leaving && now >= self.reopen_at)
                .then(|| self.open(handle, synced, now));
        };
        if stream.phase != Phase::Open {
            return None;
        }
        let is_over = stream.epoch != synced.cursor.epoch
            || (is_leaving && is_settled && state.stamped.is_empty() && state.books == synced.books);
        if let Some(statement) = stream.poll_statement(handle, synced.books.accounts(), is_over, now) {
            return Some(statement.into());
        }
        if is_over {
            (stream.phase, stream.heard) = (Phase::Closing, now);
            return Some(stream.outbox.close(handle).into());
        }
        stream.outbox.secure(synced.cursor.confirmed);
        stream.outbox.next_publish(|(), answer| self.answers.push_back(answer)).map(Into::into)
    }

    fn open(&mut self, handle: Handle, synced: &State, now: Duration) -> ClientFrame {
        let (names, cursor) = ((synced.queue.clone(), synced.origin.clone()), synced.cursor);
        let outbox =
            Outbox::forwarding(names, synced.forwarder, cursor.epoch, synced.progress(), cursor.ticket());
        let stream = Stream { phase: Phase::Opening, epoch: cursor.epoch, outbox, heard: now, stated: None };
        self.stream.insert(stream).outbox.open(handle).into()
    }

    pub(super) fn handle_frame(
        &mut self,
        frame: BrokerFrame,
        link: Link,
        state: &mut State,
        now: Duration,
    ) -> Result<(), Break> {
        let out_of_place = || Break::out_of_place("spool's stream");
        let stream = self.stream.as_mut().ok_or_else(out_of_place)?;
        stream.heard = now;
        match (stream.phase, frame) {
            (Phase::Opening, BrokerFrame::StreamOpened(opened)) => {
                self.answers.extend(stream.handle_opened(&opened, link, state));
                self.ticket = stream.outbox.ticket();
                self.enter_ticket(state);
            }
            (Phase::Open, BrokerFrame::Receipts(receipts)) => {
                stream.handle_receipts(&receipts, state, &mut self.answers)?;
                self.backoff.reset();
                self.refusals = 0;
            }
            (Phase::Open, BrokerFrame::Resend(resend)) => stream.outbox.resend(&resend).map_err(violation)?,
            (Phase::Closing, BrokerFrame::Receipts(receipts)) if receipts.runs.is_empty() => {}
            (Phase::Closing, BrokerFrame::Closed(_)) => self.stream = None,
            (_, BrokerFrame::Closed(closed)) => {
                let fault = Break::unless_final(closed.fault.ok_or_else(out_of_place)?)?;
                return self.handle_refusal(fault, state, now);
            }
            _ => return Err(out_of_place()),
        }
        Ok(())
    }

    /// Leaves the broker if there is another. The link shows as refused only once each has had its turn.
    fn handle_refusal(&mut self, fault: Fault, state: &mut State, now: Duration) -> Result<(), Break> {
        (self.stream, self.reopen_at) = (None, now + self.backoff.next_pause(self.chance.f64()));
        self.refusals = self.refusals.saturating_add(1);
        if state.link != LinkState::Refused {
            tracing::warn!(queue = state.queue, %fault, "the broker refuses the spool's stream");
        }
        match self.refusals < state.servers.len() {
            true => state.set_link(LinkState::Connecting, None),
            false => state.set_link(LinkState::Refused, Some(&fault.to_string())),
        }
        if state.servers.len() > 1 { Err(Break::Unwelcome(fault)) } else { Ok(()) }
    }

    /// With the new ticket and without its answers, a restart would resend to a position that has lapsed.
    pub(super) fn enter_ticket(&mut self, state: &mut State) {
        if let Some(ticket) = self.ticket.take_if(|_| self.answers.is_empty()) {
            state.cursor.set_ticket(ticket);
        }
    }

    pub(super) fn handle_disconnect(&mut self, state: &mut State) {
        if self.stream.take().is_some() && matches!(state.link, LinkState::Up | LinkState::Blocked) {
            state.set_link(LinkState::Connecting, None);
        }
    }

    /// How long the broker has owed an answer in silence, if that is too long. It is then given that long again.
    pub(super) fn poll_stall(
        &mut self,
        stall_after: Duration,
        state: &State,
        now: Duration,
    ) -> Option<Duration> {
        let stream = self.stream.as_mut()?;
        let oldest = state.stamped.get(self.answers.len()).filter(|_| stream.phase == Phase::Open);
        let allowance = crossing_allowance(oldest.map_or(0, |stamped| stamped.extent.record_bytes));
        let patience = stall_after.saturating_add(allowance);
        let is_owed = stream.phase != Phase::Open || !stream.outbox.is_empty();
        let is_stalled = is_owed && now.saturating_sub(stream.heard) >= patience;
        if is_stalled {
            stream.heard = now;
        }
        is_stalled.then_some(patience)
    }
}

impl Stream {
    fn poll_statement(
        &mut self,
        handle: Handle,
        accounts: Accounts,
        is_last: bool,
        now: Duration,
    ) -> Option<Statement> {
        let is_due = self.stated.is_none_or(|(time, stated)| match stated == accounts {
            true => now >= time + IDLE_STATEMENT_PAUSE,
            false => is_last || now >= time + STATEMENT_PAUSE,
        });
        is_due.then(|| {
            self.stated = Some((now, accounts));
            Statement::new(handle, accounts.forwarded, accounts.held, accounts.dropped, accounts.diverted)
        })
    }

    /// Gives the answers of the stamped messages whose fate can no longer be learnt.
    fn handle_opened(
        &mut self,
        opened: &StreamOpened,
        link: Link,
        state: &mut State,
    ) -> impl Iterator<Item = Result<Receipt, Fault>> + use<> {
        match opened.continuity {
            Continuity::Gap => state.raise_alarm(
                "the broker lacks messages that it had stored, as if restored from a copy; see `mq reconcile`",
            ),
            Continuity::OtherStore => state.raise_alarm(
                "the broker has another store than before; messages that were in flight may be in both",
            ),
            Continuity::Lapsed => state.raise_alarm(
                "the broker no longer has the spool's position; messages that were in flight are set aside",
            ),
            _ => {}
        }
        self.phase = Phase::Open;
        self.outbox.opened(opened, link.max_frame_bytes, |(), _| {});
        // Only a confirmation ends a stall.
        if state.link != LinkState::Stalled || state.stamped.is_empty() {
            state.set_link(LinkState::Up, None);
        }
        let unknown = self.outbox.progress().confirmed - state.cursor.confirmed;
        let text =
            format!("{}: perhaps sent, and the broker no longer has the spool's position", state.queue);
        std::iter::repeat_n(Err(Fault::new(ErrorCode::Unknown, text)), unknown as usize)
    }

    fn handle_receipts(
        &mut self,
        receipts: &Receipts,
        state: &mut State,
        answers: &mut VecDeque<Result<Receipt, Fault>>,
    ) -> Result<(), Break> {
        // That is no verdict on the message. Taken for one, it would have the whole backlog set aside.
        if receipts.runs.iter().any(|run| run.outcome == Outcome::Refused(ErrorCode::StorageFailed)) {
            return Err(Break::Told(Fault::new(ErrorCode::StorageFailed, receipts.detail.clone())));
        }
        self.outbox.receipts(receipts, |(), answer| answers.push_back(answer)).map_err(violation)?;
        match (receipts.runs.is_empty(), receipts.detail.as_str()) {
            (true, "") => {}
            (true, what_is_full) => state.set_link(LinkState::Blocked, Some(what_is_full)),
            (false, _) => state.set_link(LinkState::Up, None),
        }
        Ok(())
    }
}

/// A second for each KiB beyond a usual frame, as a slow line takes. A larger message has a frame to itself.
fn crossing_allowance(bytes: u32) -> Duration {
    Duration::from_secs((bytes.saturating_sub(64 << 10) >> 10).into())
}

fn violation(error: OutboxError) -> Break {
    Break::Violation(error.to_string())
}
