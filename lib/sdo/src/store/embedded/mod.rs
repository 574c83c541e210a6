//! A store in one redb file. Its table `mq-sdo` holds the format, which a later one must keep, and `objects` the rest.

use std::fs::File;
use std::io::ErrorKind::{InvalidData, UnexpectedEof};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{RwLock, RwLockWriteGuard};
use redb::{Database, ReadableDatabase, Table, TableDefinition, TableError, WriteTransaction};

use super::{FORMAT, Reply, Store, StoreError, check_batch, check_format};

const LABEL: TableDefinition<&str, u32> = TableDefinition::new("mq-sdo");
const OBJECTS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("objects");
const MAX_VALUE_BYTES: usize = 1 << 30;

type Stored<T> = Result<T, redb::Error>;

/// A store in one file, which it locks while it is connected.
#[derive(Debug)]
pub struct EmbeddedStore(Arc<Engine>);

impl EmbeddedStore {
    /// The size of the cache, unless [`Self::with_cache`] sets another.
    pub const DEFAULT_CACHE_BYTES: usize = 4 << 20;

    /// The store in this file. Connecting creates the file and its folder if they are missing.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::with_cache(path, Self::DEFAULT_CACHE_BYTES)
    }

    /// As [`Self::new`], keeping at most so many bytes of the file in RAM.
    pub fn with_cache(path: impl Into<PathBuf>, cache_bytes: usize) -> Self {
        Self(Arc::new(Engine { path: path.into(), cache_bytes, link: RwLock::new(Link::Closed) }))
    }

    fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine) -> Stored<T> + Send + 'static,
    ) -> Reply<'_, T> {
        Box::pin(async move {
            let engine = self.0.clone();
            let done = tokio::task::spawn_blocking(move || engine.guarded(work)).await;
            done.unwrap_or(Err(StoreError::NotConnected))
        })
    }
}

impl Store for EmbeddedStore {
    fn connect(&self) -> Reply<'_, ()> {
        Box::pin(async move {
            check_format(self.0.path.display().to_string(), self.blocking(Engine::connect).await?)
        })
    }

    fn close(&self) -> Reply<'_, ()> {
        self.blocking(|engine| match std::mem::replace(&mut *engine.link.write(), Link::Closed) {
            Link::Open(database) => Ok(database.close()?),
            Link::Closed | Link::Broken => Ok(()),
        })
    }

    fn store(&self, batch: Vec<(String, Vec<u8>)>) -> Reply<'_, ()> {
        Box::pin(async move {
            check_batch(&batch, MAX_VALUE_BYTES)?;
            let insert = move |table: &mut Table<&[u8], &[u8]>| {
                batch.iter().try_for_each(|(key, value)| table.insert(key.as_bytes(), &value[..]).map(drop))
            };
            self.blocking(|engine| engine.with_database(|database| write(database, insert))).await
        })
    }

    fn load<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        let key = key.to_owned();
        self.blocking(move |engine| {
            engine.with_database(|database| {
                let table = database.begin_read()?.open_table(OBJECTS)?;
                Ok(table.get_owned(key.as_bytes())?.map(|value| value.value().to_vec()))
            })
        })
    }

    fn remove(&self, keys: Vec<String>) -> Reply<'_, ()> {
        let remove = move |table: &mut Table<&[u8], &[u8]>| {
            keys.iter().try_for_each(|key| table.remove(key.as_bytes()).map(drop))
        };
        self.blocking(|engine| engine.with_database(|database| write(database, remove)))
    }

    fn max_value_bytes(&self) -> usize {
        MAX_VALUE_BYTES
    }
}

#[derive(Debug)]
enum Link {
    Closed,
    Open(Database),
    /// After an I/O error, which redb gets over only by opening the file again.
    Broken,
}

#[derive(Debug)]
struct Engine {
    path: PathBuf,
    cache_bytes: usize,
    link: RwLock<Link>,
}

