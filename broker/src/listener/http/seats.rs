//! Bounds the connections and the requests that wait, in such a way that a health check always gets through.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mq_protocol::{ErrorCode, Fault};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::operations::Operator;

/// One user may have this part of a quota.
const USER_PARTS: usize = 2;

/// In the order of their last use. A seat is busy while a [`Busy`] has its token too.
#[derive(Default)]
pub(super) struct Seats(Mutex<(u64, BTreeMap<u64, Arc<CancellationToken>>)>);

pub(super) struct Seat {
    seats: Arc<Seats>,
    number: Mutex<u64>,
    /// Cancelled when the seat is given to a newcomer.
    pub(super) eviction: CancellationToken,
}

/// Keeps a connection's seat while a user's request is served.
#[derive(Clone)]
pub(super) struct Busy {
    _token: Option<Arc<CancellationToken>>,
}

impl Seats {
    /// If so many are taken, the one that has been idle longest is cleared.
    pub(super) async fn take(self: &Arc<Self>, most: usize) -> Result<Seat, Fault> {
        let (seat, has_cleared) = self.claim(most)?;
        if has_cleared {
            // That connection closes before another is accepted, or a crowd could take all file descriptors.
            tokio::task::yield_now().await;
        }
        Ok(seat)
    }

    fn claim(self: &Arc<Self>, most: usize) -> Result<(Seat, bool), Fault> {
        let (last, taken) = &mut *self.0.lock();
        let is_full = taken.len() >= most;
        if is_full {
            let busy = || {
                Fault::new(
                    ErrorCode::Busy,
                    format!("all {most} HTTP connections are busy; try again shortly"),
                )
            };
            let idlest = taken.extract_if(.., |_, token| Arc::strong_count(token) == 1).next();
            idlest.ok_or_else(busy)?.1.cancel();
        }
        *last += 1;
        let eviction = CancellationToken::clone(taken.entry(*last).or_default());
        Ok((Seat { seats: self.clone(), number: Mutex::new(*last), eviction }, is_full))
    }
}

impl Seat {
    pub(super) fn occupy(&self) -> Busy {
        let ((last, taken), number) = (&mut *self.seats.0.lock(), &mut *self.number.lock());
        let token = taken.remove(number);
        (*last, *number) = (*last + 1, *last + 1);
        taken.extend(token.clone().map(|token| (*number, token)));
        Busy { _token: token }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.0.lock().1.remove(self.number.get_mut());
    }
}

type Holders = Arc<Mutex<HashMap<Option<Arc<str>>, usize>>>;

/// Something of which there may be only so many, and of which no user may have all.
pub(super) struct Quota {
    what: &'static str,
    holders: Holders,
}

pub(super) struct Share(Holders, Option<Arc<str>>);

impl Quota {
    pub(super) fn new(what: &'static str) -> Self {
        Self { what, holders: Holders::default() }
    }

    pub(super) fn take(&self, operator: &Operator, most: usize) -> Result<Share, Fault> {
        let (mut holders, user) = (self.holders.lock(), operator.user.as_ref().map(|user| user.name.clone()));
        let is_greedy = user.is_some() && holders.get(&user).is_some_and(|&own| own >= most / USER_PARTS);
        if is_greedy || holders.values().sum::<usize>() >= most {
            return Err(Fault::new(
                ErrorCode::LimitReached,
                format!("there are too many {}; try again shortly", self.what),
            ));
        }
        *holders.entry(user.clone()).or_default() += 1;
        Ok(Share(self.holders.clone(), user))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.lock().retain(|user, own| {
            *own -= usize::from(*user == self.1);
            *own > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_newcomer_gets_the_idlest_seat_and_never_a_busy_one() {
        let seats = Arc::<Seats>::default();
        let (first, second) = (seats.take(2).await.unwrap(), seats.take(2).await.unwrap());
        drop(first.occupy());
        let third = seats.take(2).await.unwrap();
        assert!(second.eviction.is_cancelled() && !first.eviction.is_cancelled());

        let (_serving, served) = (first.occupy(), third.occupy());
        assert_eq!(seats.take(2).await.err().map(|fault| fault.code), Some(ErrorCode::Busy));
        drop(served);
        seats.take(2).await.unwrap();
        assert!(third.eviction.is_cancelled() && !first.eviction.is_cancelled());
    }
}
