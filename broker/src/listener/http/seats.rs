//! Bounds the connections and the requests that wait, in such a way that a health check always gets through.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mq_protocol::{ErrorCode, Fault};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::operations::Operator;

/// They are apart from `max_connections`, so that an operator can reach a broker that is full.
pub(in crate::listener) const MAX_CONNECTIONS: usize = 256;
/// So many of them may publish or fetch, which can take as long as a queue is full or empty.
pub(super) const MAX_ERRANDS: usize = 192;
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
    /// If all are taken, the one that has been idle longest is cleared.
    pub(super) fn take(self: &Arc<Self>) -> Result<Seat, Fault> {
        let (last, taken) = &mut *self.0.lock();
        if taken.len() >= MAX_CONNECTIONS {
            let idlest = taken.extract_if(.., |_, token| Arc::strong_count(token) == 1).next();
            idlest.ok_or_else(|| Fault::new(ErrorCode::Busy, String::new()))?.1.cancel();
        }
        *last += 1;
        let eviction = CancellationToken::clone(taken.entry(*last).or_default());
        Ok(Seat { seats: self.clone(), number: Mutex::new(*last), eviction })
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
    most: usize,
    holders: Holders,
}

pub(super) struct Share(Holders, Option<Arc<str>>);

impl Quota {
    pub(super) fn new(what: &'static str, most: usize) -> Self {
        Self { what, most, holders: Holders::default() }
    }

    pub(super) fn take(&self, operator: &Operator) -> Result<Share, Fault> {
        let (mut holders, user) = (self.holders.lock(), operator.user.as_ref().map(|user| user.name.clone()));
        let is_greedy =
            user.is_some() && holders.get(&user).is_some_and(|&own| own >= self.most / USER_PARTS);
        if is_greedy || holders.values().sum::<usize>() >= self.most {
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
