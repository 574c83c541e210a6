//! Bytes and names on disk. Every integer is little-endian.

mod name;
mod record;
mod segment;

pub(crate) use name::{FileKind, FileName};
pub use record::RECORD_OVERHEAD_BYTES;
pub(crate) use record::{COMMIT_BYTES, RecordHeader, RecordKind, seal};
pub(crate) use segment::{FIRST_OFFSET, SegmentHeader, VERSION};

/// The words of a header.
fn words<const N: usize>(bytes: &[u8]) -> Option<[u32; N]> {
    let words = bytes.as_chunks().0.first_chunk::<N>()?;
    Some(words.map(u32::from_le_bytes))
}
