//! Visits the sessions on disk whose time has come, to expire them or their messages.
//!
//! The store lists sessions by that time, so one timer serves them all.

use std::sync::Arc;
use std::time::Duration;

use super::loading::MAX_LOADED_AT_ONCE;
use crate::manager::Manager;
use crate::manager::io::{DiskFault, Due, ReadJob, SessionRead};
use crate::time::Time;

/// The least time between two walks of the list.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct Review {
    /// No session on disk is due before this, apart from those that a walk has yet to reach.
    next: Time,
    /// The last that a walk has reached, while it goes on.
    after: Option<(Time, Arc<str>)>,
    walk_after: Time,
    reading: bool,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Reach {
    /// The sessions that are due.
    #[default]
    Due,
    /// The next walk must reach every session.
    AllNext,
    /// The present one does, or the last one did.
    All,
}

impl Review {
    /// A session that is due at this time has left RAM.
    pub(super) fn expect(&mut self, time: Time) {
        self.next = self.next.min(time);
    }

    pub(super) fn wake_at(&self) -> Option<Time> {
        (self.next != Time::NEVER).then(|| self.next.max(self.walk_after))
    }
}

impl Manager {
    /// If the configuration has shortened the expiry, the store's list is too late for any session.
    pub(super) fn start_reviews(&mut self) {
        let (sessions, expiry) = (&mut self.sessions, self.commons.settings.sessions.expiry);
        let [now, before] =
            [expiry, sessions.totals.longest_expiry].map(|expiry| expiry.unwrap_or(Duration::MAX));
        match now < before && sessions.totals.count > 0 {
            true => sessions.review.reach = Reach::AllNext,
            false => sessions.totals.longest_expiry = expiry,
        }
    }

    pub(super) fn advance_review(&mut self) {
        let (review, now) = (&mut self.sessions.review, self.commons.now);
        if review.reading || self.sessions.loads.visits() >= MAX_LOADED_AT_ONCE {
            return;
        }
        if review.after.is_none() {
            if review.reach == Reach::All {
                // It is over once its last sessions have had their turn, and so are in the next checkpoint.
                if self.sessions.roster.loads() > 0 {
                    return;
                }
                self.sessions.totals.longest_expiry = self.commons.settings.sessions.expiry;
                (review.reach, self.checkpoints.meta_changed) = (Reach::Due, true);
                review.expect(now);
            }
            if review.wake_at().is_none_or(|time| now < time) {
                return;
            }
            (review.next, review.walk_after) = (Time::NEVER, now + PAUSE);
            if review.reach == Reach::AllNext {
                review.reach = Reach::All;
            }
        }
        review.reading = true;
        let now = if review.reach == Reach::All { Time::NEVER } else { now };
        self.commons.read(ReadJob::Sessions(SessionRead::Due { after: review.after.take(), now }));
    }

    pub(super) fn found_due(&mut self, due: Result<Due, DiskFault>) -> Result<(), DiskFault> {
        let review = &mut self.sessions.review;
        review.reading = false;
        let Due { sessions, next } = due.inspect_err(|_| {
            review.expect(Time::default());
            if review.reach == Reach::All {
                review.reach = Reach::AllNext;
            }
        })?;
        match next {
            Some(time) => review.expect(time),
            None => review.after = sessions.last().cloned(),
        }
        // One that is in RAM is expected again when it leaves.
        sessions.iter().for_each(|(_, key)| self.visit(key));
        Ok(())
    }
}
