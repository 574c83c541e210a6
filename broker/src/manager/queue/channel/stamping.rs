//! Numbers the messages that are next to go, and gets them ready.

use mq_log::Position;
use mq_protocol::frame::Envelope;
use mq_protocol::{MAX_BATCH, hop};

use super::link::{Link, Loading};
use crate::channel::HangUp;
use crate::format::{Change, EntryId, IdRun};
use crate::manager::commons::Commons;
use crate::manager::io::{Body, Peer, ReadJob, delivery_cost};
use crate::manager::queue::Queue;
use crate::pacing::Pacer;

impl Queue {
    /// The bandwidth of its pool.
    pub(super) fn shared_line(&self, commons: &Commons) -> Option<Pacer> {
        commons.lines[self.settings.pool?]
    }

    /// Takes up the messages that an earlier link has stamped, and then stamps more, as far as the link wants them.
    pub(super) fn stamp(&mut self, link: &mut Link, commons: &mut Commons) -> Result<(), HangUp> {
        let (shared, bookmark) = (self.shared_line(commons), self.current_bookmark());
        let end = self.contents.stamps().map_or(0, |stamps| stamps.end());
        if bookmark.epoch != commons.epoch && bookmark.confirmed == end {
            // The stamps of an earlier start are answered. New ones go on a stream of this start's epoch.
            return Err(None);
        }
        let (mut fresh, mut count) = (Vec::new(), 0);
        while link.sender.flow.wants_more(shared, commons.now) {
            let number = bookmark.confirmed + link.sender.flow.len();
            let (row, turns) = if number < end {
                let id = self.contents.stamps().and_then(|stamps| stamps.id(number));
                let id = id.filter(|&id| self.contents.is_out(id));
                (id.and_then(|id| self.contents.entry(id)).map(|entry| entry.row), None)
            } else if bookmark.epoch == commons.epoch
                && let Some((row, turns)) = self.next_in_line(commons)
            {
                (Some(row), Some(turns))
            } else {
                break;
            };
            let cost = delivery_cost(row.map_or(0, |row| row.bytes as usize));
            if !commons.budget.allows_delivery(link.sender.flow.held_bytes(), cost) {
                self.needs.resources = true;
                break;
            }
            commons.budget.deliveries += cost;
            link.sender.flow.take(cost, commons.now);
            link.loading.push_back(Loading { id: row.map(|row| row.id), gate: Position::ZERO, body: None });
            if let Some((row, turns)) = row.zip(turns) {
                self.turns = turns;
                self.contents.apply(row.id, &Change::Taken);
                self.meter.iter_mut().for_each(|meter| meter.taken(row.accepted, commons.now));
                IdRun::extend(&mut fresh, row.id);
                count += 1;
            }
            if fresh.len() == MAX_BATCH {
                self.bookmark(bookmark, std::mem::take(&mut fresh), commons);
            }
        }
        if count > 0 {
            self.bookmark(bookmark, fresh, commons);
            let gate = commons.journal.gate();
            link.loading.iter_mut().rev().take(count).for_each(|loading| loading.gate = gate);
            let last = link.loading.back().and_then(|last| last.id);
            if let Some(key) = last.and_then(|id| self.contents.backlog().unloaded_page_after(id)) {
                self.load_page(key, commons);
            }
        }
        Ok(())
    }

    /// Puts the messages whose stamps are durable into the outbox, and asks for the bodies that are in the log alone.
    pub(super) fn load(&mut self, link: &mut Link, commons: &mut Commons) {
        let synced = commons.journal.synced();
        while let Some(next) = link.loading.front() {
            if next.gate.max(link.gate) > synced {
                self.needs.sync = true;
                break;
            }
            if self.unread(next).is_some() {
                break;
            }
            if let Err(turn) = link.sender.flow.pace(commons.now) {
                self.needs.wake_by(turn);
                break;
            }
            let envelope =
                link.loading.pop_front().and_then(|next| self.wrap(next, link.sender.mark, commons));
            link.sender.outbox.push_envelope(envelope.unwrap_or_else(Envelope::void), ());
        }
        if !link.is_reading && self.may_read(commons) {
            let unread = link.loading.iter().filter_map(|loading| self.unread(loading));
            let rows: Vec<_> = unread.filter(|&(_, position)| position < synced).collect();
            link.is_reading = !rows.is_empty();
            if link.is_reading {
                commons.read(ReadJob::Bodies { queue: self.name.clone(), consumer: Some(link.peer), rows });
            }
        }
    }

    /// Where the log has a message, if it must be read from there.
    fn unread(&self, loading: &Loading) -> Option<(EntryId, Position)> {
        let entry = self.contents.entry(loading.id.filter(|_| loading.body.is_none())?)?;
        entry.body.is_none().then_some((entry.row.id, entry.row.position))
    }

    /// The message as it travels, unless it is gone or cannot go.
    fn wrap(&mut self, loading: Loading, mark: u64, commons: &mut Commons) -> Option<Envelope> {
        let id = loading.id?;
        let (kept, held) = self.contents.hand_out(id)?;
        let (waited, weight) = (commons.now.since(held.entry.row.accepted), held.entry.row.weight);
        let hopped = hop(&loading.body.or(kept)?, mark, waited);
        let hopped = hopped.inspect_err(|error| self.park(id, &error.to_string(), commons)).ok()?;
        Some(Envelope::new(hopped).with_weight(weight))
    }

    /// Takes in the bodies that were read, in the order in which they were asked for.
    pub(in crate::manager::queue) fn fetched_for_channel(
        &mut self,
        peer: Peer,
        bodies: Vec<Body>,
        commons: &mut Commons,
    ) {
        if self.link_peer() != Some(peer) {
            return;
        }
        self.with_link(commons, |queue, link, _, commons| {
            link.is_reading = false;
            let mut bodies = bodies.into_iter().peekable();
            for loading in &mut link.loading {
                match bodies.next_if(|(id, _)| Some(*id) == loading.id) {
                    Some((_, Ok(body))) => loading.body = Some(body),
                    Some((id, Err(fault))) => queue.unreadable(id, &fault, commons),
                    None => {}
                }
            }
            Ok(())
        });
    }
}
