//! Opens a log: tidies what a crash interrupted, finds the end, and makes it safe to append there.

mod tail;

use std::sync::Arc;

use self::tail::Tail;
use crate::disk::Directory;
use crate::format::{FIRST_OFFSET, FileKind, FileName};
use crate::shelf::Shelf;
use crate::{Appender, Damage, LogError, Position, Reader, Writer};

/// How to open a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The size of new segments, which is held between 4 KiB and 1 GiB.
    pub segment_bytes: u32,
    /// Marks the records of a new log. It must be random, so that no payload can pose as a record.
    pub tag: u32,
}

impl Options {
    /// Options with these fields.
    pub fn new(segment_bytes: u32, tag: u32) -> Self {
        Self { segment_bytes, tag }
    }
}

/// A segment on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentFile {
    /// Its number.
    pub segment: u32,
    /// Its size.
    pub bytes: u64,
}

/// An open log. The caller sees to it that no other process has the directory open.
#[derive(Debug)]
#[non_exhaustive]
pub struct Log {
    /// Appends after the last batch that survived.
    pub appender: Appender,
    /// Writes what the appender gives.
    pub writer: Writer,
    /// Reads what is written.
    pub reader: Reader,
    /// The segments that exist, in order.
    pub segments: Vec<SegmentFile>,
    /// The bytes of the torn batch that was dropped, if a crash left one.
    pub torn_bytes: u64,
    /// Why appending goes on in a later segment than it should. Batches may be missing there.
    pub damage: Vec<Damage>,
}

impl Log {
    /// Refuses a directory with any segment of a later format, as [`Self::open`] does before it changes anything.
    pub fn check_format(directory: Arc<dyn Directory>) -> Result<(), LogError> {
        Shelf::new(directory, 0).check_versions()
    }

    /// Opens or makes the log in a directory. `synced` is a position that the log is known to have
    /// reached, such as that of the caller's last checkpoint, or else [`Position::ZERO`].
    pub fn open(
        directory: Arc<dyn Directory>,
        options: &Options,
        synced: Position,
    ) -> Result<Self, LogError> {
        let segment_bytes = options.segment_bytes.clamp(4 << 10, 1 << 30);
        let mut shelf = Shelf::new(directory, options.tag | 1);
        shelf.check_versions()?;
        shelf.tag = find_tag(&shelf)?.unwrap_or(shelf.tag);
        let shelf = Arc::new(shelf);
        let reader = Reader { shelf: shelf.clone() };
        // A process that was killed may have left names that are visible and not durable.
        shelf.sync()?;

        let names = tidy(&shelf, synced)?;
        let tail = Tail::find(&shelf, &names, synced)?;
        let torn_bytes = tail.repair(&shelf)?;
        for damage in &tail.damage {
            reader.set_aside(damage.position.segment())?;
        }

        let last_segment = keep_ready_segments(&shelf, &names, tail.end, segment_bytes)?;
        let mut writer = Writer::new(shelf.clone(), segment_bytes, last_segment);
        if last_segment < tail.end.segment() {
            writer.extend()?;
        }
        let capacity = shelf.segment(tail.end.segment())?.records_end();
        let appender = Appender::new(tail.end, capacity, segment_bytes);
        shelf.close_all();
        Ok(Self { appender, writer, reader, segments: sizes(&shelf)?, torn_bytes, damage: tail.damage })
    }
}

fn segment_names(shelf: &Shelf) -> Result<Vec<FileName>, LogError> {
    let mut names = shelf.list()?;
    names.retain(|name| matches!(name.kind, FileKind::Plain | FileKind::Packed));
    Ok(names)
}

/// The tag of the newest segment that shows one.
fn find_tag(shelf: &Shelf) -> Result<Option<u32>, LogError> {
    for name in segment_names(shelf)?.into_iter().rev() {
        let Some(segment) = shelf.map(name)? else { continue };
        let first_record = segment.any_header_at(FIRST_OFFSET, &mut Vec::new());
        if let Some(tag) = segment.header.map(|header| header.tag).or(first_record.map(|header| header.tag)) {
            return Ok(Some(tag));
        }
    }
    Ok(None)
}

/// Removes what an interrupted pack, extension or recycling left, and names the segments that remain.
fn tidy(shelf: &Shelf, synced: Position) -> Result<Vec<FileName>, LogError> {
    let names = shelf.list()?;
    for &name in &names {
        let leftover = match name.kind {
            FileKind::Partial => true,
            FileKind::Plain if names.binary_search(&FileKind::Packed.of(name.segment)).is_ok() => true,
            // With a known position, the caller retires such a file again, and no header need be read.
            FileKind::Plain if synced == Position::ZERO => {
                shelf.map(name)?.and_then(|old| old.header).is_some_and(|new| new.segment > name.segment)
            }
            _ => false,
        };
        if leftover {
            shelf.remove(name)?;
        }
    }
    segment_names(shelf)
}

/// Keeps the run of sound, empty segments of the right size that follows the end, and gives the last.
fn keep_ready_segments(shelf: &Shelf, names: &[FileName], end: Position, size: u32) -> Result<u32, LogError> {
    let mut last = end.segment() - 1;
    let mut removed = false;
    for &name in names.iter().filter(|name| name.segment >= end.segment()) {
        let segment = shelf.segment(name.segment)?;
        let ready = segment.flaw().is_none() && segment.size() == size && name.segment == last + 1;
        if ready || name.segment == end.segment() {
            last = name.segment;
        } else {
            shelf.remove(name)?;
            removed = true;
        }
    }
    if removed {
        shelf.sync()?;
    }
    Ok(last)
}

fn sizes(shelf: &Shelf) -> Result<Vec<SegmentFile>, LogError> {
    let size = |name| shelf.on("measure", name, |directory, name| directory.open(name)?.size());
    let names = segment_names(shelf)?.into_iter();
    names.map(|name| Ok(SegmentFile { segment: name.segment, bytes: size(name)? })).collect()
}
