//! The files of a log that is being written, as a power cut at one position would leave them.

use std::io;
use std::sync::Arc;

use crate::disk::File;
use crate::format::FileKind;
use crate::{LogError, Position, Reader};

/// A file that reads as it was at one moment. It stays readable when its name is removed.
#[derive(Debug)]
pub struct FrozenFile {
    name: String,
    file: Arc<dyn File>,
    bytes: u64,
    /// From here on it was empty.
    written: u64,
    read: u64,
}

impl FrozenFile {
    /// A file that nobody writes to any more.
    pub fn new(name: String, file: Arc<dyn File>) -> io::Result<Self> {
        let bytes = file.size()?;
        Ok(Self { name, file, bytes, written: bytes, read: 0 })
    }

    /// Its name in its directory.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl io::Read for FrozenFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.bytes - self.read).min(buffer.len() as u64);
        let written = self.written.saturating_sub(self.read).min(count);
        self.file.read_at(self.read, &mut buffer[..written as usize])?;
        buffer[written as usize..count as usize].fill(0);
        self.read += count;
        Ok(count as usize)
    }
}

impl Reader {
    /// Opens every segment up to a synced position. No segment may be packed meanwhile, and none may be recycled
    /// until these are read.
    pub fn snapshot(&self, end: Position) -> Result<Vec<FrozenFile>, LogError> {
        let mut files = Vec::new();
        for name in self.shelf.list()? {
            let is_wanted =
                name.segment <= end.segment() && matches!(name.kind, FileKind::Plain | FileKind::Packed);
            // One that has gone since was not needed.
            let Some(file) = is_wanted.then(|| self.shelf.open(name)).transpose()?.flatten() else {
                continue;
            };
            let mut frozen = self.shelf.on("open", name, |_, name| FrozenFile::new(name.to_owned(), file))?;
            if name.segment == end.segment() {
                frozen.written = end.offset().into();
            }
            files.push(frozen);
        }
        Ok(files)
    }
}
