//! Takes the legs' decided messages to the log.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mq_protocol::frame::Statement;
use mq_protocol::{ErrorCode, Outcome};

use super::Partition;
use super::health::RETRY_AFTER;
use super::leg::{Item, Leg, Step};
use crate::cluster::commons::{Commons, Settled};
use crate::cluster::engine::Trouble;
use crate::cluster::format::{Bundle, Ranges, Tally};
use crate::cluster::jobs::{Lookup, Work};
use crate::format::DropCount;
use crate::manager::io::ConnectionId;
use crate::time::Time;

/// More at once would only wait in the servers, where they could time out.
const MAX_JOBS: usize = 128;
/// Past so many bundles that the register has not heard of, no more are written.
const MAX_UNCOUNTED: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LegId {
    /// The broker's own, which takes the messages of all senders that keep no position, so that they share bundles.
    Common,
    Of(ConnectionId),
}

#[derive(Debug, Default)]
pub(crate) struct Legs {
    all: BTreeMap<LegId, (Leg, Turn)>,
    /// Those that may have something to do, and those that must not try again before a time.
    line: VecDeque<LegId>,
    resting: VecDeque<(Time, LegId)>,
    jobs: usize,
    /// Why the last lookup has failed.
    trouble: Option<String>,
    pub(crate) reserved: Reserved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    Idle,
    InLine,
    Working,
}

/// What the legs are about to store.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reserved {
    pub(crate) messages: u64,
    pub(crate) payload_bytes: u64,
    pub(crate) message_bytes: u64,
}

impl Reserved {
    fn change(&mut self, item: &Item, by: fn(u64, u64) -> u64) {
        if let Some(packed) = &item.packed {
            self.messages = by(self.messages, 1);
            self.payload_bytes = by(self.payload_bytes, packed.summary.payload_bytes as u64);
            self.message_bytes = by(self.message_bytes, packed.envelope.message.len() as u64);
        }
    }
}

impl Legs {
    pub(crate) fn get(&self, id: LegId) -> Option<&Leg> {
        self.all.get(&id).map(|(leg, _)| leg)
    }

    pub(crate) fn get_or_open(&mut self, id: LegId, open: impl FnOnce() -> Leg) -> &mut Leg {
        let (leg, _) = self.all.entry(id).or_insert_with(|| {
            self.line.push_back(id);
            (open(), Turn::InLine)
        });
        leg
    }

    pub(crate) fn push(&mut self, id: LegId, item: Item) {
        self.reserved.change(&item, u64::saturating_add);
        self.wake(id).into_iter().zip([item]).for_each(|(leg, item)| leg.push(item));
    }

    pub(crate) fn state(&mut self, id: LegId, statement: Statement, wall: Time) {
        self.wake(id).into_iter().for_each(|leg| leg.state(statement, wall));
    }

    /// Forgets a leg whose sender has gone. What it has under way may still arrive.
    pub(crate) fn remove(&mut self, id: LegId) {
        let items = self.all.remove(&id).into_iter().flat_map(|(leg, _)| leg.into_items());
        items.for_each(|item| self.reserved.change(&item, u64::saturating_sub));
    }

    /// Takes out of the common leg what a sender that has gone had there, unless it has been sent.
    pub(crate) fn withdraw(&mut self, stream: ConnectionId) {
        let items = self.all.get_mut(&LegId::Common).into_iter().flat_map(|(leg, _)| leg.withdraw(stream));
        items.for_each(|item| self.reserved.change(&item, u64::saturating_sub));
    }

    pub(crate) fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref().filter(|_| self.jobs > 0 || !self.resting.is_empty())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs == 0 && self.reserved.messages == 0
    }

    fn wake(&mut self, id: LegId) -> Option<&mut Leg> {
        let (leg, turn) = self.all.get_mut(&id)?;
        if *turn == Turn::Idle {
            *turn = Turn::InLine;
            self.line.push_back(id);
        }
        Some(leg)
    }

    /// A leg's job has ended. It goes on at once, or after a pause.
    fn resume(&mut self, id: LegId, after: Option<Time>) -> Option<&mut Leg> {
        self.jobs -= 1;
        let (leg, turn) = self.all.get_mut(&id)?;
        *turn = Turn::InLine;
        match after {
            Some(time) => self.resting.push_back((time, id)),
            None => self.line.push_back(id),
        }
        Some(leg)
    }
}

