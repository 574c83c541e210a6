//! The store's tables of stream positions, and the rule by which old ones lapse.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use mq_protocol::status::OriginKey;
use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};

use super::engine::{Stored, seal, unseal};
use crate::config::Resends;
use crate::format::{StreamKey, StreamPosition};
use crate::stream::Lookup;
use crate::time::Time;

const POSITIONS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("positions");
/// User, time of last use, and key in `POSITIONS`.
const AGES: TableDefinition<(&str, u64, &[u8]), ()> = TableDefinition::new("position-ages");
const USERS: TableDefinition<&str, &[u8]> = TableDefinition::new("position-users");

/// A forwarder's origin, queue and identity, and its key in `POSITIONS`.
const ORIGINS: TableDefinition<(&str, &str, u64), &[u8]> = TableDefinition::new("position-origins");

/// Of the forwarders that have shared a name, so many are looked at.
const MAX_NAMESAKES: usize = 256;
/// Bounds the size of one transaction. The rest lapse in later ones.
const MAX_LAPSES: usize = 16_384;

#[derive(Debug, Default, Serialize, Deserialize)]
struct User {
    positions: u64,
    /// The latest use of any position that has lapsed.
    horizon: Option<Time>,
}

type Origin<'a> = (&'a str, &'a str, u64);

fn origin_key(position: &StreamPosition) -> Option<Origin<'_>> {
    position.ledger.as_ref().map(|ledger| (&*ledger.origin, &*ledger.queue, ledger.forwarder))
}

/// `named` is a forwarder's origin and queue.
pub(super) fn look_up(
    transaction: &ReadTransaction,
    key: &StreamKey,
    named: Option<(&str, &str)>,
) -> Stored<Lookup> {
    let position = transaction.open_table(POSITIONS)?.get(&*seal(key))?.map(|found| unseal(found.value()));
    let user = transaction.open_table(USERS)?.get(&*key.user)?.map(|found| unseal::<User>(found.value()));
    let namesakes = named.filter(|_| position.is_none()).map(|(origin, queue)| {
        let [first, last] = [0, u64::MAX].map(|forwarder| Bound::Included((origin, queue, forwarder)));
        forwarders(transaction, (first, last), MAX_NAMESAKES)
    });
    Ok(Lookup {
        position: position.transpose()?,
        horizon: user.transpose()?.and_then(|user| user.horizon),
        namesake: namesakes.transpose()?.into_iter().flatten().max_by_key(|position| position.touched),
    })
}

/// The positions of so many forwarders, in the order of their keys.
pub(super) fn list(
    transaction: &ReadTransaction,
    after: Option<&OriginKey>,
    limit: usize,
) -> Stored<Vec<StreamPosition>> {
    let start = after.map_or(Bound::Unbounded, |OriginKey { origin, queue, forwarder, .. }| {
        Bound::Excluded((&**origin, &**queue, u64::from_str_radix(forwarder, 16).unwrap_or(0)))
    });
    forwarders(transaction, (start, Bound::Unbounded), limit)
}

fn forwarders(
    transaction: &ReadTransaction,
    range: (Bound<Origin<'_>>, Bound<Origin<'_>>),
    limit: usize,
) -> Stored<Vec<StreamPosition>> {
    let (positions, mut found) = (transaction.open_table(POSITIONS)?, Vec::new());
    for entry in transaction.open_table(ORIGINS)?.range(range)?.take(limit) {
        found.extend(positions.get(entry?.1.value())?.map(|position| unseal(position.value())).transpose()?);
    }
    Ok(found)
}

/// Saves the changes, lets positions lapse, and says how many there are.
pub(super) fn save(
    transaction: &WriteTransaction,
    changes: &BTreeMap<Arc<StreamKey>, Option<StreamPosition>>,
    rule: Resends,
    now: Time,
) -> Stored<u64> {
    let mut positions = transaction.open_table(POSITIONS)?;
    let mut origins = transaction.open_table(ORIGINS)?;
    let (mut ages, mut users) = (transaction.open_table(AGES)?, transaction.open_table(USERS)?);
    let mut tallies: BTreeMap<String, (User, bool)> = BTreeMap::new();
    for found in users.iter()? {
        let (name, user) = found?;
        tallies.insert(name.value().to_owned(), (unseal(user.value())?, false));
    }
    for (key, position) in changes {
        let (user, changed) = tallies.entry(key.user.clone()).or_default();
        let sealed = seal(key);
        *changed = true;
        if let Some(old) = positions.remove(&*sealed)? {
            let old: StreamPosition = unseal(old.value())?;
            ages.remove((&*key.user, old.touched.0, &*sealed))?;
            origin_key(&old).map(|key| origins.remove(key)).transpose()?;
            user.positions = user.positions.saturating_sub(1);
        }
        if let Some(position) = position {
            positions.insert(&*sealed, &*seal(position))?;
            ages.insert((&*key.user, position.touched.0, &*sealed), ())?;
            origin_key(position).map(|key| origins.insert(key, &*sealed)).transpose()?;
            user.positions += 1;
        }
    }
    let cutoff = rule.keep.map_or(Time::default(), |keep| now.minus(keep));
    for (name, (mut user, mut changed)) in tallies {
        for _ in 0..MAX_LAPSES {
            let own = (&*name, 0, &[][..])..(&*name, u64::MAX, &[][..]);
            let oldest =
                ages.range(own)?.next().transpose()?.map(|(age, _)| (age.value().1, age.value().2.to_vec()));
            let too_many = rule.per_user.is_some_and(|most| user.positions > most);
            let Some((touched, key)) = oldest.filter(|&(touched, _)| too_many || touched < cutoff.0) else {
                break;
            };
            ages.remove((&*name, touched, &*key))?;
            let lapsed = positions.remove(&*key)?.map(|old| unseal(old.value())).transpose()?;
            lapsed.as_ref().and_then(origin_key).map(|key| origins.remove(key)).transpose()?;
            user = User {
                positions: user.positions.saturating_sub(1),
                horizon: user.horizon.max(Some(Time(touched))),
            };
            changed = true;
        }
        if changed {
            users.insert(&*name, &*seal(&user))?;
        }
    }
    Ok(positions.len()?)
}
