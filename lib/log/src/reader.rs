//! Reads records by position.

use std::io;
use std::sync::Arc;

use crate::disk::Directory;
use crate::format::{FileKind, RecordHeader};
use crate::segment::Segment;
use crate::shelf::Shelf;
use crate::{LogError, Position, Scan, pack};

/// Reads what is synced. Its calls wait for the disk, so they belong on a thread that may block.
#[derive(Clone, Debug)]
pub struct Reader {
    pub(crate) shelf: Arc<Shelf>,
}

impl Reader {
    /// Appends the body of the record at this position to `out`. A damaged one appends nothing.
    pub fn read(&self, position: Position, out: &mut Vec<u8>) -> Result<(), LogError> {
        let segment = self.shelf.segment_to_read(position.segment())?;
        let offset = position.offset();
        match locate(&segment, offset, out) {
            Some((place, header)) if segment.body_at(place, &header, out) => Ok(()),
            Some(_) => Err(segment.damage(offset, "the record's checksum is wrong").into()),
            None => Err(segment.damage(offset, "the record's header is unreadable").into()),
        }
    }

    /// Checks that a segment's file is there, with its header and its whole length.
    pub fn check(&self, segment: u32) -> Result<(), LogError> {
        self.shelf.segment(segment)?.flaw().map_or(Ok(()), |flaw| Err(flaw.into()))
    }

    /// Walks the segments that exist, from one batch's start up to another's.
    pub fn scan(&self, from: Position, to: Position) -> Result<Scan, LogError> {
        Scan::new(self.shelf.clone(), from, to)
    }

    /// Rewrites a closed segment with only the records at these ascending offsets, and gives its new size.
    /// They keep their positions. The caller must not retire the segment meanwhile.
    pub fn pack(&self, segment: u32, offsets: &[u32]) -> Result<u64, LogError> {
        pack::pack(self, segment, offsets)
    }

    /// Retires a closed segment that nothing needs any more, without holding up the writer. A crash may bring it
    /// back, to be retired again.
    pub fn remove(&self, segment: u32) -> Result<(), LogError> {
        self.shelf.retire(segment)
    }

    /// Keeps a damaged segment's bytes under a second name, which the log never removes or reuses.
    pub fn set_aside(&self, segment: u32) -> Result<(), LogError> {
        let name = match self.shelf.segment(segment) {
            Err(LogError::Damaged(_)) => return Ok(()),
            present => present?.name,
        };
        let aside = FileKind::Damaged.of(segment).to_string();
        self.shelf.on("set aside", name, |directory, name| match directory.link(name, &aside) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        })?;
        self.shelf.sync()
    }

    /// Where the log is.
    pub fn directory(&self) -> &dyn Directory {
        &*self.shelf.directory
    }
}

/// The place and header of the record that has this offset.
pub(crate) fn locate(segment: &Segment, offset: u32, scratch: &mut Vec<u8>) -> Option<(u32, RecordHeader)> {
    if !segment.is_packed() {
        return Some((offset, segment.header_at(offset, scratch)?));
    }
    // Records state their own offsets, so a damaged table costs time and nothing else.
    pack::look_up(segment, offset, scratch)
        .or_else(|| segment.headers().find(|(_, header)| header.offset == offset))
}
