//! A record: five words, then the body.
//!
//! ```text
//! tag | offset | kind (2 bits) and body length (30) | body CRC | CRC of the segment's number and those four
//! ```
//!
//! The tag is the log's own random word. A scan finds its way past damage by it, and a payload cannot pose
//! as a record without it.

use super::words;

/// What a record takes beyond its body.
pub const RECORD_OVERHEAD_BYTES: u32 = 20;
/// What the record that closes a batch takes.
pub(crate) const COMMIT_BYTES: u32 = RECORD_OVERHEAD_BYTES + 4;

const HEADER: usize = RECORD_OVERHEAD_BYTES as usize;
const LENGTH_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKind {
    /// The body is the caller's.
    Data = 1,
    /// Closes a batch. The body is the offset at which the batch began, up to which all was synced.
    Commit = 2,
    /// A commit that also closes its segment.
    End = 3,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordHeader {
    pub tag: u32,
    pub offset: u32,
    pub kind: RecordKind,
    pub body_bytes: u32,
    pub body_crc: u32,
}

impl RecordHeader {
    /// A header with only its kind and length. [`seal`] does the rest, on the thread that writes.
    pub(crate) fn draft(kind: RecordKind, body_bytes: u32) -> [u8; HEADER] {
        let mut header = [0; HEADER];
        header[8..12].copy_from_slice(&((kind as u32) << LENGTH_BITS | body_bytes).to_le_bytes());
        header
    }

    /// Reads a header, if it is intact and belongs to this segment.
    pub(crate) fn parse(segment: u32, bytes: &[u8]) -> Option<Self> {
        let [tag, offset, shape, body_crc, crc] = words(bytes)?;
        let kind = match shape >> LENGTH_BITS {
            1 => RecordKind::Data,
            2 => RecordKind::Commit,
            3 => RecordKind::End,
            _ => return None,
        };
        let header = Self { tag, offset, kind, body_bytes: body_bytes(shape), body_crc };
        (crc == header_crc(segment, bytes)).then_some(header)
    }

    pub(crate) fn total_bytes(&self) -> u32 {
        RECORD_OVERHEAD_BYTES + self.body_bytes
    }
}

/// Completes the headers of drafted records that are to lie from this offset on.
pub(crate) fn seal(tag: u32, segment: u32, mut offset: u32, mut records: &mut [u8]) {
    while let Some([_, _, shape]) = words(records) {
        let (record, rest) = records.split_at_mut(HEADER + body_bytes(shape) as usize);
        let body_crc = crc32fast::hash(&record[HEADER..]);
        record[..16].copy_from_slice([tag, offset, shape, body_crc].map(u32::to_le_bytes).as_flattened());
        let crc = header_crc(segment, record);
        record[16..HEADER].copy_from_slice(&crc.to_le_bytes());
        offset += record.len() as u32;
        records = rest;
    }
}

fn body_bytes(shape: u32) -> u32 {
    shape & ((1 << LENGTH_BITS) - 1)
}

fn header_crc(segment: u32, header: &[u8]) -> u32 {
    let mut covered = [0; HEADER];
    covered[..4].copy_from_slice(&segment.to_le_bytes());
    covered[4..].copy_from_slice(&header[..16]);
    crc32fast::hash(&covered)
}
