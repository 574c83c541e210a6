//! Shares a queue's messages among its consumers, and sends them.

use std::time::Duration;

use mq_log::Position;
use mq_protocol::frame::{Deliver, Delivery, Envelope};
use mq_protocol::{Descriptor, MAX_BATCH};

use super::consumer::{Consumer, Source, Staged, Unsettled, WINDOW_BYTES};
use super::holding::{HELD_BYTES, Held};
use super::turns::Turns;
use super::{Entry, Queue, Role};
use crate::format::{Change, EntryId, Fate, Row};
use crate::manager::commons::Commons;
use crate::manager::io::{Body, DiskFault, Peer, ReadJob};
use crate::security::User;

/// The most messages that a consumer gets before the next has its turn.
const MAX_CHUNK: u64 = 256;
/// A frame stops growing here, so that a consumer can start on it early.
const FRAME_BYTES: usize = 64 << 10;
const MAX_COMPANY: usize = 4096;
const READ_RETRY: Duration = Duration::from_secs(1);

impl Queue {
    pub(super) fn deliver(&mut self, commons: &mut Commons) {
        let rationing = self.rationing(commons);
        let mut consumers = std::mem::take(&mut self.consumers);
        let count = consumers.len();
        let (mut place, mut passed) = (self.last_served, 0);
        while passed < count && self.contents.waiting() > 0 {
            place = (place + 1) % count;
            let consumer = &mut consumers[place];
            let room = rationing.map_or(u64::MAX, |rationing| {
                rationing.cap(consumer).saturating_sub(consumer.holds() as u64)
            });
            let chunk = (self.contents.waiting() / count as u64).clamp(1, MAX_CHUNK).min(room);
            match self.stage(consumer, chunk as usize, commons) {
                true => (self.last_served, passed) = (place, 0),
                false => passed += 1,
            }
        }
        for (&peer, consumer) in consumers.iter_mut().filter(|(_, consumer)| consumer.has_unsent()) {
            self.clear(consumer, commons);
            self.send(peer, consumer, commons);
            self.fetch(peer, consumer, commons);
            let mut next = [consumer.cleared.front(), consumer.staged.front()].into_iter().flatten();
            self.needs.sync |= next.any(|next| next.gate > commons.journal.synced());
        }
        self.consumers = consumers;
    }

    /// Sets up to so many messages aside for a consumer, and says whether there were any.
    fn stage(&mut self, consumer: &mut Consumer, chunk: usize, commons: &mut Commons) -> bool {
        let before = consumer.staged.len();
        while let room @ 1.. = before + chunk - consumer.staged.len()
            && consumer.wants_more()
            && self.take(consumer, commons)
        {
            self.take_followers(consumer, room - 1, commons);
        }
        let last_logged = consumer.staged.range(before..).rfind(|staged| staged.gate != Position::ZERO);
        if let Some(&Staged { id, .. }) = last_logged {
            // An attempt is durable before it is made, so that a message that kills the broker is counted too.
            let gate = commons.journal.gate();
            consumer.staged.range_mut(before..).for_each(|staged| staged.gate = gate);
            if let Some(key) = self.contents.backlog().unloaded_page_after(id) {
                self.load_page(key, commons);
            }
        }
        consumer.staged.len() > before
    }

    /// Stages the next message that this consumer may have, and says whether there was one.
    fn take(&mut self, consumer: &mut Consumer, commons: &mut Commons) -> bool {
        let Some((row, turns)) = self.next_in_line(commons) else { return false };
        let (id, holding) = (row.id, self.contents.holding());
        let present = consumer.suspect.filter(|&(id, _)| self.contents.is_out(id));
        let new = holding.get(id).and_then(|held| self.company(held)).map(|limit| (id, limit));
        let suspect = [new, present].into_iter().flatten().min_by_key(|&(_, limit)| limit);
        if suspect.is_some_and(|(_, limit)| consumer.holds() >= limit) {
            return false;
        }
        (consumer.suspect, self.turns) = (suspect, turns);
        consumer.stage(&row, self.contents.entry(id).is_some_and(|entry| entry.body.is_some()), commons.now);
        self.change(id, &Change::Taken, commons);
        self.meter.iter_mut().for_each(|meter| meter.taken(row.accepted, commons.now));
        true
    }

