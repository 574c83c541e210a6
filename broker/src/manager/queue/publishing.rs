//! A queue's streams: opening them, deciding their messages in order, answering, and ending them.

use std::borrow::Cow;
use std::collections::VecDeque;

use mq_protocol::frame::{Continuity, Publish, Resend, StreamOpened, Ticket};
use mq_protocol::{DecodeError, ErrorCode, Outcome, Receipt};
use mq_sizing::units::format_bytes;

use super::Queue;
use super::admission::{Need, Place, max_outcome_runs, trailer_bytes};
use super::stream::{Breach, Content, Stream, Waiting, window_bytes};
use crate::config::WhenFull;
use crate::format::Record;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::io::{Lookup, Peer};
use crate::time::Time;

/// One stream's run of decisions.
struct Round<'a> {
    stream: &'a mut Stream,
    /// Whether messages were logged that no `Accepted` record follows yet.
    logged: bool,
}

impl Queue {
    pub(crate) fn add_stream(&mut self, stream: Stream) {
        self.streams.insert(stream.peer, Box::new(stream));
    }

    pub(crate) fn stream(&self, peer: Peer) -> Option<&Stream> {
        self.streams.get(&peer).map(|stream| &**stream)
    }

    /// Finishes opening a stream, now that its position is looked up.
    pub(crate) fn stream_found(&mut self, peer: Peer, found: Lookup, store: u64, commons: &mut Commons) {
        let Some(stream) = self.streams.get_mut(&peer) else { return };
        let Some(request) = stream.opening.take() else { return };
        let progress = request.progress;
        let continuity = match (&found.position, request.ticket) {
            (Some(position), _) if position.next() < progress.stored => Continuity::Gap,
            (Some(_), _) => Continuity::Known,
            (None, Some(ticket)) if stream.key.is_some() => match found.horizon {
                _ if ticket.store != store => Continuity::OtherStore,
                Some(horizon) if ticket.time <= horizon.0 => Continuity::Lapsed,
                _ if progress.stored > 0 => Continuity::Gap,
                _ => Continuity::New,
            },
            (None, _) => Continuity::New,
        };
        if continuity == Continuity::Gap {
            let (origin, queue) = (&request.origin, &*self.name);
            tracing::warn!(?origin, queue, "a sender holds receipts for messages that this store lacks");
        }
        stream.position = found.position.unwrap_or_default();
        stream.position.touched = commons.now;
        let given_up = if continuity == Continuity::Lapsed { progress.sent } else { 0 };
        stream.start_at(progress.confirmed.max(given_up));
        commons.send(peer, StreamOpened::new(peer.handle, Ticket::new(store, commons.now.0), continuity));
    }

    pub(crate) fn publish(&mut self, peer: Peer, frame: Publish, now: Time) -> Result<(), Breach> {
        let Some(stream) = self.streams.get_mut(&peer) else { return Ok(()) };
        self.deciding.insert(peer);
        stream.receive(frame, now)
    }

    /// Ends a stream once all that it has sent is answered.
    pub(crate) fn close_stream(&mut self, peer: Peer, confirmed: u64) {
        if let Some(stream) = self.streams.get_mut(&peer) {
            stream.closing = Some(confirmed);
            self.answering.insert(peer);
        }
    }

    /// Ends a stream now. What it had waiting is undecided, and its sender may send it again.
    pub(super) fn remove_stream(&mut self, peer: Peer, commons: &mut Commons) {
        let Some(mut stream) = self.streams.remove(&peer) else { return };
        self.deciding.swap_remove(&peer);
        self.answering.swap_remove(&peer);
        commons.budget.waiting -= stream.waiting_bytes;
        stream.window.lift(&mut commons.budget);
        let Some(key) = stream.key else { return };
        commons.positions.owners.remove(&key);
        if stream.opening.is_some() {
            return;
        }
        if stream.closing == Some(stream.position.next()) && stream.position.next() > 0 {
            if self.is_durable() {
                commons.journal.append(&Record::Retired(Cow::Borrowed(&key)), &[]);
            }
            commons.stash(key, None);
        } else if stream.position_changed {
            commons.stash(key, Some(stream.position));
        }
    }

    /// Hands the positions that changed to the next checkpoint.
    pub(super) fn stash_positions(&mut self, commons: &mut Commons) {
        for stream in self.streams.values_mut() {
            if let Some(key) = stream.key.as_ref().filter(|_| std::mem::take(&mut stream.position_changed)) {
                commons.stash(key.clone(), Some(stream.position.clone()));
            }
        }
    }

