//! What a channel makes of the far end's answers.

use std::time::Duration;

use mq_protocol::frame::ClientFrame;
use mq_protocol::{ErrorCode, Fault, Receipt};

use super::link::Link;
use crate::channel::{Crossing, HangUp, Heard, unknown_fate};
use crate::dead_letter::clipped;
use crate::format::{Change, EntryId, Fate};
use crate::manager::commons::Commons;
use crate::manager::io::Peer;
use crate::manager::queue::Queue;
use crate::measuring::Service;
use crate::time::Time;

/// For so long, a destination's refusal stands for the messages that come after it.
const REFUSAL_STANDS: Duration = Duration::from_secs(1);

impl Queue {
    /// Takes a frame that the destination has sent.
    pub(crate) fn hear(&mut self, peer: Peer, frame: ClientFrame, commons: &mut Commons) {
        if self.link_peer() != Some(peer) {
            return;
        }
        self.with_link(commons, |queue, link, health, commons| {
            match link.sender.hear(frame, health, commons.now)? {
                Heard::Nothing => {}
                Heard::Opened { unknown, gap } => {
                    gap.into_iter().for_each(|what| commons.report_gap(what));
                    queue.settle_stamps(link, vec![Err(unknown_fate()); unknown as usize], commons);
                    link.gate = commons.journal.gate();
                    health.opened(queue.contents.tally().depth > 0);
                }
                Heard::Answers { answers, crossing, since } => {
                    commons.budget.deliveries -= crossing.cost;
                    commons.freed = true;
                    queue.measure(link, &crossing, since, commons);
                    queue.settle_stamps(link, answers, commons);
                }
                Heard::Closed { fault, was_opening: true } if queue.is_hopeless_to_wait(&fault) => {
                    link.refusal = Some((fault, commons.now + REFUSAL_STANDS));
                }
                Heard::Closed { fault, .. } => return Err(Some(fault)),
            }
            Ok(())
        });
    }

    /// Gives the first stamped messages their fates, and brings the bookmark up to the outbox.
    fn settle_stamps(
        &mut self,
        link: &mut Link,
        answers: Vec<Result<Receipt, Fault>>,
        commons: &mut Commons,
    ) {
        let mut bookmark = self.current_bookmark();
        for (number, answer) in (bookmark.confirmed..).zip(answers) {
            let id = self.contents.stamps().and_then(|stamps| stamps.id(number));
            let Some(id) = id.filter(|&id| self.contents.is_out(id)) else { continue };
            if let Err(fault) = answer {
                self.park(id, &fault.to_string(), commons);
            } else if let Some(row) = self.change(id, &Change::Settled(Fate::Acked), commons) {
                (bookmark.forwarded, bookmark.confirmed_at) = (bookmark.forwarded + 1, Some(commons.now));
                self.shedder.iter_mut().for_each(|shedder| shedder.acked(row.weight));
            }
        }
        let progress = link.sender.outbox.progress();
        (bookmark.confirmed, bookmark.stored) = (progress.confirmed, progress.stored);
        bookmark.set_ticket(link.sender.outbox.ticket());
        self.bookmark(bookmark, Vec::new(), commons);
        // Nobody waits for this, so it rides on the next sync.
        link.securing.push_back((commons.journal.end(), progress.confirmed));
    }

    /// Tells the meter for how long the messages kept the line busy. Their time of flight is no part of that.
    fn measure(&mut self, link: &Link, crossing: &Crossing, last_heard: Time, commons: &mut Commons) {
        let (now, shared) = (commons.now, self.shared_line(commons));
        let due = (crossing.taken.0 + link.sender.flow.round_trip.unwrap_or_default()).min(now);
        let servers = self.settings.pool.and_then(|pool| commons.servers[pool].as_mut());
        let free_since = servers.map_or(last_heard, |servers| servers.finish(now));
        let work =
            link.sender.flow.time_for(crossing, shared).unwrap_or_else(|| now.since(due.max(free_since)));
        let service = Service::of(crossing.count, work, (due, crossing.taken.1), now);
        self.meter.iter_mut().for_each(|meter| meter.served(&service));
    }

    /// A channel that has never had a destination can never deliver its messages. One that had is only amiss for now,
    /// as after a slip in a configuration, and they wait.
    fn is_hopeless_to_wait(&self, fault: &Fault) -> bool {
        let is_final = matches!(
            fault.code,
            ErrorCode::NoSuchQueue | ErrorCode::NoSuchManager | ErrorCode::BadName | ErrorCode::Forbidden
        );
        let bookmark = self.current_bookmark();
        is_final && bookmark.ticket.is_none() && bookmark.forwarded == 0
    }

    pub(super) fn turn_away(
        &mut self,
        fault: &Fault,
        until: Time,
        commons: &mut Commons,
    ) -> Result<(), HangUp> {
        if until <= commons.now {
            return Err(Some(fault.clone()));
        }
        let reason = fault.to_string();
        while let Some((row, _)) = self.next_in_line(commons) {
            self.park(row.id, &reason, commons);
        }
        self.needs.wake_by(until);
        Ok(())
    }

    pub(super) fn park(&mut self, id: EntryId, reason: &str, commons: &mut Commons) {
        self.change(id, &Change::Parked { reason: clipped(reason).into() }, commons);
    }
}
