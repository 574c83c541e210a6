//! The store's count of who holds each record that sessions share.
//!
//! A queue's rows say which records it needs. The sessions' rows are spread over all the sessions, so a count
//! stands in for them: a record is needed, and takes its bytes once, for as long as anyone holds it.

use std::collections::BTreeMap;

use mq_log::Position;
use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};

use super::engine::{Stored, seal, unseal};
use crate::format::{SegmentUse, Share};

const RECORDS: TableDefinition<u64, &[u8]> = TableDefinition::new("shared-records");
const SEGMENTS: TableDefinition<u32, &[u8]> = TableDefinition::new("shared-segments");

pub(super) fn segments(transaction: &ReadTransaction) -> Stored<Vec<(u32, SegmentUse)>> {
    let table = transaction.open_table(SEGMENTS)?;
    let uses = table.iter()?.map(|found| {
        let (number, saved) = found?;
        Ok((number.value(), unseal(saved.value())?))
    });
    uses.collect()
}

/// The offsets of a segment's records that somebody holds.
pub(super) fn offsets(transaction: &ReadTransaction, segment: u32) -> Stored<Vec<u32>> {
    let [first, last] = [0, u32::MAX].map(|offset| u64::from(Position::new(segment, offset)));
    let table = transaction.open_table(RECORDS)?;
    table.range(first..=last)?.map(|found| Ok(Position::from(found?.0.value()).offset())).collect()
}

/// Adds these changes unless they are in already. Gives the use of their segments, and the number of records.
pub(super) fn save(
    transaction: &WriteTransaction,
    changes: &BTreeMap<Position, Share>,
    is_repeat: bool,
) -> Stored<(Vec<(u32, SegmentUse)>, u64)> {
    let (mut records, mut segments) = (transaction.open_table(RECORDS)?, transaction.open_table(SEGMENTS)?);
    let mut uses: Vec<(u32, SegmentUse)> = Vec::new();
    for (&position, change) in changes {
        if uses.last().is_none_or(|(number, _)| *number != position.segment()) {
            let saved = segments.get(position.segment())?.map(|found| unseal(found.value())).transpose()?;
            uses.push((position.segment(), saved.unwrap_or_default()));
        }
        let Some((_, segment)) = uses.last_mut().filter(|_| !is_repeat) else { continue };
        let key = u64::from(position);
        let old: Option<Share> = records.get(key)?.map(|found| unseal(found.value())).transpose()?;
        let new = old.map_or(*change, |old| Share { holders: old.holders + change.holders, ..old });
        let bytes = u64::from(new.log_bytes);
        if new.holders > 0 {
            records.insert(key, &*seal(&new))?;
            if old.is_none() {
                *segment = SegmentUse { entries: segment.entries + 1, bytes: segment.bytes + bytes };
            }
        } else if records.remove(key)?.is_some() {
            *segment = SegmentUse {
                entries: segment.entries.saturating_sub(1),
                bytes: segment.bytes.saturating_sub(bytes),
            };
        }
    }
    for (number, now) in &uses {
        match now.entries {
            0 => segments.remove(number)?,
            _ => segments.insert(number, &*seal(now))?,
        };
    }
    Ok((uses, records.len()?))
}
