//! The log's directory, and the segments that are open for reading.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Directory, File, Map, unmapped};
use crate::error::SYNC;
use crate::format::{FIRST_OFFSET, FileKind, FileName, SegmentHeader};
use crate::segment::Segment;
use crate::{Damage, LogError, Position};

/// Maps kept open. Each holds page tables, and pages that count as the process's own.
const OPEN_MAPS: usize = 4;
/// Files kept open without a map. Each holds only a descriptor.
const OPEN_FILES: usize = 12;
/// So many reads in a row from one segment pay for mapping it.
const RUN_READS: u32 = 32;

type Opener = fn(Arc<dyn File>) -> io::Result<Box<dyn Map>>;

const MAPPED: Opener = |file| file.map();

/// The most recently used come first.
#[derive(Debug, Default)]
struct Open {
    maps: VecDeque<Arc<Segment>>,
    files: VecDeque<Arc<Segment>>,
    /// The segment that was last read, and how often in a row.
    run: (u32, u32),
}

fn take(open: &mut VecDeque<Arc<Segment>>, number: u32) -> Option<Arc<Segment>> {
    open.iter().position(|segment| segment.name.segment == number).and_then(|at| open.remove(at))
}

/// The directory, as the writer and the readers share it.
#[derive(Debug)]
pub(crate) struct Shelf {
    pub directory: Arc<dyn Directory>,
    pub tag: u32,
    open: Mutex<Open>,
}

impl Shelf {
    pub(crate) fn new(directory: Arc<dyn Directory>, tag: u32) -> Self {
        Self { directory, tag, open: Mutex::default() }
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
        self.close(name.segment);
        Ok(())
    }

    pub(crate) fn retire(&self, segment: u32) -> Result<(), LogError> {
        self.remove(FileKind::Plain.of(segment))?;
        self.remove(FileKind::Packed.of(segment))
    }

    /// Lets go of a file that was replaced, which would otherwise keep its space.
    fn close(&self, segment: u32) {
        let mut open = self.open.lock();
        let closed = [take(&mut open.maps, segment), take(&mut open.files, segment)];
        // The last use of a removed file frees its blocks, and readers are not to wait for that.
        drop((open, closed));
    }

    pub(crate) fn close_all(&self) {
        *self.open.lock() = Open::default();
    }

    /// The segment in its newest form, mapped. One that is missing is damage.
    pub(crate) fn segment(&self, number: u32) -> Result<Arc<Segment>, LogError> {
        self.keep(&mut self.open.lock().maps, OPEN_MAPS, number, MAPPED)
    }

    /// The same for one read. Reads that are scattered over many segments would each pay for a map.
    pub(crate) fn segment_to_read(&self, number: u32) -> Result<Arc<Segment>, LogError> {
        let Open { maps, files, run: (last, reads) } = &mut *self.open.lock();
        (*reads, *last) = (if *last == number { reads.saturating_add(1) } else { 1 }, number);
        if *reads >= RUN_READS || maps.iter().any(|open| open.name.segment == number) {
            take(files, number);
            self.keep(maps, OPEN_MAPS, number, MAPPED)
        } else {
            self.keep(files, OPEN_FILES, number, unmapped)
        }
    }

    fn keep(
        &self,
        open: &mut VecDeque<Arc<Segment>>,
        most: usize,
        number: u32,
        opener: Opener,
    ) -> Result<Arc<Segment>, LogError> {
        let segment = take(open, number).map_or_else(|| self.newest(number, opener).map(Arc::new), Ok)?;
        open.push_front(segment.clone());
        open.truncate(most);
        Ok(segment)
    }

    fn newest(&self, number: u32, opener: Opener) -> Result<Segment, LogError> {
        // Packing may replace the plain file between the first two tries.
        for kind in [FileKind::Packed, FileKind::Plain, FileKind::Packed] {
            if let Some(segment) = self.load(kind.of(number), opener)? {
                return Ok(segment);
            }
        }
        let (path, position) = (self.path(FileKind::Plain.of(number)), Position::new(number, 0));
        Err(Damage { path, position, cause: "the file is missing" }.into())
    }

    pub(crate) fn map(&self, name: FileName) -> Result<Option<Segment>, LogError> {
        self.load(name, MAPPED)
    }

    fn load(&self, name: FileName, opener: Opener) -> Result<Option<Segment>, LogError> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let map = opener(file).map_err(|source| self.failure("map", name, source))?;
        let mut segment = Segment::new(name, self.path(name), self.tag, map);
        self.check_version(name, &segment.read_header()).map(|()| Some(segment))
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
