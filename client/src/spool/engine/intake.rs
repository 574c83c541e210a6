//! Lets messages in, and applies the policy when there is no room for them.

use std::time::Duration;

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::{ErrorCode, Fault, Message, Priority, Receipt};
use mq_sizing::units::{format_bytes, format_count};

use super::Engine;
use super::backlog::{Held, random_rank};
use crate::spool::WhenFull;
use crate::spool::state::{Extent, Terms};
use crate::spool::store::Header;
use crate::spool::work::Notice;

/// A message on its way in.
pub(in crate::spool) struct Offer {
    pub(in crate::spool) encoded: Bytes,
    payload_bytes: usize,
    priority: Priority,
    expiry: Option<Duration>,
}

impl Offer {
    pub(in crate::spool) fn of(message: &Message) -> Result<Self, Fault> {
        let encoded = message.encode().map_err(|error| Fault::new(ErrorCode::TooLarge, error.to_string()))?;
        let (priority, expiry) = (message.priority, message.expiry);
        Ok(Self { encoded, payload_bytes: message.payload.len(), priority, expiry })
    }

    fn record_bytes(&self) -> usize {
        Header::record_bytes(self.encoded.len())
    }
}

/// Why the oldest offer cannot come in now.
#[derive(Clone, Copy)]
enum Obstacle {
    Limit,
    FullDisk,
    /// The next segment is still to be made.
    NoSegment,
}

impl Engine {
    /// Takes a message, whose fate a [`Notice`] will tell. The caller bounds the offers that await one.
    pub(in crate::spool) fn offer(&mut self, offer: Offer, now: Duration) -> Result<(), Fault> {
        let setting = if offer.record_bytes() > self.appender.max_group_bytes() {
            "segment size"
        } else if offer.payload_bytes as u64 > self.state.terms.max_bytes {
            "limit in bytes"
        } else {
            self.offers.push_back((now, offer));
            return Ok(());
        };
        let (queue, size) = (&self.state.queue, format_bytes(offer.encoded.len() as u64));
        let text = format!("the spool for {queue} can never hold a message of {size}; raise its {setting}");
        Err(Fault::new(ErrorCode::TooLarge, text))
    }

    /// Decides on the offers in order, up to the first that has to wait.
    pub(super) fn admit(&mut self, now: Duration) {
        while let Some((offered, offer)) = self.offers.pop_front() {
            let waited = now.saturating_sub(offered.max(self.last_admission));
            let may_wait = self.state.terms.when_full == WhenFull::Wait && waited < self.tuning.wait_timeout;
            match self.obstacle(&offer) {
                None => self.accept(&offer, now),
                Some(obstacle @ (Obstacle::Limit | Obstacle::FullDisk)) if !may_wait => self.refuse(obstacle),
                Some(_) => return self.offers.push_front((offered, offer)),
            }
        }
    }

    fn obstacle(&self, offer: &Offer) -> Option<Obstacle> {
        if self.state.terms.when_full.is_lossless() && self.is_over_limit(1, offer.payload_bytes as u64) {
            return Some(Obstacle::Limit);
        }
        let has_spare = self.appender.end().segment() < self.space.last_segment();
        if has_spare || offer.record_bytes() <= self.appender.room_bytes() {
            return None;
        }
        Some(if self.space.is_disk_full() { Obstacle::FullDisk } else { Obstacle::NoSegment })
    }

    fn is_over_limit(&self, more_messages: u64, more_bytes: u64) -> bool {
        let (books, terms) = (&self.state.books, &self.state.terms);
        books.held + more_messages > terms.max_messages || books.held_bytes + more_bytes > terms.max_bytes
    }

    fn accept(&mut self, offer: &Offer, now: Duration) {
        let rank = match self.state.terms.when_full {
            WhenFull::Random => random_rank(&mut self.random),
            _ => offer.priority.level(),
        };
        if self.would_evict_in_vain(offer, rank) {
            // It stays out of the log, since the marks can only say that the oldest of a rank have left.
            self.count_drop();
            return self.notices.push_back(Notice::Declined(Ok(Receipt::Shed)));
        }
        let header = Header::new(rank, offer.expiry.map(|expiry| now.saturating_add(expiry)));
        let position = self.appender.append(&[&header.encode(), &offer.encoded]);
        let (record_bytes, payload_bytes) = (offer.record_bytes() as u32, offer.payload_bytes as u32);
        let extent = Extent { position, record_bytes, payload_bytes };
        self.backlog.push(rank, Held { extent, expires_ms: header.expires_ms });
        self.state.books.hold(extent);
        self.space.hold(extent);
        self.last_admission = now;

        let mut notice = Notice::Spooled(position);
        while self.is_over_limit(0, 0)
            && let Some(victim) = self.take_victim(position)
        {
            self.count_drop();
            if victim.position == position {
                self.release(victim);
                notice = Notice::Declined(Ok(Receipt::Shed));
                break;
            }
            self.dismiss(victim, Ok(Receipt::Shed));
        }
        self.notices.push_back(notice);
    }

    /// Whether the offer would drop every message that it may, and still not fit.
    ///
    /// With none to drop it goes the usual way, by which the weights of the survivors learn of it.
    fn would_evict_in_vain(&self, offer: &Offer, rank: u8) -> bool {
        let (terms, bytes) = (self.state.terms, offer.payload_bytes as u64);
        let reach = if terms.when_full == WhenFull::DropOldest { u8::MAX } else { rank };
        let excess = (self.state.books.held_bytes + bytes).saturating_sub(terms.max_bytes);
        excess > 0 && self.backlog.bytes_up_to(reach).is_some_and(|evictable| evictable < excess)
    }

    fn take_victim(&mut self, newest: Position) -> Option<Extent> {
        match self.state.terms.when_full {
            WhenFull::Wait | WhenFull::Refuse => None,
            WhenFull::DropOldest => self.backlog.take_oldest(),
            WhenFull::Random => self.backlog.take_unlucky(newest),
            WhenFull::LowestPriority => self.backlog.take_lowest(),
        }
    }

    fn count_drop(&mut self) {
        let drops = &mut self.state.books.drops;
        match self.state.terms.when_full {
            WhenFull::Wait | WhenFull::Refuse => unreachable!("a lossless spool admits only what fits"),
            WhenFull::DropOldest => drops.oldest += 1,
            WhenFull::Random => drops.random += 1,
            WhenFull::LowestPriority => drops.priority += 1,
        }
    }

    fn refuse(&mut self, obstacle: Obstacle) {
        let (queue, Terms { max_messages, max_bytes, .. }) = (&self.state.queue, self.state.terms);
        let fault = match obstacle {
            Obstacle::Limit => {
                let limit = match self.state.books.held >= max_messages {
                    true => format!("{} messages", format_count(max_messages)),
                    false => format_bytes(max_bytes),
                };
                let fix = "let it reach its broker, raise the limit, or let it drop messages";
                Fault::new(ErrorCode::QueueFull, format!("the spool for {queue} is full at {limit}; {fix}"))
            }
            Obstacle::FullDisk | Obstacle::NoSegment => {
                let fix = "make room there, or let the spool reach its broker";
                Fault::new(ErrorCode::DiskFull, format!("the disk of the spool for {queue} is full; {fix}"))
            }
        };
        self.state.books.refused += 1;
        self.notices.push_back(Notice::Declined(Err(fault)));
    }
}