impl Partition {
    pub(super) fn write(&mut self, commons: &mut Commons) {
        while let Some((_, id)) = self.legs.resting.pop_front_if(|(time, _)| commons.is_due(*time)) {
            self.legs.line.push_back(id);
        }
        let may_write = self.health.is_sound() && self.changes.arrivals.len() < MAX_UNCOUNTED;
        let floor = self.log_end();
        for _ in 0..self.legs.line.len() {
            let Some(id) = self.legs.line.pop_front() else { break };
            self.settle_decided(id, commons);
            let Some((leg, turn)) = self.legs.all.get_mut(&id) else { continue };
            let work = match leg.next_step(self.health.troubled_at, commons) {
                Step::Rest => {
                    *turn = Turn::Idle;
                    continue;
                }
                _ if !may_write || self.legs.jobs == MAX_JOBS => {
                    self.legs.line.push_back(id);
                    continue;
                }
                Step::Lookup => Work::Lookup(id, leg.mark.key.clone()),
                Step::Append => {
                    Work::Append(id, leg.bundle(self.health.max_message_bytes, commons.wall).into(), floor)
                }
            };
            (*turn, self.legs.jobs) = (Turn::Working, self.legs.jobs + 1);
            self.start(work, commons);
        }
    }

    /// Answers a leg's first items as far as they need no further bundle.
    fn settle_decided(&mut self, id: LegId, commons: &mut Commons) {
        let Some((leg, _)) = self.legs.all.get_mut(&id) else { return };
        while let Some((item, is_new)) = leg.pop_decided(commons.wall) {
            self.legs.reserved.change(&item, u64::saturating_sub);
            if is_new {
                count_turned_away(&item, &mut self.changes.turned_away);
            }
            commons.settled.push(Settled { stream: item.stream, number: item.number, outcome: item.outcome });
        }
        leg.take_statement().into_iter().for_each(|statement| leg.state(statement, commons.wall));
        if std::mem::take(&mut leg.is_unsaved) {
            self.upkeep.save_later(leg.mark.clone(), Ranges::default());
        }
    }

    pub(super) fn looked_up(&mut self, id: LegId, found: Result<Lookup, Trouble>, commons: &mut Commons) {
        self.legs.trouble = found.as_ref().err().map(ToString::to_string);
        let leg = self.legs.resume(id, found.is_err().then(|| commons.now + RETRY_AFTER));
        match found {
            Ok(found) => leg.into_iter().zip([found]).for_each(|(leg, found)| leg.found(found, commons)),
            Err(trouble) if trouble.lacks_shelf => self.fail(trouble, commons),
            Err(_) => {}
        }
    }

    pub(super) fn appended(
        &mut self,
        id: LegId,
        bundle: Arc<Bundle>,
        number: Result<Option<u64>, Trouble>,
        commons: &mut Commons,
    ) {
        let Ok(Some(number)) = number else {
            self.legs.resume(id, Some(commons.now + RETRY_AFTER)).into_iter().for_each(Leg::doubt);
            return number.err().into_iter().for_each(|trouble| self.fail(trouble, commons));
        };
        self.legs.resume(id, None).into_iter().for_each(|leg| leg.advance_to(bundle.mark.clone(), commons));
        self.health.appended_bytes += bundle.record.len() as u64;
        self.enter(number, &bundle);
        self.settle_decided(id, commons);
        if self.commits.has_consumers() {
            self.holdings.keep_for_later(number, bundle);
        }
    }
}

fn count_turned_away(item: &Item, tally: &mut Tally) {
    if let Some((reason, band)) = item.shed {
        tally.accepted += 1;
        tally.drops.add(DropCount { reason, band, count: 1 });
    }
    tally.refused += u64::from(matches!(item.outcome, Outcome::Refused(code) if code != ErrorCode::Void));
}
