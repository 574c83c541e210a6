//! Does the jobs that a manager hands out.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use mq_log::{Found, FrozenFile, Position, Reader, Writer};

use super::store::Store;
use crate::format::{EntryId, Record, shares_records};
use crate::manager::Source;
use crate::manager::io::{Body, DiskFault, Done, ReadJob, StoreJob, Upkeep, WriteJob};

/// One worker for each kind of job, so that a sync never waits behind a read or a checkpoint.
#[derive(Debug)]
pub(crate) struct Workers {
    pub(crate) write: WriteWorker,
    pub(crate) read: ReadWorker,
    pub(crate) store: StoreWorker,
}

impl Workers {
    pub(super) fn new(writer: Writer, reader: Reader, store: Arc<Store>) -> Self {
        Self {
            write: WriteWorker { writer, reader: reader.clone() },
            read: ReadWorker { reader: reader.clone(), store: store.clone() },
            store: StoreWorker { reader, store },
        }
    }
}

#[derive(Debug)]
pub(crate) struct WriteWorker {
    writer: Writer,
    reader: Reader,
}

impl WriteWorker {
    pub(crate) fn run(&mut self, job: WriteJob) -> Done {
        match job {
            WriteJob::Batch(mut batch) => {
                let result = self.writer.write(&mut batch);
                Done::Batch(batch, result.map_err(Into::into))
            }
            WriteJob::Upkeep(upkeep) => {
                let result = match upkeep {
                    Upkeep::Extend => self.writer.extend(),
                    Upkeep::Shorten => self.writer.shorten(),
                    Upkeep::Recycle(segment) => self.writer.recycle(segment),
                    Upkeep::Remove(segment) => self.writer.remove(segment),
                };
                Done::Upkeep {
                    upkeep,
                    last_segment: self.writer.last_segment(),
                    result: result.map_err(Into::into),
                }
            }
            WriteJob::SetAside(segment) => {
                if let Err(error) = self.reader.set_aside(segment) {
                    tracing::warn!("{error}");
                }
                Done::SetAside
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct ReadWorker {
    reader: Reader,
    store: Arc<Store>,
}

impl ReadWorker {
    pub(crate) fn run(&mut self, job: ReadJob) -> Done {
        match job {
            ReadJob::Bodies { queue, consumer, rows } => {
                Done::Bodies { queue, consumer, bodies: self.bodies(&rows) }
            }
            ReadJob::Chore { chore, rows } => Done::Chore { chore, bodies: self.bodies(&rows) },
            ReadJob::Page { queue, key } => Done::Page { rows: self.store.page(&queue, key), queue, key },
            ReadJob::Sessions(read) => Done::Sessions(self.store.read_sessions(read)),
            ReadJob::Position { stream, key, named } => {
                let named = named.as_ref().map(|(origin, queue)| (&**origin, &**queue));
                Done::Position { found: self.store.position(&key, named), stream, key }
            }
            ReadJob::Retained { request, saved } => {
                Done::Retained { page: self.store.retained(&request), request, saved }
            }
            ReadJob::Origins { after, limit } => Done::Origins(self.store.origins(after.as_ref(), limit)),
        }
    }

    fn bodies(&self, rows: &[(EntryId, Position)]) -> Vec<Body> {
        let mut record = Vec::new();
        rows.iter().map(|&(id, position)| (id, read_body(&self.reader, id, position, &mut record))).collect()
    }
}

/// Reads a message, with `record` as scratch space.
pub(super) fn read_body(
    reader: &Reader,
    id: EntryId,
    position: Position,
    record: &mut Vec<u8>,
) -> Result<Bytes, DiskFault> {
    record.clear();
    reader.read(position, record)?;
    match Record::decode_message(record) {
        Some((header, message)) if header.id.sequence() == id.sequence() => {
            Ok(Bytes::copy_from_slice(message))
        }
        _ => Err(DiskFault::Damaged(format!("the record at {position} is not the one that the index names"))),
    }
}

#[derive(Debug)]
pub(crate) struct StoreWorker {
    reader: Reader,
    store: Arc<Store>,
}

impl StoreWorker {
    pub(crate) fn run(&mut self, job: StoreJob) -> Done {
        match job {
            StoreJob::Checkpoint(checkpoint) => Done::Checkpoint(self.store.save(&checkpoint)),
            StoreJob::Pack(segment) => Done::Pack(segment, pack(&self.reader, &self.store, segment)),
            StoreJob::Discard(segment) => {
                if let Err(error) = self.reader.remove(segment) {
                    tracing::warn!("{error}");
                }
                Done::Discard(segment)
            }
            StoreJob::Snapshot(end) => Done::Snapshot(self.snapshot(end)),
        }
    }

    /// This worker alone saves checkpoints, and packs and discards segments, so none of that happens meanwhile.
    fn snapshot(&self, end: Position) -> Result<Vec<FrozenFile>, DiskFault> {
        let mut files = self.reader.snapshot(end)?;
        files.push(self.store.freeze()?);
        Ok(files)
    }
}

/// Keeps the records that the last checkpoint points to. Nothing that happens later can need any other.
pub(super) fn pack(reader: &Reader, store: &Store, segment: u32) -> Result<u64, DiskFault> {
    const IDS_AT_ONCE: usize = 16_384;
    let mut scan = reader.scan(Position::new(segment, 0), Position::new(segment, u32::MAX))?;
    let (mut wanted, mut count, mut offsets) =
        (BTreeMap::<String, Vec<_>>::new(), 0, store.shared_offsets(segment)?);
    while let Some(found) = scan.advance()? {
        match found {
            Found::Record(position, body) => {
                let Some((header, _)) = Record::decode_message(body) else { continue };
                for target in header.targets.iter().filter(|target| !shares_records(target.queue)) {
                    wanted.entry(target.queue.to_owned()).or_default().push((header.id, position.offset()));
                    count += 1;
                }
            }
            Found::Damage(_) => reader.set_aside(segment)?,
            _ => {}
        }
        if count >= IDS_AT_ONCE {
            offsets.extend(live_offsets(store, std::mem::take(&mut wanted))?);
            count = 0;
        }
    }
    offsets.extend(live_offsets(store, wanted)?);
    offsets.sort_unstable();
    offsets.dedup();
    Ok(reader.pack(segment, &offsets)?)
}

fn live_offsets(
    store: &Store,
    mut wanted: BTreeMap<String, Vec<(EntryId, u32)>>,
) -> Result<Vec<u32>, DiskFault> {
    wanted.values_mut().for_each(|ids| ids.sort_unstable());
    store.retain_live(&mut wanted)?;
    Ok(wanted.into_values().flatten().map(|(_, offset)| offset).collect())
}
