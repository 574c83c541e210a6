//! Files a message for a sleeping session without waking it.
//!
//! A dossier is a session as the store has it: no queue, timer or turn. Most messages only add a row to its last
//! page. For anything more, such as dropping a message or starting a page apart, the session is hosted.

use std::sync::Arc;

use super::residence::Resident;
use super::saving::REVIEW_PAUSE;
use super::session::{Life, Session};
use crate::config::SessionSettings;
use crate::format::{ListedPage, Row, SavedSession};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::queue::EXTEND_ROWS;
use crate::time::Time;

/// One with no subscription or message, with its place in the roster.
const DOSSIER_BYTES: u64 = (size_of::<Dossier>() + size_of::<SavedSession>()) as u64 + 256;

#[derive(Debug)]
pub(super) struct Dossier {
    /// Its subscriptions, parsed.
    pub(super) session: Session,
    /// Shared with the checkpoint that is saving it.
    pub(super) saved: Arc<SavedSession>,
    /// What its limits leave.
    room_messages: u64,
    room_bytes: u64,
}

impl Dossier {
    /// Whether a session can do without a turn for now.
    pub(super) fn is_asleep(session: &Session, saved: &SavedSession, now: Time) -> bool {
        session.life == Life::Alive
            && saved.left.is_some()
            && saved.queue.unlogged == 0
            && now < saved.review
            && session.deadline().is_none_or(|deadline| saved.review <= deadline)
    }

    pub(super) fn new(session: Session, saved: SavedSession, settings: &SessionSettings) -> Self {
        let (messages, bytes) = settings.limits(&saved.terms);
        Self {
            room_messages: messages
                .map_or(u64::MAX, |most| most.saturating_sub(saved.queue.counters.unsettled())),
            room_bytes: bytes.map_or(u64::MAX, |most| most.saturating_sub(saved.payload_bytes())),
            session,
            saved: Arc::new(saved),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        DOSSIER_BYTES + 2 * self.session.subscription_bytes + self.saved.index_bytes()
    }

    fn can_file(&self, row: &Row, now: Time) -> bool {
        let page =
            self.saved.pages[..self.page_after(row)].last().filter(|(key, _)| key.rank() == row.id.rank());
        now < self.saved.review
            && self.room_messages > 0
            && self.room_bytes >= u64::from(row.payload_bytes)
            && !matches!(page, Some((_, ListedPage::Inline(rows))) if rows.len() + 1 >= EXTEND_ROWS)
    }

    fn page_after(&self, row: &Row) -> usize {
        self.saved.pages.partition_point(|(key, _)| *key <= row.id)
    }

    /// Does to the saved form what accepting a logged message does to a queue.
    fn file(&mut self, row: Row, now: Time) {
        let place = self.page_after(&row);
        let saved = Arc::make_mut(&mut self.saved);
        match saved.pages[..place].last_mut() {
            Some((key, ListedPage::Inline(rows))) if key.rank() == row.id.rank() => {
                rows.reserve_exact(1);
                rows.push(row);
            }
            _ => {
                saved.pages.reserve_exact(1);
                saved.pages.insert(place, (row.id, ListedPage::Inline(vec![row])));
            }
        }
        saved.queue.counters.accepted += 1;
        saved.queue.counters.logged += 1;
        saved.review = saved.review.min(row.expires.max(now + REVIEW_PAUSE));
        saved.position = saved.position.max(row.id.sequence() + 1);
        self.session.position = saved.position;
        self.room_messages -= 1;
        self.room_bytes -= u64::from(row.payload_bytes);
    }
}

impl Manager {
    /// A named session that is in RAM in either form.
    pub(in crate::manager) fn addressee(&self, key: &str) -> Option<&Session> {
        match self.sessions.roster.get(key)? {
            Resident::Hosted(slot) => self.sessions.residents.get(slot).map(Box::as_ref),
            Resident::Dossier(dossier) => Some(&dossier.session),
        }
    }

    /// Whether a session is a dossier that can take this message.
    pub(in crate::manager) fn can_file_post(&self, key: &str, row: &Row) -> bool {
        matches!(self.sessions.roster.get(key), Some(Resident::Dossier(one)) if one.can_file(row, self.commons.now))
    }

    /// The slot of the queue that must take this message, unless the session's dossier can.
    pub(in crate::manager) fn slot_for_post(&mut self, key: &Arc<str>, row: &Row) -> Option<usize> {
        if self.can_file_post(key, row) { None } else { self.wake_session(key) }
    }

    /// Only a saved dossier can leave RAM, so filing must not outrun the checkpoints.
    pub(in crate::manager) fn pace_filing(&self) -> Result<(), Obstacle> {
        match self.sessions.crowding.is_overfiled(self.session_batch_bytes()) {
            true => Err(Obstacle::Busy),
            false => Ok(()),
        }
    }

    /// Adds a logged message to a dossier that can take it.
    pub(in crate::manager) fn file_post(&mut self, key: &Arc<str>, row: Row) {
        let sessions = &mut self.sessions;
        let Some(Resident::Dossier(dossier)) = sessions.roster.get_mut(key) else { return };
        dossier.file(row, self.commons.now);
        let bytes = dossier.bytes();
        sessions.roster.weigh(key, bytes);
        sessions.roster.changed(key);
        sessions.crowding.filed(size_of::<Row>() as u64);
        sessions.totals.counters.accepted += 1;
        sessions.totals.counters.logged += 1;
        self.commons.share(&row, 1);
    }
}
