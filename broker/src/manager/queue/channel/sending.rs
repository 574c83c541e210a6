//! Sends a channel's frames, as fast as its caps allow.

use std::time::Duration;

use mq_protocol::frame::Statement;

use super::health::Health;
use super::link::Link;
use crate::compression::Packed;
use crate::config::WhenFull;
use crate::manager::commons::Commons;
use crate::manager::queue::Queue;

/// On a shared line a lossless queue may run so far ahead, which keeps the others off it while it has more to send.
const RIGHT_OF_WAY: Duration = Duration::from_millis(50);
/// The pauses between statements, when the accounts have changed and when they have not.
const STATE_EVERY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(600));

impl Queue {
    pub(super) fn send_frames(&mut self, link: &mut Link, health: &mut Health, commons: &mut Commons) {
        let (now, synced) = (commons.now, commons.journal.synced());
        while let Some((_, confirmed)) = link.securing.pop_front_if(|(gate, _)| *gate <= synced) {
            link.outbox.secure(confirmed);
        }
        let is_lossless = self.live_shedder().is_none() && self.settings.when_full != WhenFull::DropOldest;
        let lead = if is_lossless { RIGHT_OF_WAY } else { Duration::ZERO };
        while !link.outbox.is_empty() {
            let shared = self.shared_line(commons);
            let turns =
                [link.flow.bytes.map(|own| own.ready_at()), shared.map(|line| line.ready_at().minus(lead))];
            if let Some(turn) = turns.into_iter().flatten().max().filter(|&turn| now < turn) {
                return self.needs.wake_by(turn);
            }
            link.outbox.set_batch_bytes(link.flow.frame_bytes(shared));
            let Some(publish) = link.outbox.next_publish(|(), _| {}) else { return };
            let start = (publish.first - link.outbox.progress().confirmed) as usize;
            let places = start..start + publish.messages.len();
            let Packed { frame, wire_bytes, plain_bytes } = Packed::of(publish, link.compress);
            link.flow.send(places, wire_bytes, now);
            if let Some(line) = self.settings.pool.and_then(|pool| commons.lines[pool].as_mut()) {
                line.spend(wire_bytes, now);
            }
            health.sent_bytes += wire_bytes;
            health.plain_bytes += plain_bytes;
            commons.send(link.peer, frame);
        }
    }

    /// The queue's books, as the far end is told them.
    pub(super) fn statement(&self, handle: u32) -> Statement {
        let books = self.contents.books();
        // A crash takes transient messages out of the books, but not out of the bookmark.
        let forwarded = self.current_bookmark().forwarded;
        let dropped = books.expired + books.shed + books.purged + books.lost;
        let diverted = books.dead_lettered + books.moved + books.acked.saturating_sub(forwarded);
        Statement::new(handle, forwarded, books.depth, dropped, diverted)
    }

    pub(super) fn state_accounts(&mut self, link: &mut Link, commons: &mut Commons) {
        let statement = self.statement(link.peer.handle);
        let due = link
            .stated
            .map(|(last, then)| then + if last == statement { STATE_EVERY.1 } else { STATE_EVERY.0 });
        if let Some(due) = due.filter(|&due| commons.now < due) {
            return self.needs.wake_by(due);
        }
        commons.send(link.peer, statement);
        link.stated = Some((statement, commons.now));
        // Dead letters move on between turns, so the accounts may change with no turn to notice it.
        self.needs.wake_by(commons.now + STATE_EVERY.0);
    }
}