    /// Stages up to so many more at once, where nothing could come between them: they are all new and of one priority.
    fn take_followers(&mut self, consumer: &mut Consumer, room: usize, commons: &mut Commons) {
        let (backlog, holding, now) = (self.contents.backlog(), self.contents.holding(), commons.now);
        let most =
            consumer.credit.min(room as u64).min(self.settings.in_flight.saturating_sub(holding.len()));
        let is_plain = most > 0
            && consumer.suspect.is_none()
            && holding.ready() == 0
            && backlog.first_from(0).is_some_and(|first| backlog.first_from(first.rank() + 1).is_none())
            && commons.budget.holding.allows(&self.holding, holding.bytes() + most * HELD_BYTES);
        if !is_plain {
            return;
        }
        self.contents.take_run(most as usize, now, |Entry { row, body }| {
            consumer.stage(row, body.is_some(), now);
            if row.is_logged() {
                commons.journal.note(&self.name, &Change::Taken, row.id);
            }
            self.meter.iter_mut().for_each(|meter| meter.taken(row.accepted, now));
        });
    }

    /// As [`Self::choose`], but past what has expired, and only if the message's page is in RAM.
    pub(super) fn next_in_line(&mut self, commons: &mut Commons) -> Option<(Row, Turns)> {
        while !self.contents.is_paused() {
            let (id, turns) = self.choose(commons)?;
            let Some(row) = self.contents.entry(id).map(|entry| entry.row) else {
                self.reach(id, commons);
                return None;
            };
            if commons.now < row.expires {
                return Some((row, turns));
            }
            self.change(id, &Change::Settled(Fate::Expired), commons);
        }
        None
    }

    /// The next message to go, and the turns as they are once it has.
    fn choose(&mut self, commons: &Commons) -> Option<(EntryId, Turns)> {
        let (contents, holding) = (&self.contents, self.contents.holding());
        let has_ram = commons.budget.holding.allows(&self.holding, holding.bytes() + HELD_BYTES);
        self.needs.resources |= !has_ram;
        let first_from = |rank| {
            let new = contents.backlog().first_from(rank);
            let new = new.filter(|id| has_ram && holding.ahead_of(id.rank()) < self.settings.in_flight);
            [new, holding.first_from(rank)].into_iter().flatten().min()
        };
        let resend = holding.first_from(0).filter(|_| self.settings.resends_first);
        (resend.map(|id| (id, self.turns)))
            .or_else(|| self.turns.choose(self.settings.low_priority_share, first_from))
            .filter(|_| holding.out() < self.settings.in_flight)
    }

    /// How many messages a consumer may have, this one included, if it may be what makes consumers fail. That
    /// falls with each failure, and to one at its last attempt, so its neighbours do not use up theirs with it.
    fn company(&self, held: &Held) -> Option<usize> {
        let left = self
            .settings
            .max_attempts
            .map_or(u32::MAX, |max| max.saturating_sub(held.attempts.saturating_add(1)));
        let by_failures = MAX_COMPANY.checked_shr(2 * u32::from(held.abandoned)).unwrap_or(0);
        (held.abandoned > 0).then(|| by_failures.min(4usize.saturating_pow(left)).max(1))
    }

    /// Gives staged messages the RAM for their way out. One whose body is in the queue needs none while it
    /// waits for a sync, so the window stays free for what can move.
    fn clear(&mut self, consumer: &mut Consumer, commons: &mut Commons) {
        let synced = commons.journal.synced();
        let can_move = |staged: &mut Staged| staged.gate <= synced || matches!(staged.source, Source::Log(_));
        while let Some(next) = consumer.staged.front().filter(|_| consumer.under_way < WINDOW_BYTES) {
            if !commons.budget.allows_delivery(consumer.under_way, next.cost) {
                self.needs.resources = true;
                return;
            }
            let Some(staged) = consumer.staged.pop_front_if(can_move) else { return };
            consumer.under_way += staged.cost;
            commons.budget.deliveries += staged.cost;
            consumer.cleared.push_back(staged);
        }
    }

