//! The work that nobody asks for: expiry, retries and the periodic save.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::save::Scope;
use super::shared::{Books, Entry, Key, Phase, Shared, blocking};
use super::{Error, Object};

/// Objects may stay a sixteenth of the window too long, within these limits, so that they leave in batches.
const GRAIN: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

impl<T: Object> Shared<T> {
    pub(super) async fn keep_up(self: Arc<Self>) {
        while !self.books.lock().is_over() {
            self.round().await;
            match self.rest() {
                Some(rest) => drop(timeout(rest, self.upkeep.notified()).await),
                None => self.upkeep.notified().await,
            }
        }
    }

    pub(super) async fn keep_saving(self: Arc<Self>, period: Duration) {
        let period = period.max(GRAIN.0);
        let mut rest = period;
        while timeout(rest, self.until(Books::is_over)).await.is_err() {
            let began = self.now();
            // Failures are in the statistics, and upkeep retries them.
            if self.books.lock().health.write_error.is_none() {
                drop(self.flush(Some(period)).await);
            }
            // Waiting for an object in use must not put off the next save of the others.
            rest = period.saturating_sub(self.now() - began);
        }
    }

    async fn round(self: &Arc<Self>) {
        let is_retry = self.books.lock().health.is_retry_due(self.now());
        let scope = self.dismiss_due();
        self.sweep().await;
        if let Some(scope) = scope {
            drop(self.save(scope).await);
            self.sweep().await;
        }
        if is_retry && self.books.lock().health.is_retry_due(self.now()) {
            self.probe().await;
        }
    }

    /// Gives what to save, if anything is to be saved now.
    fn dismiss_due(&self) -> Option<Scope<T>> {
        let (books, now) = (&mut *self.books.lock(), self.now());
        let may_go = |key: &Key, entry: &mut Entry<T>| entry.pins == 0 && !books.unsavable.contains_key(key);
        for key in books.roster.dismiss_due(now, may_go) {
            books.keep_last_use(&key);
        }
        if books.health.write_error.is_some() && !books.health.is_retry_due(now) {
            None
        } else if books.owes_flush {
            Some(Scope::All)
        } else {
            books.roster.unsaved_leaving().next().map(|_| Scope::Leaving(None))
        }
    }

    /// Finds out whether a failing store is back, when no write did.
    async fn probe(&self) {
        let _turn = self.writer.lock().await;
        // Connecting would open a closed store again.
        if self.books.lock().is_over() {
            return;
        }
        let result = self.ask(|store| store.connect()).await;
        let books = &mut *self.books.lock();
        match result {
            Err(error) => books.health.failed(&error, self.now()),
            Ok(()) => books.health.worked(),
        }
    }

    /// Ends a round, and gives the time until the next.
    fn rest(&self) -> Option<Duration> {
        let (books, now) = (&mut *self.books.lock(), self.now());
        books.rounds += 1;
        self.progress.notify_waiters();
        let usage = *books.roster.usage();
        let grain = (usage.window.unwrap_or_default() / 16).clamp(GRAIN.0, GRAIN.1);
        // A tuned window may shrink at any use.
        let longest = if usage.estimate.is_some() { GRAIN.1 } else { Duration::MAX };
        let due = [books.roster.evict_at(), books.roster.save_at()].into_iter().flatten().min();
        let expiry = due.map(|due| due.saturating_sub(now).clamp(grain, longest));
        books.has_no_deadline = expiry.is_none();
        expiry.into_iter().chain(books.health.retry_at.map(|at| at.saturating_sub(now))).min()
    }

    /// Releases the leaving objects that are saved.
    pub(super) async fn sweep(self: &Arc<Self>) {
        let _turn = self.sweeper.lock().await;
        let gone = {
            let (books, may_go) = (&mut *self.books.lock(), |_: &Key, entry: &mut Entry<T>| entry.pins == 0);
            let gone = match books.health.write_error {
                None => books.roster.take_leaving(may_go),
                // The least recently used may be stuck, so saved ones go in their place.
                Some(_) => books.roster.evict(self.now(), (0, 0), may_go),
            };
            // Callers wait as for a load, so that a key never has two sets of resources.
            for (key, _) in &gone {
                books.roster.request(key.clone(), oneshot::channel().0);
            }
            gone
        };
        if gone.is_empty() {
            return;
        }
        let shared = self.clone();
        let release = move || {
            for (key, entry) in gone {
                if let Some(value) = entry.cell.blocking_lock().take() {
                    shared.hooks.release(&key, value);
                }
                shared.books.lock().roster.give_up(&key);
            }
        };
        drop(blocking(release).await);
        self.progress.notify_waiters();
    }

    pub(super) async fn close(self: Arc<Self>) -> Result<(), Error> {
        let _turn = self.closer.lock().await;
        if self.books.lock().phase == Phase::Closed {
            return Ok(());
        }
        self.enter_phase(Phase::Closing);
        self.until(|books| books.pins == 0 && books.roster.loads() == 0).await;
        self.for_each_key(Books::keep_last_use);
        self.flush(None).await.inspect_err(|_| self.enter_phase(Phase::Open))?;
        // Another flush may still have something pinned.
        self.until(|books| books.pins == 0).await;
        self.for_each_key(|books, key| books.roster.dismiss(key));
        self.sweep().await;
        self.enter_phase(Phase::Closed);
        let _turn = self.writer.lock().await;
        Ok(self.ask(|store| store.close()).await?)
    }

    fn for_each_key(&self, action: impl Fn(&mut Books<T>, &Key)) {
        let books = &mut *self.books.lock();
        books.roster.keys().cloned().collect::<Vec<_>>().iter().for_each(|key| action(books, key));
    }

    fn enter_phase(&self, phase: Phase) {
        self.books.lock().phase = phase;
        self.upkeep.notify_one();
        self.progress.notify_waiters();
    }
}
