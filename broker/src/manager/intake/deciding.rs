//! Decides each stream's messages in order, whatever they are bound for.

use std::borrow::Cow;
use std::collections::{VecDeque, vec_deque};
use std::iter;
use std::time::Duration;

use mq_protocol::frame::{Envelope, Resend};
use mq_protocol::{ErrorCode, Outcome, Receipt};

use super::Intake;
use super::stream::{Content, Stream, Waiting, window_bytes};
use crate::format::{Record, StreamMark, StreamPosition};
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::queue::{Need, Needs};
use crate::pacing::TICK;
use crate::security::{MAX_USER_BYTES, User};
use crate::shedding::Lot;
use crate::time::Time;

/// The most that the records which follow a group's messages take, apart from a stream's outcomes.
const TRAILER_BYTES: usize = 1280 + 2 * MAX_USER_BYTES;
/// So often, a forwarder that must wait hears that the link still works.
const REASSURE_EVERY: Duration = Duration::from_millis(500);

/// The most messages that are decided together for speed.
const MAX_RUN: usize = 128;

/// A message, an atomic batch, or a run of messages that are all sure to be taken.
pub(crate) type Unit<'a> = vec_deque::Iter<'a, Envelope>;

/// Why a unit is not taken.
#[derive(Debug)]
pub(crate) enum Hitch {
    /// No wait would help, for this reason.
    Never(ErrorCode, String),
    NotNow(Stall),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    pub(crate) obstacle: Obstacle,
    /// How long a publisher may wait, if at all.
    pub(crate) patience: Option<Duration>,
    /// The queue that is in the way, if the destination has several.
    pub(crate) queue: Option<usize>,
}

impl Stall {
    pub(crate) const BUSY: Self = Self { obstacle: Obstacle::Busy, patience: None, queue: None };
}

/// A queue, or the queues and sessions behind the topics.
pub(crate) trait Destination {
    /// Where a unit's messages go.
    type Plan;

    /// Whether all messages go the same way, so that one that was let go can be refused unseen.
    const IS_UNIFORM: bool;

    /// Whether it has so much room that these messages, if they are sound, fare the same together as one by one.
    fn is_ample(&self, _run: Unit<'_>, _commons: &Commons) -> bool {
        false
    }

    /// Makes room for a whole unit, and says how much of the log it takes at most.
    fn plan(
        &mut self,
        unit: Unit<'_>,
        lot: Lot,
        sender: Option<&User>,
        commons: &mut Commons,
    ) -> Result<(Self::Plan, usize), Hitch>;

    /// Takes the next message of a planned unit.
    fn admit(&mut self, envelope: &Envelope, plan: &mut Self::Plan, commons: &mut Commons) -> Receipt;

    /// Whether the unit last planned goes to this queue.
    fn reaches(&self, queue: usize) -> bool;

    /// Why it would go nowhere, if it has a persistent message and that is so.
    fn dead_end(&self, commons: &Commons) -> Option<String>;

    /// Whether it is worth asking again for a unit that was let go, after a stall at this queue.
    fn has_room_for(&self, need: &Need, queue: Option<usize>, commons: &Commons) -> Result<(), Stall>;

    /// Counts refusals.
    fn refuse(&mut self, count: u32, queue: Option<usize>, now: Time);

    /// The place, cause and fix of a refusal for want of room.
    fn explain(&self, code: ErrorCode, queue: Option<usize>, commons: &Commons) -> String;

    /// What [`Self::close_group`] would write now beyond one record.
    fn closing_bytes(&self) -> usize;