    /// Sends the cleared messages that wait for nothing any more.
    fn send(&mut self, peer: Peer, consumer: &mut Consumer, commons: &mut Commons) {
        let synced = commons.journal.synced();
        let is_due = |staged: &mut Staged| staged.gate <= synced && !matches!(staged.source, Source::Log(_));
        let subscriber = commons.user(peer).filter(|_| self.role == Role::Session).cloned();
        loop {
            let (first, mut deliveries, mut bytes) = (consumer.next_tag, Vec::new(), 0);
            while deliveries.len() < MAX_BATCH
                && bytes < FRAME_BYTES
                && let Some(Staged { id, source, since, cost, .. }) = consumer.cleared.pop_front_if(is_due)
                && let Some((kept, held)) = self.contents.hand_out(id)
            {
                let body = if let Source::Read(body) = source { body } else { kept.unwrap_or_default() };
                // Its subscription may be older than its rights.
                if subscriber.as_ref().is_some_and(|user| !may_read(user, &body)) {
                    consumer.withdraw(cost, commons);
                    self.change(id, &Change::Settled(Fate::Purged), commons);
                    self.needs.wake_by(commons.now);
                    continue;
                }
                bytes += body.len();
                let row = held.entry.row;
                let mut delivery = Delivery::new(held.attempts, Envelope::new(body).with_weight(row.weight));
                (delivery.sequence, delivery.age) = (id.sequence(), commons.now.since(row.accepted));
                delivery.is_received = held.is_received;
                deliveries.push(delivery);
                consumer
                    .unsettled
                    .insert(consumer.next_tag, Unsettled { id, taken: since, sent: commons.now });
                consumer.next_tag += 1;
            }
            if deliveries.is_empty() {
                return;
            }
            commons.send(peer, Deliver::new(peer.handle, first, deliveries));
        }
    }

    /// Asks for the bodies that are in the log alone.
    fn fetch(&mut self, peer: Peer, consumer: &mut Consumer, commons: &mut Commons) {
        if consumer.reading || !self.may_read(commons) {
            return;
        }
        let readable = consumer.cleared.iter().filter_map(|staged| match staged.source {
            Source::Log(position) if position < commons.journal.synced() => Some((staged.id, position)),
            _ => None,
        });
        let rows: Vec<_> = readable.collect();
        if !rows.is_empty() {
            consumer.reading = true;
            commons.read(ReadJob::Bodies { queue: self.name.clone(), consumer: Some(peer), rows });
        }
    }

    /// Takes in the bodies that were read for a consumer, in the order in which they were asked for.
    pub(crate) fn fetched(&mut self, peer: Peer, bodies: Vec<Body>, commons: &mut Commons) {
        let Some(consumer) = self.consumers.get_mut(&peer) else {
            return self.fetched_for_channel(peer, bodies, commons);
        };
        consumer.reading = false;
        let (mut bodies, mut failed, mut withdrawn) = (bodies.into_iter().peekable(), Vec::new(), Vec::new());
        consumer.cleared.retain_mut(|staged| {
            match bodies.next_if(|(id, _)| *id == staged.id).map(|(_, body)| body) {
                Some(Ok(body)) => staged.source = Source::Read(body),
                Some(Err(fault)) => {
                    let damaged = matches!(fault, DiskFault::Damaged(_));
                    failed.push((staged.id, fault));
                    if damaged {
                        withdrawn.push(staged.cost);
                        return false;
                    }
                }
                None => {}
            }
            true
        });
        withdrawn.into_iter().for_each(|cost| consumer.withdraw(cost, commons));
        failed.into_iter().for_each(|(id, fault)| self.unreadable(id, &fault, commons));
    }

    /// Counts a damaged message as lost. After any other fault, reading is tried again later.
    pub(crate) fn unreadable(&mut self, id: EntryId, fault: &DiskFault, commons: &mut Commons) {
        if !matches!(fault, DiskFault::Damaged(_)) {
            return self.postpone_reads(fault, commons);
        }
        if let Some(row) = self.change(id, &Change::Settled(Fate::Lost), commons) {
            self.report_lost(&row, fault, commons);
        }
    }

    pub(crate) fn report_lost(&self, row: &Row, fault: &DiskFault, commons: &mut Commons) {
        let what = format!("message {} of {} is lost: {fault}", row.id.sequence(), self.address(commons));
        commons.report_loss(&self.name, 1, Some(row.position.segment()), &what);
    }

    pub(crate) fn postpone_reads(&mut self, fault: &DiskFault, commons: &Commons) {
        if self.read_after <= commons.now {
            tracing::warn!(queue = &*self.name, "{fault}; trying again shortly");
            self.read_after = commons.now + READ_RETRY;
        }
    }

    pub(crate) fn may_read(&mut self, commons: &Commons) -> bool {
        if commons.now < self.read_after {
            self.needs.wake_by(self.read_after);
        }
        self.read_after <= commons.now
    }

    /// Deliveries of this cost have left for the consumer.
    pub(crate) fn flushed(&mut self, peer: Peer, cost: u64, commons: &mut Commons) {
        if let Some(consumer) = self.consumers.get_mut(&peer) {
            consumer.under_way -= cost;
            consumer.clogged = false;
            commons.budget.deliveries -= cost;
            commons.freed = true;
        }
    }
}

fn may_read(user: &User, message: &[u8]) -> bool {
    Descriptor::of(message).ok().and_then(|own| own.topic()).is_some_and(|topic| user.may_subscribe(topic))
}
