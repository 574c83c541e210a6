//! Where inactive objects live.

#[cfg(feature = "embedded")]
mod embedded;
mod error;
#[cfg(feature = "mysql")]
mod mysql;

use std::pin::Pin;
use std::sync::Arc;

#[cfg(feature = "embedded")]
pub use self::embedded::EmbeddedStore;
pub use self::error::StoreError;
#[cfg(feature = "mysql")]
pub use self::mysql::MySqlStore;

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 512;

/// What a store's methods return: `Box::pin(async move { .. })`.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Keeps values under keys, which it compares byte by byte.
///
/// A container runs loads in parallel, and one write at a time. It relies on three things:
///
/// 1. A write that succeeded is durable, and every later load sees it.
/// 2. A write that failed took effect whole or not at all, and never does so after a later write to its keys.
/// 3. Every call ends, and after a failure a later call tries afresh.
pub trait Store: Send + Sync + 'static {
    /// Opens the store, and creates it if it is new. Called again, it checks that the store answers.
    fn connect(&self) -> Reply<'_, ()>;

    /// Lets go of files and connections. Other calls then fail until the next [`Self::connect`].
    fn close(&self) -> Reply<'_, ()>;

    /// Writes these values under these keys, in one transaction.
    fn store(&self, batch: Vec<(String, Vec<u8>)>) -> Reply<'_, ()>;

    /// Reads a value. `None` means that there is none, never that it could not be read.
    fn load<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Vec<u8>>>;

    /// Deletes the values of these keys, if they have any, in one transaction.
    fn remove(&self, keys: Vec<String>) -> Reply<'_, ()>;

    /// The largest value that it takes. A container holds a larger one back, so that it spoils no batch.
    fn max_value_bytes(&self) -> usize {
        usize::MAX
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn connect(&self) -> Reply<'_, ()> {
        (**self).connect()
    }

    fn close(&self) -> Reply<'_, ()> {
        (**self).close()
    }

    fn store(&self, batch: Vec<(String, Vec<u8>)>) -> Reply<'_, ()> {
        (**self).store(batch)
    }

    fn load<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        (**self).load(key)
    }

    fn remove(&self, keys: Vec<String>) -> Reply<'_, ()> {
        (**self).remove(keys)
    }

    fn max_value_bytes(&self) -> usize {
        (**self).max_value_bytes()
    }
}

/// The store at a `mysql://` or `mariadb://` URL, or else in the file at this path. It is not yet connected.
pub fn at(location: &str) -> Result<Arc<dyn Store>, StoreError> {
    let invalid = |cause: &str| Err(StoreError::Invalid(cause.to_owned()));
    match location.split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "embedded")]
        None => Ok(Arc::new(EmbeddedStore::new(location))),
        #[cfg(not(feature = "embedded"))]
        None => invalid("a store in a file needs mq-sdo's feature `embedded`"),
        #[cfg(feature = "mysql")]
        Some("mysql" | "mariadb") => Ok(Arc::new(MySqlStore::new(location)?)),
        #[cfg(not(feature = "mysql"))]
        Some("mysql" | "mariadb") => invalid("a MySQL store needs mq-sdo's feature `mysql`"),
        Some(_) => invalid("a store is a file's path, or a URL that starts with mysql:// or mariadb://"),
    }
}

/// The format of a store's file or table. Each object in it has its own.
#[cfg(any(feature = "embedded", feature = "mysql"))]
const FORMAT: u32 = 1;

/// `format` is what a store says that it is in, or `None` if it holds something else.
#[cfg(any(feature = "embedded", feature = "mysql"))]
fn check_format(place: String, format: Option<u32>) -> Result<(), StoreError> {
    match format {
        Some(FORMAT) => Ok(()),
        Some(format) => Err(StoreError::LaterFormat { place, format }),
        None => Err(StoreError::Invalid(format!("{place} was not made for objects; name another"))),
    }
}

#[cfg(any(feature = "embedded", feature = "mysql"))]
fn check_batch(batch: &[(String, Vec<u8>)], max_value_bytes: usize) -> Result<(), StoreError> {
    for (key, value) in batch {
        for (what, bytes, limit) in
            [("key", key.len(), MAX_KEY_BYTES), ("value", value.len(), max_value_bytes)]
        {
            if bytes > limit {
                return Err(StoreError::TooLarge { what, bytes, limit });
            }
        }
    }
    Ok(())
}
