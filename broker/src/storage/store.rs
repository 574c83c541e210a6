//! A manager's store: its last checkpoint, as tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use mq_log::disk::Directory;
use parking_lot::Mutex;
use redb::{
    ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, TableError, WriteTransaction,
};

use super::engine::{Engine, Stored, seal, unseal};
use super::positions;
use crate::config::{ManagerSettings, MemoryShares, Resends};
use crate::format::{
    Checkpoint, EntryId, Meta, PageSummary, Row, SavedQueue, SegmentUse, StreamKey, VERSION,
};
use crate::manager::io::{DiskFault, Lookup};

/// Holds `version` and `meta`.
const HEAD: TableDefinition<&str, &[u8]> = TableDefinition::new("head");
const QUEUES: TableDefinition<&str, &[u8]> = TableDefinition::new("queues");
const SUMMARIES: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("page-summaries");
const PAGES: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("pages");
const SEGMENTS: TableDefinition<u32, &[u8]> = TableDefinition::new("segments");

/// About what a page, and a queue or a position, takes in the file.
const PAGE_BYTES: u64 = 32 << 10;
const ITEM_BYTES: u64 = 256;
const MIN_COMPACTED_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct Store {
    engine: Engine,
    resends: Resends,
    /// The size of the contents and of the file when it was last compacted.
    compacted: Mutex<(u64, u64)>,
}

impl Store {
    pub(super) fn open(
        directory: Arc<dyn Directory>,
        settings: &ManagerSettings,
        afresh: bool,
    ) -> Result<Self, DiskFault> {
        let engine = Engine::open(directory, MemoryShares::of(settings.memory).store_cache, afresh)?;
        Ok(Self { engine, resends: settings.resends, compacted: Mutex::default() })
    }

    pub(super) fn place(&self) -> &str {
        self.engine.place()
    }

    pub(super) fn file_bytes(&self) -> u64 {
        self.engine.file_bytes()
    }

    /// The last checkpoint's head, if there has been one.
    pub(super) fn meta(&self) -> Result<Option<Meta>, DiskFault> {
        let head = self.engine.read(|transaction| {
            let head = match transaction.open_table(HEAD) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(Ok(None)),
                head => head?,
            };
            match unseal(present(head.get("version")?)?.value())? {
                VERSION => Ok(Ok(Some(unseal(present(head.get("meta")?)?.value())?))),
                other => Ok(Err(other)),
            }
        })?;
        head.map_err(|version| {
            let place = self.engine.place();
            DiskFault::Fatal(format!(
                "{place} is in format {version}, which this release cannot read; run a later one"
            ))
        })
    }

    pub(super) fn each_queue(
        &self,
        mut visit: impl FnMut(&str, SavedQueue, Vec<(EntryId, PageSummary)>),
    ) -> Result<(), DiskFault> {
        self.engine.read(|transaction| {
            let summaries = transaction.open_table(SUMMARIES)?;
            for found in transaction.open_table(QUEUES)?.iter()? {
                let (name, queue) = found?;
                let pages = summaries.range((name.value(), 0)..=(name.value(), u64::MAX))?.map(|found| {
                    let (key, summary) = found?;
                    Ok((EntryId(key.value().1), unseal(summary.value())?))
                });
                visit(name.value(), unseal(queue.value())?, pages.collect::<Stored<_>>()?);
            }
            Ok(())
        })
    }

    pub(super) fn segments(&self) -> Result<Vec<(u32, SegmentUse)>, DiskFault> {
        self.engine.read(|transaction| {
            let table = transaction.open_table(SEGMENTS)?;
            let uses = table.iter()?.map(|found| {
                let (number, saved) = found?;
                Ok((number.value(), unseal(saved.value())?))
            });
            uses.collect()
        })
    }

    pub(super) fn page(&self, queue: &str, key: EntryId) -> Result<Vec<Row>, DiskFault> {
        self.engine
            .read(|transaction| unseal(present(transaction.open_table(PAGES)?.get((queue, key.0))?)?.value()))
    }

    pub(super) fn position(&self, key: &StreamKey) -> Result<Lookup, DiskFault> {
        self.engine.read(|transaction| positions::look_up(transaction, key))
    }

    /// Keeps those of a queue's ids that the last checkpoint has. They must be in order.
    pub(super) fn retain_live<T>(
        &self,
        wanted: &mut BTreeMap<String, Vec<(EntryId, T)>>,
    ) -> Result<(), DiskFault> {
        self.engine.read(|transaction| {
            wanted.iter_mut().try_for_each(|(queue, ids)| retain_live(transaction, queue, ids))
        })
    }

    /// Saves a checkpoint, and gives the file's size.
    pub(super) fn save(&self, checkpoint: &Checkpoint) -> Result<u64, DiskFault> {
        let live_bytes = self.engine.write(|transaction| {
            let mut head = transaction.open_table(HEAD)?;
            head.insert("version", &*seal(&VERSION))?;
            head.insert("meta", &*seal(&checkpoint.meta))?;
            let mut segments = transaction.open_table(SEGMENTS)?;
            for (number, saved) in &checkpoint.segments {
                match saved {
                    Some(saved) => segments.insert(number, &*seal(saved))?,
                    None => segments.remove(number)?,
                };
            }
            let positions =
                positions::save(transaction, &checkpoint.positions, self.resends, checkpoint.meta.time)?;
            Ok(save_queues(transaction, checkpoint)? + positions * ITEM_BYTES)
        })?;
        // Compacting at most once for each halving of the contents or doubling of the file keeps it cheap.
        let (live_then, file_then) = *self.compacted.lock();
        let changed = live_bytes < live_then / 2 || self.file_bytes() > 2 * file_then;
        if changed && self.file_bytes() > 4 * live_bytes.max(MIN_COMPACTED_BYTES) {
            if let Err(fault @ DiskFault::Fatal(_)) = self.engine.compact() {
                return Err(fault);
            }
            *self.compacted.lock() = (live_bytes, self.file_bytes());
        }
        Ok(self.file_bytes())
    }
}

