//! What a client knows of its session: which subscriptions it surely has, and which it may have.

use mq_protocol::frame::SessionOpened;

use super::Interest;
use crate::time::Time;

#[derive(Debug, Default)]
pub(super) struct Roll {
    /// Whether it surely exists.
    pub(super) exists: bool,
    pub(super) is_open: bool,
    /// Its expiry counts from no earlier than this.
    pub(super) alive_at: Time,
    /// Confirmed, and not asked to be changed since.
    pub(super) sure: Vec<Interest>,
    /// All that were ever asked for, each with the first message made after it was known to be gone.
    asked: Vec<(Interest, usize)>,
}

impl Roll {
    pub(super) fn with(interest: Interest) -> Self {
        Self { sure: vec![interest], asked: vec![(interest, usize::MAX)], ..Self::default() }
    }

    pub(super) fn ask(&mut self, interest: Interest) {
        self.asked.retain(|&(other, _)| other != interest);
        self.asked.push((interest, usize::MAX));
    }

    pub(super) fn may_have(&self, number: usize, subject: (usize, usize)) -> bool {
        self.asked.iter().any(|&(interest, until)| number < until && interest.matches(subject))
    }

    /// The broker has confirmed what this filter now selects, before this message was made.
    pub(super) fn confirm(&mut self, filter: usize, interest: Option<Interest>, next: usize) {
        self.sure.retain(|sure| sure.filter != filter);
        self.sure.extend(interest);
        for (_, until) in
            self.asked.iter_mut().filter(|(old, _)| old.filter == filter && Some(*old) != interest)
        {
            *until = next.min(*until);
        }
    }

    /// Checks the broker's account of the session, unless damage excuses it, and takes it up.
    pub(super) fn opened(&mut self, opened: &SessionOpened, next: usize, is_strict: bool) {
        let has = |interest: &Interest| {
            opened.subscriptions.iter().any(|one| (&*one.filter, &*one.selector) == interest.texts())
        };
        let present: Vec<_> = self.asked.iter().filter(|(interest, _)| has(interest)).copied().collect();
        if is_strict {
            assert!(opened.resumed || !self.exists, "a session is lost");
            assert!(self.sure.iter().all(has), "a subscription is lost: {:?} in {opened:?}", self.sure);
            let allowed = present.iter().filter(|(_, until)| *until == usize::MAX).count();
            assert_eq!(allowed, opened.subscriptions.len(), "a subscription is back: {opened:?}");
        }
        for filter in 0..super::FILTERS.len() {
            self.confirm(
                filter,
                present.iter().map(|(interest, _)| *interest).find(|one| one.filter == filter),
                next,
            );
        }
        (self.exists, self.is_open) = (true, true);
    }
}
