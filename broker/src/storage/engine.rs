//! Runs redb on a file of the log's directory, so that the same simulated disk can stand under both.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mq_log::FrozenFile;
use mq_log::disk::{self, Directory, File};
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use redb::{
    BackendError, CompactionMode, Database, ReadTransaction, ReadableDatabase, StorageBackend,
    WriteTransaction,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::encode_into;
use crate::manager::io::DiskFault;

pub(super) const FILE_NAME: &str = "store.redb";
const EIO: i32 = 5;
const PARTIAL_NAME: &str = "store.partial";
const COPY_BYTES: usize = 256 << 10;

pub(super) type Stored<T> = Result<T, redb::Error>;

#[derive(Debug)]
struct Backend {
    file: Arc<dyn File>,
    sync_failed: Arc<AtomicBool>,
}

impl Backend {
    fn writable(&self) -> io::Result<&dyn File> {
        match self.sync_failed.load(Ordering::Relaxed) {
            true => Err(io::Error::other("a sync failed earlier")),
            false => Ok(&*self.file),
        }
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        // A page that the disk cannot read is as good as damaged.
        let unreadable = |error: io::Error| match error.raw_os_error() {
            Some(EIO) => io::Error::new(io::ErrorKind::InvalidData, error),
            _ => error,
        };
        Ok(self.file.read_at(offset, out).map_err(unreadable)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        // With its free pages claimed, the file usually has room for a checkpoint when the disk has none.
        let file = self.writable()?;
        if file.size()? >= len || file.allocate(len).is_err() {
            file.resize(len)?;
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.writable()?.sync().inspect_err(|_| self.sync_failed.store(true, Ordering::Relaxed))?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.writable()?.write_at(offset, data)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Read,
    Write,
}

#[derive(Debug)]
pub(super) struct Engine {
    directory: Arc<dyn Directory>,
    file: Arc<dyn File>,
    /// The file's path, for messages.
    place: String,
    cache_bytes: usize,
    /// Absent after an I/O error, which redb gets over only by opening the file again.
    database: RwLock<Option<(Database, Mode)>>,
    sync_failed: Arc<AtomicBool>,
}

impl Engine {
    /// Opens the file, or with `afresh` puts an empty one in its place.
    pub(super) fn open(
        directory: Arc<dyn Directory>,
        cache_bytes: u64,
        afresh: bool,
    ) -> Result<Self, DiskFault> {
        let place = directory.path().join(FILE_NAME).display().to_string();
        let failed = |error| io_fault(&place, &error);
        let (file, is_new) = match directory.open(FILE_NAME) {
            Ok(file) if !afresh => (file, false),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
            _ => (directory.create(PARTIAL_NAME).map_err(failed)?, true),
        };
        let (cache_bytes, database) = (cache_bytes as usize, RwLock::new(None));
        let engine = Self {
            directory,
            file,
            place: place.clone(),
            cache_bytes,
            database,
            sync_failed: Arc::default(),
        };
        if is_new {
            // It gets its name only once it is whole, so that a crash on the way is never taken for damage.
            engine.write(|_| Ok(()))?;
            engine
                .directory
                .rename(PARTIAL_NAME, FILE_NAME)
                .and_then(|()| engine.directory.sync())
                .map_err(failed)?;
        }
        Ok(engine)
    }

    pub(super) fn place(&self) -> &str {
        &self.place
    }

    pub(super) fn file_bytes(&self) -> u64 {
        self.file.size().unwrap_or(0)
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&ReadTransaction) -> Stored<T>) -> Result<T, DiskFault> {
        self.guarded(|| self.with_database(Mode::Read, |database| work(&database.begin_read()?)))
    }

    /// Does the work in one transaction, which is durable when this returns.
    pub(super) fn write<T>(&self, work: impl FnOnce(&WriteTransaction) -> Stored<T>) -> Result<T, DiskFault> {
        self.guarded(|| {
            self.with_database(Mode::Write, |database| {
                let mut transaction = database.begin_write()?;
                // In one phase, damage to the last commit would pass for a torn one, and redb would fall back
                // to a checkpoint whose segments are already retired.
                transaction.set_two_phase_commit(true);
                let result = work(&transaction)?;
                transaction.commit()?;
                Ok(result)
            })
        })
    }

    /// Copies the file to one that has no name, and so goes when it has been read. Nothing may be written meanwhile.
    pub(super) fn freeze(&self) -> Result<FrozenFile, DiskFault> {
        // Opening it again would write.
        let _open = self.database.read();
        let copy = || {
            let (copy, size) = (self.directory.create(PARTIAL_NAME)?, self.file.size()?);
            self.directory.remove(PARTIAL_NAME)?;
            let mut buffer = vec![0; COPY_BYTES];
            for offset in (0..size).step_by(COPY_BYTES) {
                let piece = &mut buffer[..(size - offset).min(COPY_BYTES as u64) as usize];
                self.file.read_at(offset, piece)?;
                copy.write_at(offset, piece)?;
            }
            FrozenFile::new(FILE_NAME.to_owned(), copy)
        };
        copy().map_err(|error| io_fault(&format!("a copy of {}", self.place), &error))
    }

    /// Gives the file's free space back.
    pub(super) fn compact(&self) -> Result<(), DiskFault> {
        self.guarded(|| {
            let mut database = self.database.write();
            database.as_mut().map(|(database, _)| database.compact(CompactionMode::Balanced)).transpose()?;
            Ok(())
        })
    }

    fn with_database<T>(&self, needed: Mode, work: impl FnOnce(&Database) -> Stored<T>) -> Stored<T> {
        let mut slot = self.database.upgradable_read();
        if slot.as_ref().is_none_or(|(_, mode)| *mode < needed) {
            slot.with_upgraded(|slot| {
                *slot = None;
                self.reopen(needed).map(|opened| *slot = Some(opened))
            })?;
        }
        let slot = RwLockUpgradableReadGuard::downgrade(slot);
        work(&slot.as_ref().ok_or(redb::Error::PreviousIo)?.0)
    }

    fn reopen(&self, needed: Mode) -> Stored<(Database, Mode)> {
        match self.open_on(self.file.clone()) {
            // redb writes when it opens a file. On a full disk those writes stay in RAM, so consumers go on.
            Err(redb::Error::Io(error)) if needed == Mode::Read && disk::is_full(&error) => {
                self.backend(self.file.clone()).sync_data().map_err(io::Error::other)?;
                Ok((self.open_on(disk::overlay(self.directory.clone()).open(FILE_NAME)?)?, Mode::Read))
            }
            opened => Ok((opened?, Mode::Write)),
        }
    }

    fn open_on(&self, file: Arc<dyn File>) -> Stored<Database> {
        let mut builder = Database::builder();
        builder.set_cache_size(self.cache_bytes).set_check_integrity_on_open(true);
        Ok(builder.create_with_backend(self.backend(file))?)
    }

    fn backend(&self, file: Arc<dyn File>) -> Backend {
        Backend { file, sync_failed: self.sync_failed.clone() }
    }

    /// The work must be redb's and the decoder's alone, since a panic in it is taken for damage.
    fn guarded<T>(&self, work: impl FnOnce() -> Stored<T>) -> Result<T, DiskFault> {
        // redb trusts pages that it has no cause to check, and may panic on a damaged one.
        let unreadable = |_| Err(redb::Error::Corrupted("a page is unreadable".to_owned()));
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(unreadable).map_err(|error| {
            let database = self.database.write().take();
            drop(catch_unwind(AssertUnwindSafe(|| drop(database))));
            self.fault(&error)
        })
    }

    fn fault(&self, error: &redb::Error) -> DiskFault {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        let place = &self.place;
        match error {
            _ if self.sync_failed.load(Ordering::Relaxed) => {
                DiskFault::Fatal(format!("cannot sync {place}: {error}"))
            }
            redb::Error::Io(error) if !matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof) => {
                io_fault(place, error)
            }
            redb::Error::PreviousIo => DiskFault::Passing(format!("cannot use {place}: {error}")),
            _ => DiskFault::Damaged(format!("{place} is damaged: {error}")),
        }
    }
}

pub(super) fn io_fault(place: &str, error: &io::Error) -> DiskFault {
    let text = format!("cannot use {place}: {error}");
    if disk::is_full(error) { DiskFault::Full(text) } else { DiskFault::Passing(text) }
}

/// Encodes a value with a checksum, since redb checks its own only when it opens the file.
pub(super) fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(super) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Stored<T> {
    let intact =
        bytes.split_last_chunk().filter(|(value, sum)| crc32fast::hash(value) == u32::from_le_bytes(**sum));
    let value = intact.and_then(|(value, _)| postcard::from_bytes(value).ok());
    value.ok_or_else(|| redb::Error::Corrupted("a value's checksum is wrong".to_owned()))
}
