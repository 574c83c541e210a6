//! The store's tables of stream positions, and the rule by which old ones lapse.

use std::collections::BTreeMap;
use std::sync::Arc;

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};

use super::engine::{Stored, seal, unseal};
use crate::config::Resends;
use crate::format::{StreamKey, StreamPosition};
use crate::manager::io::Lookup;
use crate::time::Time;

const POSITIONS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("positions");
/// User, time of last use, and key in `POSITIONS`.
const AGES: TableDefinition<(&str, u64, &[u8]), ()> = TableDefinition::new("position-ages");
const USERS: TableDefinition<&str, &[u8]> = TableDefinition::new("position-users");

/// Bounds the size of one transaction. The rest lapse in later ones.
const MAX_LAPSES: usize = 16_384;

#[derive(Debug, Default, Serialize, Deserialize)]
struct User {
    positions: u64,
    /// The latest use of any position that has lapsed.
    horizon: Option<Time>,
}

pub(super) fn look_up(transaction: &ReadTransaction, key: &StreamKey) -> Stored<Lookup> {
    let position = transaction.open_table(POSITIONS)?.get(&*seal(key))?.map(|found| unseal(found.value()));
    let user = transaction.open_table(USERS)?.get(&*key.user)?.map(|found| unseal::<User>(found.value()));
    Ok(Lookup { position: position.transpose()?, horizon: user.transpose()?.and_then(|user| user.horizon) })
}

/// Saves the changes, lets positions lapse, and says how many there are.
pub(super) fn save(
    transaction: &WriteTransaction,
    changes: &BTreeMap<Arc<StreamKey>, Option<StreamPosition>>,
    rule: Resends,
    now: Time,
) -> Stored<u64> {
    let mut positions = transaction.open_table(POSITIONS)?;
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
            ages.remove((&*key.user, unseal::<StreamPosition>(old.value())?.touched.0, &*sealed))?;
            user.positions = user.positions.saturating_sub(1);
        }
        if let Some(position) = position {
            positions.insert(&*sealed, &*seal(position))?;
            ages.insert((&*key.user, position.touched.0, &*sealed), ())?;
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
            positions.remove(&*key)?;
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
