//! The store's table of retained messages, and the one by which it finds those that have expired.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use mq_routing::Filter;
use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};

use super::engine::{Stored, seal, unseal};
use crate::format::Retained;
use crate::manager::io::RetainedPage;
use crate::time::Time;

const RETAINED: TableDefinition<&str, &[u8]> = TableDefinition::new("retained");
/// Time and topic.
const EXPIRIES: TableDefinition<(u64, &str), ()> = TableDefinition::new("retained-expiries");

/// A read stops after so many topics, matches or bytes of them.
const PAGE: (usize, usize, usize) = if cfg!(test) { (4, 2, 1 << 10) } else { (8192, 256, 256 << 10) };
/// Bounds the size of one transaction. The rest go in later ones.
const MAX_EXPIRIES: usize = 16_384;

pub(super) fn count(transaction: &ReadTransaction) -> Stored<u64> {
    Ok(transaction.open_table(RETAINED)?.len()?)
}

pub(super) fn page(
    transaction: &ReadTransaction,
    filter: &Filter,
    after: Option<&str>,
) -> Stored<RetainedPage> {
    let (mut page, mut bytes) = (RetainedPage::default(), 0);
    let start = after.map_or(Bound::Included(filter.prefix()), Bound::Excluded);
    for (seen, entry) in transaction.open_table(RETAINED)?.range((start, Bound::Unbounded))?.enumerate() {
        let (topic, sealed) = entry?;
        let topic = topic.value();
        if !topic.starts_with(filter.prefix()) {
            break;
        }
        if filter.matches(topic) {
            bytes += sealed.value().len();
            page.found.push((topic.into(), unseal(sealed.value())?));
        }
        if seen + 1 >= PAGE.0 || page.found.len() >= PAGE.1 || bytes >= PAGE.2 {
            page.next = Some(topic.into());
            break;
        }
    }
    Ok(page)
}

/// Saves the changes, removes what has expired, and says how many are left.
pub(super) fn save(
    transaction: &WriteTransaction,
    changes: &BTreeMap<Arc<str>, Option<Retained>>,
    now: Time,
) -> Stored<u64> {
    let (mut table, mut expiries) = (transaction.open_table(RETAINED)?, transaction.open_table(EXPIRIES)?);
    for (topic, new) in changes {
        let old = match new {
            Some(new) => table.insert(&**topic, &*seal(new))?,
            None => table.remove(&**topic)?,
        };
        if let Some(old) = old {
            expiries.remove((unseal::<Retained>(old.value())?.expires.0, &**topic))?;
        }
        if let Some(new) = new.as_ref().filter(|new| new.expires != Time::NEVER) {
            expiries.insert((new.expires.0, &**topic), ())?;
        }
    }
    for _ in 0..MAX_EXPIRIES {
        let first = expiries.first()?.map(|(key, _)| (key.value().0, key.value().1.to_owned()));
        let Some((time, topic)) = first.filter(|&(time, _)| time <= now.0) else { break };
        expiries.remove((time, &*topic))?;
        table.remove(&*topic)?;
    }
    Ok(table.len()?)
}