    /// Decides all that can be decided. The streams take turns, a frame at a time, so that they share
    /// whatever room there is.
    pub(super) fn decide(&mut self, commons: &mut Commons) {
        let mut turns: VecDeque<Peer> = self.deciding.drain(..).collect();
        while let Some(peer) = turns.pop_front() {
            let Some(mut stream) = self.streams.remove(&peer) else { continue };
            let mut round = Round { stream: &mut stream, logged: false };
            let stalled = self.decide_frame(&mut round, commons).err();
            self.close_group(&mut round, commons);
            stream.answers.seal(|| commons.journal.gate());
            if !stream.answers.is_empty() || stream.closing.is_some() {
                self.answering.insert(peer);
            }
            if let Some(obstacle) = stalled {
                if obstacle != Obstacle::Busy {
                    stream.window.narrow(&mut commons.budget);
                }
                stream.settle_in(&mut commons.budget);
                self.stall(&stream, obstacle);
            } else if !stream.waiting.is_empty() {
                turns.push_back(peer);
            }
            self.streams.insert(peer, stream);
        }
        // Whoever was served longest ago goes first next time.
        self.deciding.sort_by_cached_key(|peer| self.streams.get(peer).map(|stream| stream.admitted_at));
    }

    fn stall(&mut self, stream: &Stream, obstacle: Obstacle) {
        self.deciding.insert(stream.peer);
        self.needs.resources |= obstacle != Obstacle::Full(ErrorCode::QueueFull);
        if let (Obstacle::Full(_), Some(first)) = (obstacle, stream.waiting.front()) {
            self.needs.wake_by(self.deadline(stream, first));
        }
    }

    /// A message is refused once it has waited so long, and its stream has not moved for as long.
    fn deadline(&self, stream: &Stream, waiting: &Waiting) -> Time {
        match self.settings.when_full {
            WhenFull::Refuse => Time::default(),
            WhenFull::Wait | WhenFull::DropOldest => {
                waiting.arrived.max(stream.admitted_at) + self.settings.wait_timeout
            }
        }
    }

    fn decide_frame(&mut self, round: &mut Round<'_>, commons: &mut Commons) -> Result<(), Obstacle> {
        if round.stream.answers.is_full() {
            return Err(Obstacle::Busy);
        }
        let Some(mut waiting) = round.stream.waiting.pop_front() else { return Ok(()) };
        let fresh_bytes = match &waiting.content {
            Content::Messages { messages, .. } if waiting.arrived == commons.now => window_bytes(messages),
            _ => 0,
        };
        let result = self.decide_waiting(&mut waiting, round, commons);
        round.stream.move_out(&mut waiting, &mut commons.budget);
        match result {
            Ok(()) => round.stream.window.widen(fresh_bytes, &mut commons.budget),
            Err(_) => round.stream.waiting.push_front(waiting),
        }
        result
    }

    fn decide_waiting(
        &mut self,
        waiting: &mut Waiting,
        round: &mut Round<'_>,
        commons: &mut Commons,
    ) -> Result<(), Obstacle> {
        let overdue = self.deadline(round.stream, waiting) <= commons.now;
        let (messages, atomic) = match &mut waiting.content {
            Content::Messages { messages, atomic } => (messages, *atomic),
            &mut Content::Stub { count, first } => {
                match self.has_room(&first, commons) {
                    Err(Obstacle::Full(code)) if overdue => self.refuse(count, code, None, round, commons),
                    Err(obstacle) if self.rules_out(&first, commons).is_none() => return Err(obstacle),
                    _ => {
                        let (peer, first) = (round.stream.peer, round.stream.ask_again(waiting.arrived));
                        commons.send(peer, Resend::new(peer.handle, first, round.stream.window.announced()));
                    }
                }
                return Ok(());
            }
        };
        let last_admitted = round.stream.admitted_at;
        while !messages.is_empty() {
            let count = if atomic { messages.len() } else { 1 };
            match self.check(Need::of(messages.range(..count)), commons) {
                Err((code, detail)) => self.refuse(count as u32, code, Some(detail), round, commons),
                Ok(need) => match self.make_room(&need, commons) {
                    Ok(place) => {
                        self.prepare(&need, place, round, commons);
                        messages
                            .range(..count)
                            .for_each(|envelope| self.admit(&envelope.message, place, commons));
                        self.accepted(count as u32, place, round, commons);
                    }
                    Err(Obstacle::Full(code))
                        if self.settings.when_full == WhenFull::Refuse
                            || (overdue && round.stream.admitted_at == last_admitted) =>
                    {
                        self.refuse(count as u32, code, None, round, commons);
                    }
                    Err(obstacle) => return Err(obstacle),
                },
            }
            messages.drain(..count);
            if round.logged && commons.journal.room_bytes() < trailer_bytes(round.stream.position.runs()) {
                self.close_group(round, commons);
            }
        }
        Ok(())
    }

