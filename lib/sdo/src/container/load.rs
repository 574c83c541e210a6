//! Finding a key's entry, or making it.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::guard::Pin;
use super::hooks::Restored;
use super::shared::{Books, Entry, Key, Phase, Shared, Waiter, blocking};
use super::{Error, Object};
use crate::store::MAX_KEY_BYTES;

/// With an eighth of the limit, how far RAM may run ahead of saving. It is what lets saves form batches.
const SLACK_OBJECTS: u64 = 16;

/// What to do about a key that has no entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Otherwise {
    Load,
    /// Record its removal without reading it, so that a damaged object can be removed too.
    Remove,
    Nothing,
}

pub(super) enum Found<T> {
    Entry(Pin<T>),
    Removed(Pin<T>),
    Nothing,
}

enum Step<T> {
    Done(Found<T>),
    AwaitLoad(oneshot::Receiver<Result<Pin<T>, Error>>),
    AwaitRound(u64),
}

impl<T: Object> Shared<T> {
    pub(super) async fn find(self: &Arc<Self>, key: &str, otherwise: Otherwise) -> Result<Found<T>, Error> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong { bytes: key.len() });
        }
        let mut has_waited = false;
        loop {
            match self.step(key, otherwise, has_waited)? {
                Step::Done(found) => return Ok(found),
                Step::AwaitLoad(answer) => match answer.await {
                    Ok(Ok(pin)) => return Ok(Found::Entry(pin)),
                    Ok(Err(error)) if otherwise == Otherwise::Load => return Err(error),
                    _ => {}
                },
                Step::AwaitRound(rounds) => {
                    self.upkeep.notify_one();
                    self.until(|books| books.rounds > rounds || books.phase != Phase::Open).await;
                    // Once is enough: if guards hold all of RAM, waiting longer could be a deadlock.
                    has_waited = true;
                }
            }
        }
    }

    fn step(self: &Arc<Self>, name: &str, otherwise: Otherwise, has_waited: bool) -> Result<Step<T>, Error> {
        let mut books = self.books.lock();
        if books.phase != Phase::Open {
            return Err(Error::Closed);
        }
        if let Some(pin) = Pin::new(self, &mut books, name) {
            return Ok(Step::Done(Found::Entry(pin)));
        }
        let key = Key::from(name);
        if !books.roster.is_loading(&key) {
            if otherwise == Otherwise::Nothing {
                return Ok(Step::Done(Found::Nothing));
            }
            self.check_room(&books)?;
            if !has_waited && self.is_far_ahead(&books) {
                return Ok(Step::AwaitRound(books.rounds));
            }
            if otherwise == Otherwise::Remove {
                self.bury(&mut books, Entry::new(key, None));
                return Ok(Step::Done(
                    Pin::new(self, &mut books, name).map_or(Found::Nothing, Found::Removed),
                ));
            }
        }
        let (waiter, answer) = oneshot::channel();
        let is_first = books.roster.request(key.clone(), waiter);
        drop(books);
        if is_first {
            tokio::spawn(self.clone().load(key));
        }
        Ok(Step::AwaitLoad(answer))
    }

    /// Enters a key as removed, until the store has that too.
    pub(super) fn bury(&self, books: &mut Books<T>, entry: Entry<T>) {
        let key = entry.key.clone();
        books.roster.insert(key.clone(), Entry { exists: false, ..entry }, None, self.now());
        books.changed(&key);
        books.roster.dismiss(&key);
    }

    fn check_room(&self, books: &Books<T>) -> Result<(), Error> {
        let unsaved = books.roster.unsaved();
        if !books.roster.is_full_of_unsaved() && unsaved < self.max_unsaved {
            return Ok(());
        }
        let cause = match &books.health.write_error {
            Some(error) => Some(error.clone().into()),
            None if books.unsavable.len() as u64 == unsaved => books.unsavable.values().next().cloned(),
            None => None,
        };
        cause.map_or(Ok(()), |cause| Err(Error::Full(Box::new(cause))))
    }

    fn is_far_ahead(&self, books: &Books<T>) -> bool {
        let less_slack = |amount: u64| amount - amount / 9;
        let objects = less_slack(books.roster.residents().saturating_sub(SLACK_OBJECTS));
        !self.policy.allows(objects, less_slack(books.roster.bytes()))
    }

    pub(super) async fn read(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.ask(|store| store.load(key)).await.map_err(|error| {
            self.books.lock().health.load_failed(&error, self.now());
            self.upkeep.notify_one();
            self.progress.notify_waiters();
            error.into()
        })
    }

    async fn load(self: Arc<Self>, key: Key) {
        let restored = match self.read(&key).await {
            Ok(Some(bytes)) => {
                let (shared, key) = (self.clone(), key.clone());
                blocking(move || shared.hooks.restore(&key, &bytes).map(Some)).await.flatten()
            }
            other => other.map(|_| None),
        };
        match restored {
            Ok(restored) => {
                self.enter(&key, restored).into_iter().for_each(|(to, pin)| drop(to.send(Ok(pin))))
            }
            Err(error) => {
                let waiters = self.books.lock().roster.give_up(&key);
                waiters.into_iter().for_each(|to| drop(to.send(Err(error.clone()))));
            }
        }
        if self.books.lock().phase == Phase::Closing {
            self.progress.notify_waiters();
        }
    }

    /// Pins the new entry for each waiter, so that it cannot leave before they wake.
    fn enter(self: &Arc<Self>, key: &Key, restored: Option<Restored<T>>) -> Vec<(Waiter<T>, Pin<T>)> {
        let books = &mut *self.books.lock();
        let now = self.now();
        let (value, bytes, last_used, was_upgraded) = match restored {
            Some(Restored { value, bytes, last_used, was_upgraded }) => {
                (Some(value), bytes, last_used, was_upgraded)
            }
            None => (None, 0, None, false),
        };
        // A time in the future comes from a clock that was since set back.
        let last_used = last_used.filter(|time| *time <= now);
        let waiters = books.roster.insert(key.clone(), Entry::new(key.clone(), value), last_used, now);
        books.roster.weigh(key, bytes);
        if was_upgraded {
            books.changed(key);
        }
        waiters.into_iter().filter_map(|waiter| Some((waiter, Pin::new(self, books, key)?))).collect()
    }
}
