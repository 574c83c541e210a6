//! Gives records their positions, and gathers them for group commit.

use std::collections::VecDeque;
use std::mem;

use crate::format::{COMMIT_BYTES, FIRST_OFFSET, RecordHeader, RecordKind};
use crate::{Position, RECORD_OVERHEAD_BYTES};

/// Records that reach the disk with one write and one sync, and survive a crash together or not at all.
#[derive(Debug)]
pub struct Batch {
    pub(crate) start: Position,
    pub(crate) bytes: Vec<u8>,
    end: Position,
}

impl Batch {
    /// Where the next batch begins. Once this one is written, all before that is durable.
    pub fn end(&self) -> Position {
        self.end
    }
}

/// The log's end, in RAM. It does no I/O.
#[derive(Debug)]
pub struct Appender {
    /// Where the open batch begins.
    start: Position,
    open: Vec<u8>,
    closed: VecDeque<Batch>,
    closed_bytes: usize,
    /// A written batch's buffer, kept for the next.
    spare: Vec<u8>,
    /// The size of the open batch's segment, which may date from other options.
    capacity: u32,
    segment_bytes: u32,
}

impl Appender {
    pub(crate) fn new(start: Position, capacity: u32, segment_bytes: u32) -> Self {
        let (open, spare) = (Vec::new(), Vec::new());
        Self { start, open, closed: VecDeque::new(), closed_bytes: 0, spare, capacity, segment_bytes }
    }

    /// Lies past every record appended so far, and before every later one.
    pub fn end(&self) -> Position {
        Position::new(self.start.segment(), self.start.offset() + self.open.len() as u32)
    }

    /// The bytes that wait to be taken.
    pub fn pending_bytes(&self) -> usize {
        self.closed_bytes + self.open.len()
    }

    /// The most that records may take, overhead included, and still share a batch.
    pub fn max_group_bytes(&self) -> usize {
        (self.segment_bytes - FIRST_OFFSET - 2 * COMMIT_BYTES) as usize
    }

    /// The bytes of records, overhead included, that still fit in the present segment.
    pub fn room_bytes(&self) -> usize {
        // One commit closes the batch, and one more must fit to close the segment.
        self.capacity.saturating_sub(self.end().offset() + 2 * COMMIT_BYTES) as usize
    }

    /// Makes the next records, of so many bytes with their overhead, share a batch.
    ///
    /// # Panics
    /// If that is more than [`Self::max_group_bytes`].
    pub fn group(&mut self, bytes: usize) {
        assert!(bytes <= self.max_group_bytes(), "{bytes} bytes of records cannot share a segment");
        if bytes > self.room_bytes() {
            self.close(RecordKind::End);
        }
    }

    /// Appends a record whose body is these parts, end to end.
    ///
    /// # Panics
    /// If the record is larger than [`Self::max_group_bytes`].
    pub fn append(&mut self, parts: &[&[u8]]) -> Position {
        let body_bytes: usize = parts.iter().map(|part| part.len()).sum();
        self.group(RECORD_OVERHEAD_BYTES as usize + body_bytes);
        let position = self.end();
        self.open.extend_from_slice(&RecordHeader::draft(RecordKind::Data, body_bytes as u32));
        parts.iter().for_each(|part| self.open.extend_from_slice(part));
        position
    }

    /// Closes the open batch, if it holds anything, and says where the next begins.
    pub fn commit(&mut self) -> Position {
        if !self.open.is_empty() {
            self.close(RecordKind::Commit);
        }
        self.start
    }

    /// Closes the open batch even if it is empty. Once written, it proves that the batch before it was
    /// synced, so that damage there is not taken for a torn write.
    pub fn vouch(&mut self) {
        self.close(if self.room_bytes() > 0 { RecordKind::Commit } else { RecordKind::End });
    }

    /// Closes the open batch and its segment, so that the next record begins another.
    pub fn close_segment(&mut self) {
        self.close(RecordKind::End);
    }

    /// The next batch to write, unless it leads past the last segment that exists.
    pub fn take(&mut self, last_segment: u32) -> Option<Batch> {
        if self.closed.is_empty() {
            self.commit();
        }
        let batch = self.closed.pop_front_if(|batch| batch.end.segment() <= last_segment)?;
        self.closed_bytes -= batch.bytes.len();
        Some(batch)
    }

    /// Takes back a batch that could not be written, to give it out again first.
    pub fn put_back(&mut self, batch: Batch) {
        self.closed_bytes += batch.bytes.len();
        self.closed.push_front(batch);
    }

    /// Takes back a written batch, for its buffer.
    pub fn reuse(&mut self, mut batch: Batch) {
        batch.bytes.clear();
        self.spare = batch.bytes;
    }

    /// Frees the buffers that hold nothing.
    pub fn shrink(&mut self) {
        self.spare = Vec::new();
        self.open.shrink_to_fit();
    }

    fn close(&mut self, kind: RecordKind) {
        let start = self.start;
        self.open.extend_from_slice(&RecordHeader::draft(kind, 4));
        self.open.extend_from_slice(&start.offset().to_le_bytes());
        self.start = self.end();
        if kind == RecordKind::End {
            self.start = Position::new(start.segment() + 1, FIRST_OFFSET);
            self.capacity = self.segment_bytes;
        }
        let bytes = mem::replace(&mut self.open, mem::take(&mut self.spare));
        self.closed_bytes += bytes.len();
        self.closed.push_back(Batch { start, bytes, end: self.start });
    }
}
