//! A manager's store: its last checkpoint, as tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use mq_log::FrozenFile;
use mq_log::disk::Directory;
use mq_protocol::status::OriginKey;
use mq_routing::Sieve;
use parking_lot::Mutex;
use redb::{
    ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, TableError, WriteTransaction,
};

use super::engine::{Engine, Stored, seal, unseal};
use super::{positions, retained, sessions, shares};
use crate::config::{ManagerSettings, Resends, SessionSettings};
use crate::format::{
    Checkpoint, EntryId, ListedPage, Meta, Row, SavedQueue, SavedSession, SegmentUse, SessionTotals,
    StreamKey, StreamPosition, VERSION,
};
use crate::manager::Source;
use crate::manager::io::{
    CatchUp, DiskFault, KeyRange, Listing, RetainedPage, Saved, SessionNews, SessionRead,
};
use crate::stream::Lookup;

/// Holds `version`, `meta` and `sessions`.
const HEAD: TableDefinition<&str, &[u8]> = TableDefinition::new("head");
const QUEUES: TableDefinition<&str, &[u8]> = TableDefinition::new("queues");
const SUMMARIES: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("page-summaries");
const PAGES: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("pages");
const SEGMENTS: TableDefinition<u32, &[u8]> = TableDefinition::new("segments");

/// About what a page, and a queue or a position, takes in the file.
const PAGE_BYTES: u64 = 32 << 10;
const ITEM_BYTES: u64 = 256;
/// The same for a row of the tables of sessions and their records.
const ROW_BYTES: u64 = 128;
const MIN_COMPACTED_BYTES: u64 = 256 << 10;

type ListedPages = Vec<(EntryId, ListedPage)>;

#[derive(Debug)]
pub(super) struct Store {
    engine: Engine,
    resends: Resends,
    sessions: SessionSettings,
    /// The size of the contents and of the file when it was last compacted.
    compacted: Mutex<(u64, u64)>,
}

impl Store {
    pub(super) fn open(
        directory: Arc<dyn Directory>,
        settings: &ManagerSettings,
        afresh: bool,
    ) -> Result<Self, DiskFault> {
        let engine = Engine::open(directory, settings.shares().store_cache, afresh)?;
        Ok(Self {
            engine,
            resends: settings.resends,
            sessions: settings.sessions.clone(),
            compacted: Mutex::default(),
        })
    }

    pub(super) fn place(&self) -> &str {
        self.engine.place()
    }

    pub(super) fn file_bytes(&self) -> u64 {
        self.engine.file_bytes()
    }