    /// Logs how far the stream and the queues have come, in the batch that has the messages.
    fn close_group(&mut self, stream: Option<StreamMark<'_>>, commons: &mut Commons);

    /// Logs the count of the messages that were shed, and says whether their receipts should wait for that.
    fn close_round(&mut self, commons: &mut Commons) -> bool;
}

/// The most runs of outcomes that a stream's position keeps, so that it always fits beside its messages.
fn max_outcome_runs(commons: &Commons) -> usize {
    (commons.settings.segment_bytes as usize / 64).min(8192)
}

/// The most that the records after a group's messages take, if their stream has so many runs and gains one.
fn trailer_bytes(runs: usize) -> usize {
    TRAILER_BYTES + (runs + 1) * StreamPosition::RUN_BYTES
}

/// The same for any stream.
pub(crate) fn max_trailer_bytes(commons: &Commons) -> usize {
    trailer_bytes(max_outcome_runs(commons))
}

impl Intake {
    /// Decides all that can be decided. The streams take turns, a frame at a time, so that they share
    /// whatever room there is.
    pub(crate) fn decide(&mut self, destination: &mut impl Destination, commons: &mut Commons) -> Needs {
        let mut needs = Needs::default();
        let mut turns: VecDeque<_> = self.deciding.drain(..).collect();
        while let Some(peer) = turns.pop_front() {
            let Some(stream) = self.streams.get_mut(&peer) else { continue };
            let pacer = self.catch_up.as_deref_mut().filter(|_| stream.is_forwarder());
            let allowed = pacer.as_ref().map_or(u64::MAX, |pacer| match pacer.ready_at() <= commons.now {
                true => pacer.amount_in(TICK),
                false => 0,
            });
            let mut round =
                Round { stream, destination, commons, allowed, decided: 0, logged: false, has_freed: false };
            let mut stalled = round.decide_frame().err();
            // Under a rate, a turn is worth the same to all, however short their frames are.
            while pacer.is_some() && stalled.is_none() && !round.stream.waiting.is_empty() {
                stalled = round.decide_frame().err();
            }
            round.close_group();
            let decided = round.decided;
            let next_turn = pacer.map(|pacer| {
                pacer.spend(decided, commons.now);
                pacer.ready_at()
            });
            stream.answers.seal(destination.close_round(commons), || commons.journal.gate());
            if !stream.answers.is_empty() || stream.closing.is_some() {
                self.answering.insert(peer);
            }
            if let Some(stall) = stalled {
                let next_turn = next_turn.filter(|_| decided >= allowed);
                if stall.obstacle != Obstacle::Busy || next_turn.is_some() {
                    stream.window.narrow(&mut commons.budget);
                    let look_again = keep_waiting(stream, &stall, destination, commons);
                    [look_again, next_turn].into_iter().flatten().for_each(|time| needs.wake_by(time));
                }
                stream.settle_in(&mut commons.budget);
                needs.resources |=
                    stall.obstacle != Obstacle::Full(ErrorCode::QueueFull) && next_turn.is_none();
                self.deciding.insert(peer);
            } else if !stream.waiting.is_empty() {
                turns.push_back(peer);
            }
        }
        // Whoever was served longest ago goes first next time.
        self.deciding.sort_by_cached_key(|peer| self.streams.get(peer).map(|stream| stream.admitted_at));
        needs
    }
}

/// A message is refused once it has waited so long, and its stream has not moved for as long.
fn deadline(stream: &Stream, arrived: Time, stall: &Stall) -> Time {
    stall.patience.map_or(Time::default(), |patience| arrived.max(stream.admitted_at) + patience)
}

/// Says when to look at a stalled stream again. A forwarder has no deadline, and is told why it waits.
fn keep_waiting(
    stream: &mut Stream,
    stall: &Stall,
    destination: &impl Destination,
    commons: &mut Commons,
) -> Option<Time> {
    let arrived = stream.waiting.front()?.arrived;
    if !stream.is_forwarder() {
        return Some(deadline(stream, arrived, stall));
    }
    let due = arrived.max(stream.admitted_at).max(stream.reassured_at) + REASSURE_EVERY;
    if commons.now < due {
        return Some(due);
    }
    let detail = match stall.obstacle {
        Obstacle::Full(code) => destination.explain(code, stall.queue, commons),
        Obstacle::Busy => String::new(),
    };
    if let Some(blank) = stream.answers.blank(stream.peer, detail, stream.window.announced()) {
        commons.send(stream.peer, blank);
    }
    stream.reassured_at = commons.now;
    Some(commons.now + REASSURE_EVERY)
}

/// One stream's run of decisions.
struct Round<'a, D> {
    stream: &'a mut Stream,
    destination: &'a mut D,
    commons: &'a mut Commons,
    /// How many messages it may decide, and how many it has.
    allowed: u64,
    decided: u64,
    /// Whether messages were logged that no `Accepted` record follows yet.
    logged: bool,
    /// Whether tokens were freed that the log has yet to hear of.
    has_freed: bool,
}

