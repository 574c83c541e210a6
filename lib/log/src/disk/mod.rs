//! All that the log asks of a file system, so that a simulated one can stand in.

mod map;
mod os;
mod overlay;
#[cfg(feature = "simulation")]
mod simulated;
mod unmapped;

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use os::{open, open_read_only};
pub use overlay::overlay;
#[cfg(feature = "simulation")]
pub use simulated::{Injury, Lie, SimulatedDisk};
pub(crate) use unmapped::unmapped;

/// A folder of files. A change to its names survives a power cut only after [`sync`](Self::sync).
pub trait Directory: Debug + Send + Sync {
    /// Where it is, for messages.
    fn path(&self) -> &Path;
    /// The names in it, in no order.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a file that exists.
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Renames a file in one step, in place of any of the new name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file a second name.
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a name.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names durable.
    fn sync(&self) -> io::Result<()>;
}

/// An open file. A change to its bytes or size survives a power cut only after [`sync`](Self::sync).
pub trait File: Debug + Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Cuts it, or lengthens it with zeros that may take no space until they are written.
    fn resize(&self, bytes: u64) -> io::Result<()>;
    /// Lengthens it to this size with zeros whose space is claimed at once.
    fn allocate(&self, bytes: u64) -> io::Result<()>;
    /// Fills the buffer from this offset.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes all the bytes at this offset.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes its bytes and size durable.
    fn sync(&self) -> io::Result<()>;
    /// Maps it, at its present size.
    fn map(&self) -> io::Result<Box<dyn Map>>;
}

/// A file in memory. It lends nothing, so that only the thread that copies ever waits for a page.
pub trait Map: Debug + Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Appends so many bytes from this offset to `out`.
    fn copy(&self, offset: usize, bytes: usize, out: &mut Vec<u8>) -> io::Result<()>;
}

/// Whether the error says that there is no room.
pub fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