/// Saves the queues, and estimates what all of them take.
fn save_queues(transaction: &WriteTransaction, checkpoint: &Checkpoint) -> Stored<u64> {
    let mut queues = transaction.open_table(QUEUES)?;
    let (mut summaries, mut pages) = (transaction.open_table(SUMMARIES)?, transaction.open_table(PAGES)?);
    for changes in &checkpoint.queues {
        queues.insert(&*changes.name, &*seal(&changes.queue))?;
        for (key, page) in &changes.pages {
            let key = (&*changes.name, key.0);
            if let Some(page) = page {
                summaries.insert(key, &*seal(&page.summary))?;
                pages.insert(key, &*seal(&page.rows))?;
            } else {
                summaries.remove(key)?;
                pages.remove(key)?;
            }
        }
    }
    Ok(pages.len()? * PAGE_BYTES + queues.len()? * ITEM_BYTES)
}

fn retain_live<T>(transaction: &ReadTransaction, queue: &str, ids: &mut Vec<(EntryId, T)>) -> Stored<()> {
    let saved = transaction.open_table(QUEUES)?.get(queue)?.map(|found| unseal::<SavedQueue>(found.value()));
    let mut live: Vec<EntryId> =
        saved.transpose()?.iter().flat_map(|saved| &saved.held).map(|held| held.row.id).collect();
    let pages = transaction.open_table(PAGES)?;
    let mut last_key = None;
    for (id, _) in ids.iter() {
        let Some((key, rows)) = pages.range((queue, 0)..=(queue, id.0))?.next_back().transpose()? else {
            continue;
        };
        if last_key.replace(key.value().1) != Some(key.value().1) {
            live.extend(unseal::<Vec<Row>>(rows.value())?.iter().map(|row| row.id));
        }
    }
    live.sort_unstable();
    ids.retain(|(id, _)| live.binary_search(id).is_ok());
    Ok(())
}

fn present<T>(value: Option<T>) -> Stored<T> {
    value.ok_or_else(|| redb::Error::Corrupted("a value is missing".to_owned()))
}
