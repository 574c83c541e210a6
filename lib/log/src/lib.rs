//! A segmented log that is appended with `pwrite` and read through memory maps.
//!
//! **This crate is a part of `mq-broker` and `mq-client`, and not for applications.** Its items are hidden, and may
//! change in any release. Its files stay readable.
//!
//! [`Log::open`] repairs what a crash left, and gives three parts that may live on three threads:
//!
//! - the [`Appender`] gives records their positions and gathers them into batches, with no I/O;
//! - the [`Writer`] makes each batch durable with one sync, and owns the segment files;
//! - the [`Reader`] reads and checks records, and packs sparse segments.
//!
//! ```
//! use mq_log::{Log, Options, Position, disk};
//!
//! let folder = tempfile::tempdir()?;
//! let options = Options::new(1 << 20, fastrand::u32(..));
//! let mut log = Log::open(disk::open(folder.path())?, &options, Position::ZERO)?;
//!
//! let position = log.appender.append(&[b"passage"]);
//! while let Some(mut batch) = log.appender.take(log.writer.last_segment()) {
//!     log.writer.write(&mut batch)?;
//! }
//!
//! let mut body = Vec::new();
//! log.reader.read(position, &mut body)?;
//! assert_eq!(body, b"passage");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Invariants
//!
//! 1. A position is never given twice, and never changes.
//! 2. A batch is written only once the one before it is synced, so a crash can tear the last one alone.
//!    That batch then survives whole or not at all.
//! 3. A segment has its header and its name on disk before any batch leads into it.
//! 4. A checksum covers the position, so what a recycled segment once held is never taken for a record.
//!
//! `docs/storage.md` has the byte layout, and the verdict on each state that a crash can leave.

#[cfg(not(unix))]
compile_error!("WeirMQ needs a Unix file system, and is tested on Linux");

mod appender;
#[doc(hidden)]
pub mod disk;
mod error;
mod format;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod pack;
mod position;
mod reader;
mod recovery;
mod scan;
mod segment;
mod shelf;
mod snapshot;
mod writer;

#[doc(hidden)]
pub use appender::{Appender, Batch};
#[doc(hidden)]
pub use error::{Damage, LogError};
#[doc(hidden)]
pub use format::RECORD_OVERHEAD_BYTES;
#[doc(hidden)]
pub use position::Position;
#[doc(hidden)]
pub use reader::Reader;
#[doc(hidden)]
pub use recovery::{Log, Options, SegmentFile};
#[doc(hidden)]
pub use scan::{Found, Scan};
#[doc(hidden)]
pub use snapshot::FrozenFile;
#[doc(hidden)]
pub use writer::Writer;