    /// Refuses what no wait would help.
    fn check(&self, need: Result<Need, DecodeError>, commons: &Commons) -> Result<Need, (ErrorCode, String)> {
        let need = need.map_err(|error| {
            (ErrorCode::BadMessage, format!("{}: the message is malformed: {error}", self.address(commons)))
        })?;
        let limit = commons.settings.max_message_bytes;
        if need.largest_payload > limit {
            let detail = format!(
                "{}: a payload of {} bytes is over the limit of {}; send less, or raise the broker's max_message_size",
                self.address(commons),
                need.largest_payload,
                format_bytes(limit as u64)
            );
            return Err((ErrorCode::TooLarge, detail));
        }
        self.rules_out(&need, commons).map_or(Ok(need), |detail| Err((ErrorCode::TooLarge, detail)))
    }

    /// Sees to it that messages share a batch with the record of their stream's position. Otherwise a crash
    /// could keep the one without the other, and a resend would be stored twice.
    fn prepare(&mut self, need: &Need, place: Place, round: &mut Round<'_>, commons: &mut Commons) {
        if place == Place::Log {
            let bytes = self.record_bytes(need) + trailer_bytes(round.stream.position.runs());
            if bytes > commons.journal.room_bytes() {
                self.close_group(round, commons);
                commons.journal.group(bytes);
            }
            round.logged = true;
        }
    }

    fn close_group(&self, round: &mut Round<'_>, commons: &mut Commons) {
        if std::mem::take(&mut round.logged) {
            let Stream { key, position, .. } = &*round.stream;
            let stream = key.as_deref().map(|key| (Cow::Borrowed(key), Cow::Borrowed(position)));
            let logged = self.contents.counters().logged;
            commons.journal.append(&Record::Accepted { queue: &self.name, logged, stream }, &[]);
        }
    }

    fn accepted(&self, count: u32, place: Place, round: &mut Round<'_>, commons: &Commons) {
        let receipt = match place {
            Place::Ram => Receipt::Buffered,
            Place::Log => Receipt::Stored,
            Place::Shed => Receipt::Shed,
        };
        round.stream.admitted_at = commons.now;
        round.answer(count, Outcome::Accepted(receipt), String::new, commons);
    }

    fn refuse(
        &mut self,
        count: u32,
        code: ErrorCode,
        detail: Option<String>,
        round: &mut Round<'_>,
        commons: &Commons,
    ) {
        self.contents.refuse(count.into());
        round.answer(
            count,
            Outcome::Refused(code),
            || detail.unwrap_or_else(|| self.explain(code, commons)),
            commons,
        );
    }

    /// Sends the receipts whose sync is done, and ends the streams that asked for it.
    pub(super) fn answer(&mut self, commons: &mut Commons) {
        let mut finished = Vec::new();
        self.answering.retain(|&peer| {
            let Some(stream) = self.streams.get_mut(&peer) else { return false };
            while let Some(mut receipts) = stream.answers.pop(commons.journal.synced()) {
                receipts.window = stream.window.announced();
                commons.send(peer, receipts);
            }
            finished.extend(stream.closing.filter(|_| stream.is_answered()).map(|_| peer));
            !stream.answers.is_empty()
        });
        self.needs.sync |= !self.answering.is_empty();
        for peer in finished {
            self.remove_stream(peer, commons);
            commons.close(peer, None);
            commons.departed.push(peer);
        }
    }
}

impl Round<'_> {
    fn answer(&mut self, count: u32, outcome: Outcome, detail: impl FnOnce() -> String, commons: &Commons) {
        let stream = &mut *self.stream;
        stream.position.decide(count, outcome, max_outcome_runs(commons));
        (stream.position.touched, stream.position_changed) = (commons.now, true);
        stream.answers.push(stream.peer, count, outcome, detail);
    }
}
