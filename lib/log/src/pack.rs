//! Packed segments: a header, the live records as they were written, and a table of their places.

use std::cmp::Ordering;

use crate::disk::File;
use crate::error::SYNC;
use crate::format::{FIRST_OFFSET, FileKind, RecordHeader, SegmentHeader, VERSION};
use crate::reader::locate;
use crate::segment::Segment;
use crate::{LogError, Reader};

const WRITE_BYTES: usize = 256 << 10;

/// Finds a record by bisecting the table.
pub(crate) fn look_up(segment: &Segment, offset: u32, scratch: &mut Vec<u8>) -> Option<(u32, RecordHeader)> {
    let table = segment.header?.records_end;
    let (mut low, mut high) = (0, segment.size().checked_sub(table)? / 4);
    while low < high {
        let middle = low.midpoint(high);
        let start = scratch.len();
        segment.copy(table + 4 * middle, 4, scratch);
        let place = scratch[start..].try_into().map(u32::from_le_bytes);
        scratch.truncate(start);
        let place = place.ok()?;
        let header = segment.header_at(place, scratch)?;
        match header.offset.cmp(&offset) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Some((place, header)),
        }
    }
    None
}

pub(crate) fn pack(reader: &Reader, number: u32, offsets: &[u32]) -> Result<u64, LogError> {
    let shelf = &reader.shelf;
    let partial = FileKind::Partial.of(number);
    let file = shelf.on("create", partial, |directory, name| directory.create(name))?;
    let size = fill(reader, number, offsets, &*file).inspect_err(|_| drop(shelf.remove(partial)))?;

    let packed = FileKind::Packed.of(number).to_string();
    shelf.on("rename", partial, |directory, name| directory.rename(name, &packed))?;
    shelf.sync()?;
    shelf.remove(FileKind::Plain.of(number))?;
    Ok(size)
}

fn fill(reader: &Reader, number: u32, offsets: &[u32], file: &dyn File) -> Result<u64, LogError> {
    let shelf = &reader.shelf;
    let failure = |action| move |source| shelf.failure(action, FileKind::Partial.of(number), source);
    let old = shelf.segment(number)?;
    let (mut buffer, mut table, mut body) = (Vec::new(), Vec::new(), Vec::new());
    let mut written = FIRST_OFFSET;
    for &offset in offsets {
        body.clear();
        let intact =
            locate(&old, offset, &mut body).filter(|(at, header)| old.body_at(*at, header, &mut body));
        let place = written + buffer.len() as u32;
        if intact.is_some_and(|(at, header)| old.copy(at, header.total_bytes(), &mut buffer)) {
            table.extend(place.to_le_bytes());
        } else {
            // Whoever reads this position next finds it missing, and counts the loss.
            reader.set_aside(number)?;
        }
        if buffer.len() >= WRITE_BYTES {
            file.write_at(written.into(), &buffer).map_err(failure("write"))?;
            written += buffer.len() as u32;
            buffer.clear();
        }
    }
    let records_end = written + buffer.len() as u32;
    let file_bytes = records_end + table.len() as u32;
    buffer.extend(table);
    let header = SegmentHeader { version: VERSION, tag: shelf.tag, segment: number, records_end, file_bytes };
    file.write_at(written.into(), &buffer).map_err(failure("write"))?;
    file.write_at(0, &header.encode()).map_err(failure("write"))?;
    file.sync().map_err(failure(SYNC))?;
    Ok(file_bytes.into())
}
