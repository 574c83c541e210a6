//! Makes batches durable, and makes and retires segments.

use std::sync::Arc;

use crate::disk::File;
use crate::error::SYNC;
use crate::format::{FileKind, FileName, SegmentHeader, VERSION, seal};
use crate::shelf::Shelf;
use crate::{Batch, LogError};

/// The only part that writes to plain segments. Its calls wait for the disk.
#[derive(Debug)]
pub struct Writer {
    shelf: Arc<Shelf>,
    segment_bytes: u32,
    last_segment: u32,
    current: Option<(u32, Arc<dyn File>)>,
    stopped: bool,
}

impl Writer {
    pub(crate) fn new(shelf: Arc<Shelf>, segment_bytes: u32, last_segment: u32) -> Self {
        Self { shelf, segment_bytes, last_segment, current: None, stopped: false }
    }

    /// The last segment that exists. Those past the log's end are empty, and ready for it.
    pub fn last_segment(&self) -> u32 {
        self.last_segment
    }

    /// Writes and syncs a batch. Batches must come in order; one that found the disk full may come again.
    pub fn write(&mut self, batch: &mut Batch) -> Result<(), LogError> {
        self.guarded(|writer| {
            let (segment, offset) = (batch.start.segment(), batch.start.offset());
            let name = FileKind::Plain.of(segment);
            let file = match writer.current.take() {
                Some((open, file)) if open == segment => file,
                _ => writer.shelf.on("open", name, |directory, name| directory.open(name))?,
            };
            seal(writer.shelf.tag, segment, offset, &mut batch.bytes);
            writer.write_and_sync(name, &*file, offset, &batch.bytes)?;
            // An open file keeps its space, even once it is removed.
            writer.current = (batch.end().segment() == segment).then_some((segment, file));
            Ok(())
        })
    }

    /// Adds an empty segment after the last.
    pub fn extend(&mut self) -> Result<(), LogError> {
        self.guarded(|writer| {
            let partial = FileKind::Partial.of(writer.last_segment + 1);
            let file = writer.shelf.on("create", partial, |directory, name| directory.create(name))?;
            let sized =
                writer.shelf.on("allocate", partial, |_, _| file.allocate(writer.segment_bytes.into()));
            sized
                .and_then(|()| writer.adopt(partial, &*file))
                .inspect_err(|_| drop(writer.shelf.remove(partial)))
        })
    }

    /// Retires a segment that nothing needs any more, and adds an empty one after the last. It reuses the
    /// file if it can, since blocks that were written before sync faster.
    pub fn recycle(&mut self, segment: u32) -> Result<(), LogError> {
        let name = FileKind::Plain.of(segment);
        let set_aside = self.shelf.open(FileKind::Damaged.of(segment))?.is_some();
        let fits = |file: &Arc<dyn File>| file.size().is_ok_and(|size| size == u64::from(self.segment_bytes));
        let Some(file) = self.shelf.open(name)?.filter(|file| !set_aside && fits(file)) else {
            self.remove(segment)?;
            return self.extend();
        };
        self.guarded(|writer| writer.adopt(name, &*file))?;
        self.remove(segment)
    }

    /// Retires a segment that nothing needs any more. A crash may bring it back, to be retired again.
    pub fn remove(&mut self, segment: u32) -> Result<(), LogError> {
        self.current.take_if(|(open, _)| *open == segment);
        self.shelf.retire(segment)
    }

    /// Removes the last segment, to give its space to something else. No batch may lead into it.
    pub fn shorten(&mut self) -> Result<(), LogError> {
        self.guarded(|writer| {
            writer.remove(writer.last_segment)?;
            writer.last_segment -= 1;
            writer.shelf.sync()
        })
    }

    /// Turns a file of the right size into the next segment. The header goes first, so that a segment
    /// without one is always damage.
    fn adopt(&mut self, name: FileName, file: &dyn File) -> Result<(), LogError> {
        let (segment, size, tag) = (self.last_segment + 1, self.segment_bytes, self.shelf.tag);
        let header = SegmentHeader { version: VERSION, tag, segment, records_end: size, file_bytes: size };
        self.write_and_sync(name, file, 0, &header.encode())?;
        let new_name = FileKind::Plain.of(segment).to_string();
        self.shelf.on("rename", name, |directory, name| directory.rename(name, &new_name))?;
        self.shelf.sync()?;
        self.last_segment = segment;
        Ok(())
    }

    fn write_and_sync(&self, name: FileName, file: &dyn File, at: u32, bytes: &[u8]) -> Result<(), LogError> {
        file.write_at(at.into(), bytes).map_err(|source| self.shelf.failure("write", name, source))?;
        file.sync().map_err(|source| self.shelf.failure(SYNC, name, source))
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<(), LogError>) -> Result<(), LogError> {
        if self.stopped {
            return Err(LogError::Stopped);
        }
        work(self).inspect_err(|error| self.stopped = matches!(error, LogError::Io { action: SYNC, .. }))
    }
}
