//! The records in one segment.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::disk::Map;
use crate::format::{FIRST_OFFSET, FileKind, FileName, RecordHeader, SegmentHeader};
use crate::{Damage, Position, RECORD_OVERHEAD_BYTES};

/// A search for the next record looks at this much at a time.
const SEARCH_BYTES: u32 = 64 << 10;
pub(crate) const SECTOR_BYTES: u32 = 512;

/// An open segment. A *place* is an offset in its file, which packing makes differ from a record's own.
#[derive(Debug)]
pub(crate) struct Segment {
    pub name: FileName,
    /// Absent if it is damaged, which does not keep the records from being read.
    pub header: Option<SegmentHeader>,
    path: PathBuf,
    tag: u32,
    map: Box<dyn Map>,
    /// Whether the disk has failed to read some of it.
    unreadable: AtomicBool,
}

impl Segment {
    pub(crate) fn new(name: FileName, path: PathBuf, tag: u32, map: Box<dyn Map>) -> Self {
        Self { name, header: None, path, tag, map, unreadable: AtomicBool::new(false) }
    }

    /// Reads the header, and gives its bytes.
    pub(crate) fn read_header(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.copy(0, FIRST_OFFSET, &mut bytes);
        self.header = SegmentHeader::parse(&bytes);
        bytes
    }

    pub(crate) fn size(&self) -> u32 {
        self.map.size().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_packed(&self) -> bool {
        self.name.kind == FileKind::Packed
    }

    pub(crate) fn records_end(&self) -> u32 {
        self.header.map_or(u32::MAX, |header| header.records_end).min(self.size())
    }

    pub(crate) fn damage(&self, offset: u32, cause: &'static str) -> Damage {
        Damage { path: self.path.clone(), position: Position::new(self.name.segment, offset), cause }
    }

    /// What is wrong with the file as a whole.
    pub(crate) fn flaw(&self) -> Option<Damage> {
        match self.header.filter(|header| header.segment == self.name.segment) {
            None => Some(self.damage(0, "the segment's header is unreadable")),
            Some(header) if self.size() < header.file_bytes => {
                Some(self.damage(self.size(), "the file is cut short"))
            }
            Some(_) => None,
        }
    }

    /// Appends bytes to `out`, if they are there and the disk can read them.
    pub(crate) fn copy(&self, place: u32, bytes: u32, out: &mut Vec<u8>) -> bool {
        let copied = self.map.copy(place as usize, bytes as usize, out).is_ok();
        if !copied && place.checked_add(bytes).is_some_and(|end| end <= self.size()) {
            self.unreadable.store(true, Ordering::Relaxed);
        }
        copied
    }

    pub(crate) fn had_read_error(&self) -> bool {
        self.unreadable.load(Ordering::Relaxed)
    }

    /// As [`Self::copy`], with zeros for the sectors that the disk cannot read.
    fn copy_what_is_readable(&self, place: u32, bytes: u32, out: &mut Vec<u8>) {
        if self.copy(place, bytes, out) {
            return;
        }
        let (mut at, end) = (place, place + bytes);
        while at < end {
            let piece = (SECTOR_BYTES - at % SECTOR_BYTES).min(end - at);
            if !self.copy(at, piece, out) {
                out.resize(out.len() + piece as usize, 0);
            }
            at += piece;
        }
    }

    /// The header of the record at this place, whichever log wrote it. `scratch` is left as it was.
    pub(crate) fn any_header_at(&self, place: u32, scratch: &mut Vec<u8>) -> Option<RecordHeader> {
        let start = scratch.len();
        self.copy(place, RECORD_OVERHEAD_BYTES, scratch);
        let header = RecordHeader::parse(self.name.segment, &scratch[start..]);
        scratch.truncate(start);
        header.filter(|header| self.is_packed() || header.offset == place)
    }

    pub(crate) fn header_at(&self, place: u32, scratch: &mut Vec<u8>) -> Option<RecordHeader> {
        self.any_header_at(place, scratch).filter(|header| header.tag == self.tag)
    }

    /// Appends the record's body to `out`, if it is intact.
    pub(crate) fn body_at(&self, place: u32, header: &RecordHeader, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let intact = self.copy(place + RECORD_OVERHEAD_BYTES, header.body_bytes, out)
            && crc32fast::hash(&out[start..]) == header.body_crc;
        if !intact {
            out.truncate(start);
        }
        intact
    }

    /// The first intact header at or after this place.
    pub(crate) fn next_header(&self, mut from: u32, scratch: &mut Vec<u8>) -> Option<(u32, RecordHeader)> {
        if let Some(header) = self.header_at(from, scratch) {
            return Some((from, header));
        }
        let tag = self.tag.to_le_bytes();
        let mut window = Vec::new();
        while from < self.records_end() {
            window.clear();
            let bytes = (SEARCH_BYTES + tag.len() as u32).min(self.records_end() - from);
            self.copy_what_is_readable(from, bytes, &mut window);
            let mut searched = 0;
            while let Some(at) = memchr::memmem::find(&window[searched..], &tag) {
                let place = from + (searched + at) as u32;
                if let Some(header) = self.header_at(place, scratch) {
                    return Some((place, header));
                }
                searched += at + 1;
            }
            from = from.saturating_add(SEARCH_BYTES);
        }
        None
    }

    /// Every intact header, with its place.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (u32, RecordHeader)> {
        let (mut from, mut scratch) = (FIRST_OFFSET, Vec::new());
        std::iter::from_fn(move || {
            let (place, header) = self.next_header(from, &mut scratch)?;
            from = place.saturating_add(header.total_bytes());
            Some((place, header))
        })
    }
}
