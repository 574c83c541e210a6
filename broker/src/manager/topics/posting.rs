//! Takes a wave round the named sessions.
//!
//! Each session is offered its messages in order, and remembers the last. So one that is found twice, by two
//! subscriptions or again after a crash, gets a message once.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::ErrorCode;

use super::wave::{Place, Wave};
use crate::format::{EntryId, Fate, Record, Row};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::time::Time;

/// A record names sessions until it is this long.
const RECORD_BYTES: usize = 4 << 10;
/// How many sessions are asked of the store together.
const LOOK_AHEAD: usize = 512;
/// No more sessions pick out their messages while so many offers wait.
const MAX_OFFERS: usize = 4096;

/// How far a wave has come.
#[derive(Debug)]
pub(super) struct Round {
    pub(super) wave: Wave,
    since: Time,
    /// Candidates that have yet to pick out their messages, in the store's order.
    called: VecDeque<Arc<str>>,
    /// What some have picked out, by message, so that one record can name many of them.
    offers: VecDeque<(Place, Arc<str>)>,
    /// The body of the message last offered, which is counted once however many hold it.
    body: (Place, Option<Bytes>),
    /// The messages before this have left the topics' queue.
    concluded: Place,
}

/// The sessions that a `Posted` record is to name.
#[derive(Default)]
struct Posted {
    kept: Vec<Arc<str>>,
    shed: Vec<Arc<str>>,
    bytes: usize,
}

impl Manager {
    /// Goes on until no message is left, or something must be waited for.
    pub(super) fn post(&mut self) -> Result<(), Obstacle> {
        loop {
            let mut round = match self.topics.round.take() {
                Some(round) => round,
                None => {
                    self.fill_wave()?;
                    let Some(round) = self.begin_round() else { break };
                    round
                }
            };
            if let Err(obstacle) = self.go_round(&mut round).and_then(|()| self.finish(&mut round)) {
                self.topics.round = Some(round);
                return Err(obstacle);
            }
        }
        // What is left cannot be read until it is synced.
        if self.queues[self.topics.slot].contents.tally().depth > 0 { Err(Obstacle::Busy) } else { Ok(()) }
    }

    fn begin_round(&mut self) -> Option<Round> {
        let mut wave = Some(std::mem::take(&mut self.topics.wave)).filter(|wave| !wave.letters.is_empty())?;
        self.sessions.directory.search(wave.seal(), self.commons.now);
        let (called, (offers, body)) = (wave.addressed.keys().cloned().collect(), Default::default());
        Some(Round { wave, since: self.commons.now, called, offers, body, concluded: 0 })
    }

    fn go_round(&mut self, round: &mut Round) -> Result<(), Obstacle> {
        // Once messages have left the topics' queue, nothing keeps their records for a session that reselects.
        if round.concluded > 0 {
            return Ok(());
        }
        loop {
            if let Some(&(place, _)) = round.offers.front() {
                self.offer(round, place)?;
            } else if !round.called.is_empty() {
                self.pick_out(round)?;
            } else {
                round.called = self.sessions.directory.call()?.into();
                if round.called.is_empty() {
                    round.called.extend(self.topics.reselected.iter().cloned());
                }
                if round.called.is_empty() {
                    return Ok(());
                }
            }
        }
    }

    /// Has the first candidates pick out their messages, as far as they are at hand.
    fn pick_out(&mut self, Round { wave, called, offers, .. }: &mut Round) -> Result<(), Obstacle> {
        self.reach_sessions(called.iter().take(LOOK_AHEAD))?;
        while let Some(key) = called.front().filter(|_| offers.len() < MAX_OFFERS)
            && let Some(session) = self.addressee(key)
        {
            let mut places = wave.candidates(session.filings());
            places.extend(wave.addressed.get(key).into_iter().flatten());
            if self.topics.reselected.remove(key) {
                places.extend(0..wave.letters.len());
            }
            offers.extend(places.into_iter().map(|place| (place, key.clone())));
            called.pop_front();
        }
        offers.make_contiguous().sort_by_key(|(place, _)| *place);
        Ok(())
    }

