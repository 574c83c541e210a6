//! Visits the sessions on disk whose time has come, to expire them or their messages.
//!
//! The store lists sessions by that time, so one timer serves them all.

use std::sync::Arc;
use std::time::Duration;

use super::residence::MAX_LOADED_AT_ONCE;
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
    pub(super) fn advance_review(&mut self) {
        let (review, now) = (&mut self.sessions.review, self.commons.now);
        if review.reading || self.sessions.loads.for_visits.len() as u64 >= MAX_LOADED_AT_ONCE {
            return;
        }
        if review.after.is_none() {
            if review.wake_at().is_none_or(|time| now < time) {
                return;
            }
            (review.next, review.walk_after) = (Time::NEVER, now + PAUSE);
        }
        review.reading = true;
        self.commons.read(ReadJob::Sessions(SessionRead::Due { after: review.after.take(), now }));
    }

    pub(super) fn found_due(&mut self, due: Result<Due, DiskFault>) -> Result<(), DiskFault> {
        let review = &mut self.sessions.review;
        review.reading = false;
        let Due { sessions, next } = due.inspect_err(|_| review.expect(Time::default()))?;
        match next {
            Some(time) => review.expect(time),
            None => review.after = sessions.last().cloned(),
        }
        // One that is in RAM has its own timers, and is expected again when it leaves.
        for (_, key) in sessions {
            if !self.names.contains_key(&key) {
                let _ = self.visit(&key);
            }
        }
        Ok(())
    }
}
