//! The log's directory, and the records in one mapped segment.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::disk::{Directory, File, Map};
use crate::error::SYNC;
use crate::format::{FIRST_OFFSET, FileKind, FileName, RecordHeader, SegmentHeader};
use crate::{Damage, LogError, Position, RECORD_OVERHEAD_BYTES};

/// Maps kept open. Each holds page tables, and pages that count as the process's own.
const OPEN_MAPS: usize = 4;
/// A search for the next record looks at this much at a time.
const SEARCH_BYTES: u32 = 64 << 10;
pub(crate) const SECTOR_BYTES: u32 = 512;

/// The directory, as the writer and the readers share it.
#[derive(Debug)]
pub(crate) struct Shelf {
    pub directory: Arc<dyn Directory>,
    pub tag: u32,
    /// The most recently used comes first.
    maps: Mutex<VecDeque<Arc<Segment>>>,
}

impl Shelf {
    pub(crate) fn new(directory: Arc<dyn Directory>, tag: u32) -> Self {
        Self { directory, tag, maps: Mutex::default() }
    }

    /// Runs a file operation, and names the file if it fails.
    pub(crate) fn on<T>(
        &self,
        action: &'static str,
        name: FileName,
        operation: impl FnOnce(&dyn Directory, &str) -> io::Result<T>,
    ) -> Result<T, LogError> {
        operation(&*self.directory, &name.to_string()).map_err(|source| self.failure(action, name, source))
    }

    pub(crate) fn failure(&self, action: &'static str, name: FileName, source: io::Error) -> LogError {
        LogError::Io { action, path: self.path(name), source }
    }

    pub(crate) fn path(&self, name: FileName) -> PathBuf {
        self.directory.path().join(name.to_string())
    }

    pub(crate) fn list(&self) -> Result<Vec<FileName>, LogError> {
        let names = self.directory.list().map_err(|source| self.directory_failure("list", source))?;
        let mut names: Vec<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
        names.sort();
        Ok(names)
    }

    pub(crate) fn sync(&self) -> Result<(), LogError> {
        self.directory.sync().map_err(|source| self.directory_failure(SYNC, source))
    }

    fn directory_failure(&self, action: &'static str, source: io::Error) -> LogError {
        LogError::Io { action, path: self.directory.path().into(), source }
    }

    /// Opens a file, unless there is none.
    pub(crate) fn open(&self, name: FileName) -> Result<Option<Arc<dyn File>>, LogError> {
        self.on("open", name, |directory, name| unless_missing(directory.open(name)))
    }

    pub(crate) fn remove(&self, name: FileName) -> Result<(), LogError> {
        self.on("remove", name, |directory, name| unless_missing(directory.remove(name)))?;
        self.unmap(name.segment);
        Ok(())
    }

    pub(crate) fn retire(&self, segment: u32) -> Result<(), LogError> {
        self.remove(FileKind::Plain.of(segment))?;
        self.remove(FileKind::Packed.of(segment))
    }

    /// Drops the map of a file that was replaced, since it would keep the old file's space.
    pub(crate) fn unmap(&self, segment: u32) {
        let mut maps = self.maps.lock();
        let map = maps.iter().position(|open| open.name.segment == segment).and_then(|at| maps.remove(at));
        // The last use of a removed file frees its blocks, and readers are not to wait for that.
        drop((maps, map));
    }

    pub(crate) fn unmap_all(&self) {
        self.maps.lock().clear();
    }

    /// The segment in its newest form. One that is missing is damage.
    pub(crate) fn segment(&self, number: u32) -> Result<Arc<Segment>, LogError> {
        let mut maps = self.maps.lock();
        let open = maps.iter().position(|open| open.name.segment == number).and_then(|at| maps.remove(at));
        let segment = open.map_or_else(|| self.map_newest(number).map(Arc::new), Ok)?;
        maps.push_front(segment.clone());
        maps.truncate(OPEN_MAPS);
        Ok(segment)
    }

    fn map_newest(&self, number: u32) -> Result<Segment, LogError> {
        // Packing may replace the plain file between the first two tries.
        for kind in [FileKind::Packed, FileKind::Plain, FileKind::Packed] {
            if let Some(segment) = self.map(kind.of(number))? {
                return Ok(segment);
            }
        }
        let (path, position) = (self.path(FileKind::Plain.of(number)), Position::new(number, 0));
        Err(Damage { path, position, cause: "the file is missing" }.into())
    }

    pub(crate) fn map(&self, name: FileName) -> Result<Option<Segment>, LogError> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let map = file.map().map_err(|source| self.failure("map", name, source))?;
        let mut segment = Segment {
            name,
            header: None,
            path: self.path(name),
            tag: self.tag,
            map,
            unreadable: AtomicBool::new(false),
        };
        let mut bytes = Vec::new();
        segment.copy(0, FIRST_OFFSET, &mut bytes);
        segment.header = SegmentHeader::parse(&bytes);
        self.check_version(name, &bytes).map(|()| Some(segment))
    }

    /// Reads the header of every file, and changes nothing.
    pub(crate) fn check_versions(&self) -> Result<(), LogError> {
        for name in self.list()?.into_iter().filter(|name| name.kind != FileKind::Damaged) {
            let Some(file) = self.open(name)? else { continue };
            let mut bytes = [0; FIRST_OFFSET as usize];
            // One that cannot be read is damage, which shows where its records are wanted.
            if file.read_at(0, &mut bytes).is_ok() {
                self.check_version(name, &bytes)?;
            }
        }
        Ok(())
    }

    fn check_version(&self, name: FileName, header: &[u8]) -> Result<(), LogError> {
        let later = SegmentHeader::later_version(header);
        later.map_or(Ok(()), |version| Err(LogError::Version { path: self.path(name), version }))
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A mapped segment. A *place* is an offset in its file, which packing makes differ from a record's own.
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