impl Engine {
    /// Gives the file's format, and connects only if that is this release's.
    fn connect(&self) -> Stored<Option<u32>> {
        let mut link = self.link.write();
        if let Link::Closed = *link {
            // Opening it for writing changes it. That alone says why it cannot be read, or recovers it from a crash.
            let found = Database::builder().open_read_only(&self.path).map(|database| format_of(&database));
            if let Ok(Ok(format)) = found
                && format != Some(FORMAT)
            {
                return Ok(format);
            }
            let folder =
                self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let database = self.builder().create(&self.path)?;
            match format_of(&database)? {
                Some(FORMAT) => label(&database)?,
                other => return Ok(other),
            }
            if cfg!(unix) {
                File::open(folder)?.sync_all()?;
            }
            *link = Link::Open(database);
        }
        drop(link);
        self.with_database(|_| Ok(Some(FORMAT)))
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Stored<T>) -> Stored<T> {
        let mut link = self.link.read();
        if let Link::Broken = *link {
            drop(link);
            let mut broken = self.link.write();
            if let Link::Broken = *broken {
                // Never created anew: a file that went missing must not pass for an empty store.
                *broken = Link::Open(self.builder().open(&self.path)?);
            }
            link = RwLockWriteGuard::downgrade(broken);
        }
        match &*link {
            Link::Open(database) => work(database),
            Link::Closed | Link::Broken => Err(redb::Error::DatabaseClosed),
        }
    }

    fn builder(&self) -> redb::Builder {
        let mut builder = Database::builder();
        // Unchecked, a damaged key would make its object look absent.
        builder.set_cache_size(self.cache_bytes).set_check_integrity_on_open(true);
        builder
    }

    fn guarded<T>(&self, work: impl FnOnce(&Self) -> Stored<T>) -> Result<T, StoreError> {
        // redb trusts pages that it has no cause to check, and may panic on a damaged one.
        let unreadable = |_| Err(redb::Error::Corrupted("a page is unreadable".to_owned()));
        catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(unreadable).map_err(|error| {
            let mut link = self.link.write();
            if let Link::Open(_) = *link {
                let database = std::mem::replace(&mut *link, Link::Broken);
                drop(catch_unwind(AssertUnwindSafe(|| drop(database))));
            }
            let (place, cause) = (self.path.display().to_string(), error.to_string());
            match error {
                redb::Error::DatabaseClosed => StoreError::NotConnected,
                redb::Error::Corrupted(cause) => StoreError::Damaged { place, cause },
                redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                    StoreError::Damaged { place, cause }
                }
                _ => StoreError::Unavailable { place, cause },
            }
        })
    }
}

/// A file with no tables is a new store, and one with tables and no label is another program's.
fn format_of(database: &impl ReadableDatabase) -> Stored<Option<u32>> {
    let transaction = database.begin_read()?;
    match transaction.open_table(LABEL) {
        Err(TableError::TableDoesNotExist(_)) => {
            Ok(transaction.list_tables()?.next().is_none().then_some(FORMAT))
        }
        label => Ok(label?.get_owned("format")?.map(|format| format.value())),
    }
}

fn label(database: &Database) -> Stored<()> {
    let transaction = begin(database)?;
    transaction.open_table(LABEL)?.insert("format", FORMAT)?;
    transaction.open_table(OBJECTS)?;
    Ok(transaction.commit()?)
}

fn write(database: &Database, work: impl FnOnce(&mut Table<&[u8], &[u8]>) -> redb::Result) -> Stored<()> {
    let transaction = begin(database)?;
    work(&mut transaction.open_table(OBJECTS)?)?;
    Ok(transaction.commit()?)
}

fn begin(database: &Database) -> Stored<WriteTransaction> {
    let mut transaction = database.begin_write()?;
    // Nothing then refers to pages whose sync failed, so it is safe to go on after one.
    transaction.set_two_phase_commit(true);
    Ok(transaction)
}

#[cfg(test)]
mod tests;