    /// Makes the first offers, which are of this message, and logs who had it, also if some must wait.
    fn offer(&mut self, round: &mut Round, place: Place) -> Result<(), Obstacle> {
        let Round { wave, since, offers, body, .. } = round;
        self.reach_sessions(offers.iter().map(|(_, key)| key).take(LOOK_AHEAD))?;
        let (mut row, mut is_wanted) = (wave.letters[place].row, false);

        let Some(descriptor) = wave.descriptor(place).filter(|_| self.commons.now < row.expires) else {
            offers.pop_front();
            return Ok(());
        };
        let id = EntryId::new(descriptor.summary().priority, row.id.sequence());
        let (mut posted, mut result) = (Posted::default(), Ok(()));
        if body.0 != place {
            *body = (place, None);
        }
        while let Some((_, key)) =
            offers.front().filter(|(next, _)| *next == place && posted.bytes < RECORD_BYTES)
            && let Some(session) = self.addressee(key)
        {
            let wants = session.wants_from(key, &descriptor).is_some_and(|since| since <= id.sequence());
            is_wanted |= wants;
            if wants && !session.was_offered(id.sequence()) {
                result = self.hand_over(key, (id, &mut row, &mut body.1), *since, &mut posted);
                if result.is_err() {
                    break;
                }
            }
            offers.pop_front();
        }
        let letter = &mut wave.letters[place];
        (letter.row, letter.is_wanted) = (row, letter.is_wanted || is_wanted);
        self.record(id, &posted);
        result
    }

    /// Gives a session a message: its id there, its row in the topics' queue, and its body once one has needed it.
    fn hand_over(
        &mut self,
        key: &Arc<str>,
        (id, row, body): (EntryId, &mut Row, &mut Option<Bytes>),
        since: Time,
        posted: &mut Posted,
    ) -> Result<(), Obstacle> {
        let Some(slot) = self.slot_for_post(key, &Row { id, ..*row }) else {
            self.pace_filing()?;
            self.log_post(row, true, posted)?;
            self.file_post(key, Row { id, ..*row });
            posted.add(key, true);
            return Ok(());
        };
        let queue = &self.queues[slot];
        let is_recorded = row.is_logged() || !queue.can_hold_post(row, &self.commons);
        let has_consumer = queue.has_consumers();
        if is_recorded {
            self.log_post(row, !has_consumer && !queue.is_full(), posted)?;
        }
        if has_consumer && body.is_none() {
            let cached =
                self.queues[self.topics.slot].contents.entry(row.id).and_then(|entry| entry.body.clone());
            *body = cached.map(|cached| self.commons.budget.memory.share(cached));
        }
        let taken = self.queues[slot].take_post(Row { id, ..*row }, body.as_ref(), &mut self.commons);
        // It may have dropped some messages before it found that it must read more.
        let is_kept = taken.inspect_err(|_| self.note_change(slot))?;
        self.offered(slot, id.sequence(), since);
        if is_recorded {
            posted.add(key, is_kept);
        }
        Ok(())
    }

    /// Sees that the log has a message and can hear who took it. A transient message is logged here, once, for the
    /// first session that cannot hold it in RAM.
    fn log_post(&mut self, row: &mut Row, adds_to_backlog: bool, posted: &Posted) -> Result<(), Obstacle> {
        if adds_to_backlog && !self.has_disk_for_post() {
            return Err(Obstacle::Full(ErrorCode::DiskFull));
        }
        if !row.is_logged() {
            *row = self.queues[self.topics.slot].spill_one(row.id, true, &mut self.commons)?.unwrap_or(*row);
        } else if posted.bytes == 0 {
            self.commons.can_log(2 * RECORD_BYTES, true)?;
        }
        Ok(())
    }

    fn record(&mut self, id: EntryId, Posted { kept, shed, .. }: &Posted) {
        if let count @ 1.. = kept.len() + shed.len() {
            let [kept, shed] = [kept, shed].map(|keys| keys.iter().map(|key| &**key).collect());
            let total = self.sessions.count_posted(count);
            self.commons
                .journal
                .append(&Record::Posted { id, kept, shed, total, extensions: Vec::new() }, &[]);
        }
    }

    /// Takes a wave's messages out of the topics' queue, once all have gone round.
    fn finish(&mut self, Round { wave, concluded, .. }: &mut Round) -> Result<(), Obstacle> {
        while let Some(letter) = wave.letters.get(*concluded) {
            if !self.queues[self.topics.slot].reach(letter.row.id, &mut self.commons) {
                return Err(Obstacle::Busy);
            }
            let fate = match !letter.is_wanted && letter.row.expires <= self.commons.now {
                true => Fate::Expired,
                false => self.fate_of(letter.is_wanted, || wave.descriptor(*concluded)),
            };
            self.conclude(letter.row.id, fate);
            *concluded += 1;
        }
        Ok(())
    }
}

impl Posted {
    fn add(&mut self, key: &Arc<str>, is_kept: bool) {
        self.bytes += key.len() + 2;
        if is_kept { &mut self.kept } else { &mut self.shed }.push(key.clone());
    }
}