    pub(super) fn freeze(&self) -> Result<FrozenFile, DiskFault> {
        self.engine.freeze()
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

    /// Each queue with its name and the summaries of its pages.
    pub(super) fn queues(&self) -> Result<Vec<(String, SavedQueue, ListedPages)>, DiskFault> {
        self.engine.read(|transaction| {
            let (queues, summaries) = (transaction.open_table(QUEUES)?, transaction.open_table(SUMMARIES)?);
            let queues = queues.iter()?.map(|found| {
                let (name, queue) = found?;
                let pages = summaries.range((name.value(), 0)..=(name.value(), u64::MAX))?.map(|found| {
                    let (key, summary) = found?;
                    Ok((EntryId(key.value().1), ListedPage::Apart(unseal(summary.value())?)))
                });
                Ok((name.value().to_owned(), unseal(queue.value())?, pages.collect::<Stored<_>>()?))
            });
            queues.collect()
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

    /// What sessions hold of each segment.
    pub(super) fn shared_segments(&self) -> Result<Vec<(u32, SegmentUse)>, DiskFault> {
        self.engine.read(shares::segments)
    }

    pub(super) fn shared_offsets(&self, segment: u32) -> Result<Vec<u32>, DiskFault> {
        self.engine.read(|transaction| shares::offsets(transaction, segment))
    }

    pub(super) fn session_totals(&self) -> Result<SessionTotals, DiskFault> {
        self.engine
            .read(|transaction| unseal(present(transaction.open_table(HEAD)?.get("sessions")?)?.value()))
    }

    pub(super) fn sieve(&self) -> Result<Sieve, DiskFault> {
        self.engine.read(|transaction| sessions::sieve(transaction, &self.sessions))
    }

    pub(super) fn read_sessions(&self, read: SessionRead) -> SessionNews {
        match read {
            SessionRead::Sessions(keys) => {
                SessionNews::Sessions { found: self.engine.read(|store| sessions::load(store, &keys)), keys }
            }
            SessionRead::Routes(cursors) => {
                SessionNews::Routes(self.engine.read(|store| sessions::routes(store, cursors)))
            }
            SessionRead::Due { after, now } => {
                SessionNews::Due(self.engine.read(|store| sessions::due(store, after.as_ref(), now)))
            }
            SessionRead::Listing(range) => SessionNews::Listing { found: self.list_sessions(&range), range },
        }
    }

    pub(super) fn position(&self, key: &StreamKey, named: Option<(&str, &str)>) -> Result<Lookup, DiskFault> {
        self.engine.read(|transaction| positions::look_up(transaction, key, named))
    }

    pub(super) fn has_retained(&self) -> Result<bool, DiskFault> {
        self.engine.read(retained::count).map(|count| count > 0)
    }

    pub(super) fn retained(&self, request: &CatchUp) -> Result<RetainedPage, DiskFault> {
        self.engine.read(|transaction| retained::page(transaction, &request.filter, request.after.as_deref()))
    }

    pub(super) fn origins(
        &self,
        after: Option<&OriginKey>,
        limit: usize,
    ) -> Result<Vec<StreamPosition>, DiskFault> {
        self.engine.read(|transaction| positions::list(transaction, after, limit))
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

    pub(super) fn save(&self, checkpoint: &Checkpoint) -> Result<Saved, DiskFault> {
        let (live_bytes, mut saved) = self.engine.write(|transaction| {
            let mut head = transaction.open_table(HEAD)?;
            head.insert("version", &*seal(&VERSION))?;
            let last =
                head.insert("meta", &*seal(&checkpoint.meta))?.map(|last| unseal::<Meta>(last.value()));
            // A commit can fail after it has taken effect.
            let is_repeat = last.transpose()?.is_some_and(|last| last.number == checkpoint.meta.number);
            head.insert("sessions", &*seal(&checkpoint.session_totals))?;
            let mut segments = transaction.open_table(SEGMENTS)?;
            for (number, saved) in &checkpoint.segments {
                match saved {
                    Some(saved) => segments.insert(number, &*seal(saved))?,
                    None => segments.remove(number)?,
                };
            }
            let positions =
                positions::save(transaction, &checkpoint.positions, self.resends, checkpoint.meta.time)?;
            let (shrunk_groups, session_rows) = sessions::save(transaction, &checkpoint.sessions)?;
            let (shared, records) = shares::save(transaction, &checkpoint.shares, is_repeat)?;
            let retained = retained::save(transaction, &checkpoint.retained, checkpoint.meta.time)?;
            let items = (positions + retained) * ITEM_BYTES + (session_rows + records) * ROW_BYTES;
            Ok((
                save_queues(transaction, checkpoint)? + items,
                Saved { shared, shrunk_groups, ..Saved::default() },
            ))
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
        // The old sieve lets more through than a new one would, and is otherwise as good.
        saved.sieve = checkpoint.wants_sieve.then(|| self.sieve().ok()).flatten();
        Ok(Saved { store_bytes: self.file_bytes(), ..saved })
    }
}

impl Source for Store {
    fn page(&self, queue: &str, key: EntryId) -> Result<Vec<Row>, DiskFault> {
        self.engine
            .read(|transaction| unseal(present(transaction.open_table(PAGES)?.get((queue, key.0))?)?.value()))
    }

    fn session(&self, key: &Arc<str>) -> Result<Option<SavedSession>, DiskFault> {
        self.engine.read(|store| match sessions::load(store, std::slice::from_ref(key)) {
            // A rebuild reads before its first checkpoint has made the tables.
            Err(redb::Error::TableDoesNotExist(_)) => Ok(None),
            found => Ok(found?.pop().flatten()),
        })
    }

    fn list_sessions(&self, range: &KeyRange) -> Result<Listing, DiskFault> {
        self.engine.read(|store| sessions::list(store, range))
    }
}

/// Saves the queues, and estimates what all of them take.
fn save_queues(transaction: &WriteTransaction, checkpoint: &Checkpoint) -> Stored<u64> {
    let mut queues = transaction.open_table(QUEUES)?;
    let (mut summaries, mut pages) = (transaction.open_table(SUMMARIES)?, transaction.open_table(PAGES)?);
    for changes in &checkpoint.queues {
        match &changes.queue {
            Some(queue) => queues.insert(&*changes.name, &*seal(queue))?,
            None => queues.remove(&*changes.name)?,
        };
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
    // A session keeps the summaries of its pages itself.
    for changes in &checkpoint.sessions {
        for (key, page) in &changes.pages {
            match page {
                Some(page) => pages.insert((&*changes.key, key.0), &*seal(&page.rows))?,
                None => pages.remove((&*changes.key, key.0))?,
            };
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
