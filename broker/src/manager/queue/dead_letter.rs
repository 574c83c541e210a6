//! Moves parked messages to the dead-letter queue.

use bytes::Bytes;
use mq_protocol::MAX_BATCH;
use mq_protocol::frame::Envelope;

use super::Queue;
use super::admission::Need;
use super::holding::Held;
use crate::dead_letter::dead_letter_of;
use crate::format::{EntryId, Fate, State};
use crate::manager::commons::Commons;
use crate::manager::io::{Body, ReadJob};

/// The most that is read for one move.
const READ_BYTES: u64 = 256 << 10;
/// The most that the `dead-letter.` attributes add to a message.
const NOTES_BYTES: usize = 512;

impl Queue {
    pub(crate) fn has_parked(&self) -> bool {
        self.contents.holding().parked().len() > 0
    }

    /// Moves the parked messages that are in RAM, and asks for the others, while `letters` has room.
    pub(crate) fn move_parked(&mut self, letters: &mut Self, commons: &mut Commons) {
        if self.reading_parked || !self.may_read(commons) {
            return;
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for id in self.contents.holding().parked().take(MAX_BATCH).collect::<Vec<_>>() {
            let Some(entry) = self.contents.entry(id) else { continue };
            let row = entry.row;
            let need = Need::to_move(&row, row.bytes as usize + NOTES_BYTES);
            // One that can never fit must not hold up the rest.
            if let Some(why) = letters.rules_out(&need, commons) {
                self.immovable.get_or_insert_with(|| {
                    tracing::error!(queue = &*self.name, "a message stays parked: {why}");
                    why
                });
                continue;
            }
            if letters.has_room(&need, commons).is_err() || bytes >= READ_BYTES {
                break;
            }
            match entry.body.clone() {
                Some(body) if rows.is_empty() => self.move_one(id, body, letters, commons),
                None if row.position < commons.journal.synced() => {
                    rows.push((id, row.position));
                    bytes += u64::from(row.bytes);
                }
                _ => break,
            }
        }
        if !rows.is_empty() {
            self.reading_parked = true;
            commons.read(ReadJob::Bodies { queue: self.name.clone(), consumer: None, rows });
        }
    }

    /// Moves the parked messages that were read for it.
    pub(crate) fn move_fetched(&mut self, bodies: Vec<Body>, letters: &mut Self, commons: &mut Commons) {
        self.reading_parked = false;
        for (id, body) in bodies {
            match body {
                Ok(body) => self.move_one(id, body, letters, commons),
                Err(fault) => self.unreadable(id, &fault, commons),
            }
        }
    }

    /// Moves a message if there is room.
    fn move_one(&mut self, id: EntryId, body: Bytes, letters: &mut Self, commons: &mut Commons) {
        let Some(held) = self.contents.holding().get(id) else { return };
        let (row, letter) = (held.entry.row, self.letter(held, body));
        let need = Need::to_move(&row, letter.len());
        if let Ok(place) = letters.make_room(&need, commons) {
            let arrival = (Envelope::new(letter).with_weight(row.weight), place, letters.record_bytes(&need));
            self.pass_on(&row, Fate::DeadLettered, arrival, letters, commons);
        }
    }

    fn letter(&self, held: &Held, body: Bytes) -> Bytes {
        let State::Parked(reason) = &held.state else { return body };
        dead_letter_of(body, &self.name, reason, held.attempts)
    }
}
