//! The store's table of sessions, and the two by which it finds them: by route, and by when they are due.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use mq_routing::{Key, Sieve};
use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};

use super::engine::{Stored, seal, unseal};
use crate::config::SessionSettings;
use crate::format::{SavedSession, SessionChanges};
use crate::manager::io::{Due, KeyRange, Listing, RouteCursor, RoutePage};
use crate::time::Time;

const SESSIONS: TableDefinition<&str, &[u8]> = TableDefinition::new("sessions");
/// Group, order and session.
const ROUTES: TableDefinition<(u64, u64, &str), ()> = TableDefinition::new("session-routes");
/// Time and session.
const REVIEWS: TableDefinition<(u64, &str), ()> = TableDefinition::new("session-reviews");

/// The simulator's pages are small, so that its few sessions are paged too.
const PAGE_KEYS: usize = if cfg!(test) { 3 } else { 512 };
/// A read stops once it has so many bytes of sessions, or so many routes.
const READ_BYTES: usize = 256 << 10;
const READ_ROUTES: usize = 2 * PAGE_KEYS;

/// The first of these sessions, and at least one.
pub(super) fn load(transaction: &ReadTransaction, keys: &[Arc<str>]) -> Stored<Vec<Option<SavedSession>>> {
    let (table, mut sessions, mut bytes) = (transaction.open_table(SESSIONS)?, Vec::new(), 0);
    for key in keys {
        let found = table.get(&**key)?;
        bytes += found.as_ref().map_or(0, |found| found.value().len());
        sessions.push(found.map(|found| unseal(found.value())).transpose()?);
        if bytes >= READ_BYTES {
            break;
        }
    }
    Ok(sessions)
}

pub(super) fn list(transaction: &ReadTransaction, range: &KeyRange) -> Stored<Listing> {
    let (mut listing, mut bytes) = (Listing::default(), 0);
    let start = range.start.as_ref().map(|key| &**key);
    let end = range.last.as_deref().map_or(Bound::Unbounded, Bound::Included);
    for found in transaction.open_table(SESSIONS)?.range((start, end))? {
        listing.has_more = listing.sessions.len() >= range.limit || bytes >= READ_BYTES;
        if listing.has_more {
            break;
        }
        let (key, session) = found?;
        bytes += session.value().len();
        listing.sessions.push((key.value().into(), unseal(session.value())?));
    }
    Ok(listing)
}

/// A page for each of the first cursors, and for at least one.
pub(super) fn routes(transaction: &ReadTransaction, cursors: Vec<RouteCursor>) -> Stored<Vec<RoutePage>> {
    let (table, mut pages, mut count) = (transaction.open_table(ROUTES)?, Vec::new(), 0);
    for from in cursors {
        let start = match &from.after {
            Some((order, key)) => Bound::Excluded((from.group, *order, &**key)),
            None => Bound::Included((from.group, 0, "")),
        };
        let mut routes = Vec::new();
        for found in table.range((start, Bound::Unbounded))?.take(PAGE_KEYS) {
            let route = found?.0;
            let (group, order, key) = route.value();
            if group != from.group {
                break;
            }
            routes.push((order, key.into()));
        }
        routes.shrink_to_fit();
        count += routes.len();
        let has_more = routes.len() == PAGE_KEYS;
        pages.push(RoutePage { from, has_more, routes });
        if has_more || count >= READ_ROUTES {
            break;
        }
    }
    Ok(pages)
}

pub(super) fn due(transaction: &ReadTransaction, after: Option<&(Time, Arc<str>)>, now: Time) -> Stored<Due> {
    let start = after.map_or(Bound::Unbounded, |(time, key)| Bound::Excluded((time.0, &**key)));
    let mut sessions = Vec::new();
    for found in transaction.open_table(REVIEWS)?.range((start, Bound::Unbounded))? {
        let review = found?.0;
        let (time, key) = (Time(review.value().0), review.value().1);
        if now < time || sessions.len() == PAGE_KEYS {
            return Ok(Due { sessions, next: (now < time).then_some(time) });
        }
        sessions.push((time, key.into()));
    }
    Ok(Due { sessions, next: Some(Time::NEVER) })
}

/// A sieve of the groups that have routes.
pub(super) fn sieve(transaction: &ReadTransaction, settings: &SessionSettings) -> Stored<Sieve> {
    let table = transaction.open_table(ROUTES)?;
    let mut sieve = settings.sieve(table.len()?);
    for found in table.iter()? {
        sieve.insert(found?.0.value().0);
    }
    Ok(sieve)
}

/// Saves sessions, and gives the groups that lost a route and the number of rows in all three tables.
pub(super) fn save(transaction: &WriteTransaction, changes: &[SessionChanges]) -> Stored<(Vec<u64>, u64)> {
    let mut sessions = transaction.open_table(SESSIONS)?;
    let (mut routes, mut reviews) = (transaction.open_table(ROUTES)?, transaction.open_table(REVIEWS)?);
    // In order, neighbours share their pages while those are in the cache.
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_unstable_by_key(|changes| &changes.key);
    let (mut moves, mut shrunk) = (Vec::new(), Vec::new());
    for SessionChanges { key, session: new, .. } in changes {
        let old = match new {
            Some(session) => sessions.insert(&**key, &*seal(&**session))?,
            None => sessions.remove(&**key)?,
        };
        let old: Option<SavedSession> = old.map(|old| unseal(old.value())).transpose()?;
        let both = [old.as_ref(), new.as_deref()];
        let [before, after] = both.map(|session| session.map(|one| one.review));
        if before != after {
            before.map(|time| reviews.remove((time.0, &**key)).map(drop)).transpose()?;
            after.map(|time| reviews.insert((time.0, &**key), ()).map(drop)).transpose()?;
        }
        let [before, after] = both.map(keys_of);
        moves.extend(before.symmetric_difference(&after).map(|route| (*route, key, after.contains(route))));
    }
    moves.sort_unstable();
    for (Key { group, order }, key, is_new) in moves {
        match is_new {
            true => routes.insert((group, order, &**key), ())?,
            false => routes.remove((group, order, &**key))?.inspect(|_| shrunk.push(group)),
        };
    }
    Ok((shrunk, sessions.len()? + routes.len()? + reviews.len()?))
}

fn keys_of(session: Option<&SavedSession>) -> BTreeSet<Key> {
    let subscriptions = session.iter().flat_map(|session| &session.subscriptions);
    subscriptions.flat_map(|subscription| &subscription.filings).map(|filing| filing.key).collect()
}
