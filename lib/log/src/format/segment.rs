//! The eight words that begin a segment.
//!
//! ```text
//! "WEIR" | "LOG\n" | version | tag | segment number | end of the records | file size | CRC of those seven
//! ```
//!
//! A later format must keep the first three words, and may change the rest.

use super::words;

pub(crate) const VERSION: u32 = 1;
/// Where a segment's first record lies.
pub(crate) const FIRST_OFFSET: u32 = 32;

const MAGIC: [u32; 2] = [u32::from_le_bytes(*b"WEIR"), u32::from_le_bytes(*b"LOG\n")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SegmentHeader {
    pub version: u32,
    pub tag: u32,
    pub segment: u32,
    /// In a packed segment, where the table begins. In a plain one, the file's size.
    pub records_end: u32,
    pub file_bytes: u32,
}

impl SegmentHeader {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let Self { version, tag, segment, records_end, file_bytes } = *self;
        let words = [MAGIC[0], MAGIC[1], version, tag, segment, records_end, file_bytes];
        let mut bytes = words.map(u32::to_le_bytes).concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let [weir, log, version, tag, segment, records_end, file_bytes, crc] = words(bytes)?;
        let intact = [weir, log] == MAGIC && crc == crc32fast::hash(&bytes[..28]);
        intact.then_some(Self { version, tag, segment, records_end, file_bytes })
    }

    /// The version of a header that a later release wrote. One of ours with a damaged version is not that.
    pub(crate) fn later_version(bytes: &[u8]) -> Option<u32> {
        let [weir, log, version] = words(bytes)?;
        let as_ours = || [&bytes[..8], &VERSION.to_le_bytes(), &bytes[12..]].concat();
        let is_later = match Self::parse(bytes) {
            Some(_) => version != VERSION,
            None => (VERSION + 1..256).contains(&version) && Self::parse(&as_ours()).is_none(),
        };
        ([weir, log] == MAGIC && is_later).then_some(version)
    }
}