impl<D: Destination> Round<'_, D> {
    fn decide_frame(&mut self) -> Result<(), Stall> {
        if self.stream.answers.is_full() {
            return Err(Stall::BUSY);
        }
        let Some(mut waiting) = self.stream.waiting.pop_front() else { return Ok(()) };
        let Waiting { arrived, content, .. } = &mut waiting;
        let (fresh_bytes, result) = match content {
            Content::Messages { messages, atomic } => (
                if *arrived == self.commons.now { window_bytes(messages) } else { 0 },
                self.decide_messages(messages, *atomic, *arrived),
            ),
            Content::Stub { count, first } => (0, self.decide_stub(*count, first, *arrived)),
        };
        self.stream.move_out(&mut waiting, &mut self.commons.budget);
        match result {
            Ok(()) => self.stream.window.widen(fresh_bytes, &mut self.commons.budget),
            Err(_) => self.stream.waiting.push_front(waiting),
        }
        result
    }

    fn decide_stub(&mut self, count: u32, first: &Need, arrived: Time) -> Result<(), Stall> {
        if self.allowed == 0 {
            return Err(Stall::BUSY);
        }
        if let Err(stall) = self.destination.has_room_for(first, self.stream.stalled_at, self.commons) {
            let code = self.give_up(&stall, arrived).ok_or(stall)?;
            if D::IS_UNIFORM {
                self.refuse(count, code, None, stall.queue);
                return Ok(());
            }
        }
        let (peer, first) = (self.stream.peer, self.stream.ask_again(arrived));
        self.commons.send(peer, Resend::new(peer.handle, first, self.stream.window.announced()));
        Ok(())
    }

    fn decide_messages(
        &mut self,
        messages: &mut VecDeque<Envelope>,
        atomic: bool,
        arrived: Time,
    ) -> Result<(), Stall> {
        while !atomic && self.decide_run(messages) {}
        while !messages.is_empty() {
            let count = if atomic { messages.len() } else { 1 };
            if self.decided >= self.allowed {
                return Err(Stall::BUSY);
            }
            let void = self.stream.is_forwarder().then_some(Outcome::Refused(ErrorCode::Void));
            if let Some(outcome) =
                messages[0].elsewhere.or(void).filter(|_| count == 1 && messages[0].is_void())
            {
                messages.pop_front();
                self.stream.answer(1, outcome, max_outcome_runs(self.commons), String::new);
                continue;
            }
            if count == 1 && self.decide_by_token(&messages[0]) {
                messages.pop_front();
                continue;
            }
            let is_chained = messages[0].is_chained;
            if let Some((code, queue)) = self.stream.broken_by.filter(|_| is_chained) {
                self.refuse(count as u32, code, Some("an earlier message was refused".to_owned()), queue);
                messages.drain(..count);
                continue;
            }
            let (lot, sender) = (self.stream.lot(), self.stream.user.as_deref());
            match self.destination.plan(messages.range(..count), lot, sender, self.commons) {
                // A slip in the routes must not make a forwarder delete its backlog.
                Ok(_)
                    if self.stream.is_forwarder()
                        && let Some(why) = self.destination.dead_end(self.commons) =>
                {
                    self.refuse(count as u32, ErrorCode::NoRoute, Some(why), None);
                }
                Ok((plan, log_bytes)) => self.admit(messages.range(..count), plan, log_bytes),
                Err(Hitch::Never(code, detail)) => self.refuse(count as u32, code, Some(detail), None),
                Err(Hitch::NotNow(stall)) => {
                    self.stream.stalled_at = stall.queue;
                    let code = self.give_up(&stall, arrived).ok_or(stall)?;
                    self.refuse(count as u32, code, None, stall.queue);
                    self.stream.broken_by =
                        self.stream.broken_by.or(is_chained.then_some((code, stall.queue)));
                }
            }
            self.pass(messages, count);
        }
        Ok(())
    }

    /// Takes the next messages as one unit, if nothing is in the way of any. Says whether it did.
    fn decide_run(&mut self, messages: &mut VecDeque<Envelope>) -> bool {
        let count =
            self.allowed.saturating_sub(self.decided).min(messages.len().min(MAX_RUN) as u64) as usize;
        let (run, lot, sender) = (messages.range(..count), self.stream.lot(), self.stream.user.as_deref());
        let is_plain = |envelope: &Envelope| envelope.token.is_none() && !envelope.is_chained;
        if count < 2 || !self.destination.is_ample(run.clone(), self.commons) || !run.clone().all(is_plain) {
            return false;
        }
        let Ok((plan, log_bytes)) = self.destination.plan(run.clone(), lot, sender, self.commons) else {
            return false;
        };
        self.admit(run, plan, log_bytes);
        self.pass(messages, count);
        true
    }

    /// So many of the first messages are decided.
    fn pass(&mut self, messages: &mut VecDeque<Envelope>, count: usize) {
        (0..count).for_each(|_| drop(messages.pop_front()));
        self.decided += count as u64;
        if self.logged && !self.fits(0) {
            self.close_group();
        }
    }

    /// Answers a void that frees a token, a resend, and a token too many. Says whether it was one of those.
    fn decide_by_token(&mut self, envelope: &Envelope) -> bool {
        let Some((tokens, token)) = self.stream.position.tokens.as_mut().zip(envelope.token) else {
            return false;
        };
        if envelope.is_void() {
            self.has_freed |= tokens.remove(&token);
        } else if !tokens.contains(&token) {
            let is_over = tokens.len() >= max_outcome_runs(self.commons);
            if is_over {
                let detail = "too many messages await their release; finish the earlier ones".to_owned();
                self.refuse(1, ErrorCode::LimitReached, Some(detail), None);
            }
            return is_over;
        }
        let receipt = if self.stream.key.is_some() { Receipt::Stored } else { Receipt::Buffered };
        self.stream.answer(1, Outcome::Accepted(receipt), 0, String::new);
        true
    }

    /// The refusal for a message that has waited long enough.
    fn give_up(&self, stall: &Stall, arrived: Time) -> Option<ErrorCode> {
        let Obstacle::Full(code) = stall.obstacle else { return None };
        let is_late = deadline(self.stream, arrived, stall) <= self.commons.now;
        (is_late && !self.stream.is_forwarder()).then_some(code)
    }

    /// Messages share a batch with the record of their stream's position. Otherwise a crash could keep the one
    /// without the other, and a resend would be stored twice.
    fn admit(&mut self, unit: Unit<'_>, mut plan: D::Plan, log_bytes: usize) {
        if log_bytes > 0 {
            if !self.fits(log_bytes) {
                self.close_group();
                self.commons.journal.group(log_bytes + trailer_bytes(self.stream.position.runs()));
            }
            self.logged = true;
        }
        // Passing a full queue by is no progress, or every message for it would wait out its time anew.
        if self.stream.stalled_at.is_none_or(|queue| self.destination.reaches(queue)) {
            self.stream.admitted_at = self.commons.now;
        }
        let max_runs = max_outcome_runs(self.commons);
        if let Some(tokens) = &mut self.stream.position.tokens {
            unit.clone().filter_map(|envelope| envelope.token).for_each(|token| _ = tokens.insert(token));
        }
        let mut receipts =
            unit.map(|envelope| self.destination.admit(envelope, &mut plan, self.commons)).peekable();
        while let Some(receipt) = receipts.next() {
            let count = 1 + iter::from_fn(|| receipts.next_if_eq(&receipt)).count() as u32;
            self.stream.answer(count, Outcome::Accepted(receipt), max_runs, String::new);
        }
        self.stream.position.touched = self.commons.now;
    }

    fn fits(&self, bytes: usize) -> bool {
        let closing = trailer_bytes(self.stream.position.runs()) + self.destination.closing_bytes();
        bytes + closing <= self.commons.journal.room_bytes()
    }

    fn close_group(&mut self) {
        if std::mem::take(&mut self.logged) {
            let Stream { key, position, .. } = &*self.stream;
            let mark = key.as_deref().map(|key| (Cow::Borrowed(key), Cow::Borrowed(position)));
            self.destination.close_group(mark, self.commons);
        }
        if let Some(key) = self.stream.key.as_ref().filter(|_| std::mem::take(&mut self.has_freed)) {
            let position = &self.stream.position;
            self.commons.journal.append(&Record::Marked((Cow::Borrowed(key), Cow::Borrowed(position))), &[]);
            self.commons.stash(key.clone(), Some(position.clone()));
        }
    }

    fn refuse(&mut self, count: u32, code: ErrorCode, detail: Option<String>, queue: Option<usize>) {
        self.destination.refuse(count, queue, self.commons.now);
        let detail = || detail.unwrap_or_else(|| self.destination.explain(code, queue, self.commons));
        self.stream.answer(count, Outcome::Refused(code), max_outcome_runs(self.commons), detail);
        self.stream.position.touched = self.commons.now;
    }
}
