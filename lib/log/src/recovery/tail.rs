//! Where the log ends.
//!
//! Only the last batch can be torn, so whatever a later batch follows was synced, and a fault in it is
//! damage. The last commit on disk says where its batch began, and so draws that line.

use std::ops::Range;

use crate::error::SYNC;
use crate::format::{FIRST_OFFSET, FileKind, FileName, RecordKind};
use crate::segment::{SECTOR_BYTES, Segment};
use crate::shelf::Shelf;
use crate::{Damage, LogError, Position};

const REWRITE_BYTES: u32 = 256 << 10;

#[derive(Debug)]
pub(super) struct Tail {
    /// Where the next batch goes.
    pub end: Position,
    pub damage: Vec<Damage>,
    /// What stands, but may be in the page cache alone: a whole last batch, or the end of a damaged segment.
    unproven: Vec<(u32, Range<u32>)>,
    /// What a torn batch left.
    torn: Vec<(u32, Range<u32>)>,
}

/// The last commit of a segment.
struct Commit {
    batch: Range<u32>,
    ends_segment: bool,
}

impl Tail {
    pub(super) fn find(shelf: &Shelf, names: &[FileName], synced: Position) -> Result<Self, LogError> {
        let after_packed =
            names.iter().rfind(|name| name.kind == FileKind::Packed).map(|name| name.segment + 1);
        let first = after_packed.or(names.first().map(|name| name.segment)).unwrap_or(1);
        let floor = match synced {
            Position::ZERO => Position::new(first, FIRST_OFFSET),
            known => known,
        };
        let mut tail = Self { end: floor, damage: Vec::new(), unproven: Vec::new(), torn: Vec::new() };

        for name in names.iter().rev().take_while(|name| name.segment >= floor.segment()) {
            let segment = shelf.segment(name.segment)?;
            let (commit, written) = survey(&segment);
            let (found, last_batch) =
                (commit.is_some(), commit.as_ref().map_or(FIRST_OFFSET, |commit| commit.batch.start));
            if let Some(commit) = commit {
                tail.judge(&segment, commit, written);
            }
            // What could not be read may have been synced, so it is damage, and nothing here is called torn.
            if segment.had_read_error() && (found || written > FIRST_OFFSET) {
                tail.damage.push(segment.damage(FIRST_OFFSET, "the disk cannot read all of the segment"));
                tail.unproven.push((name.segment, last_batch..written));
                tail.end = Position::new(name.segment + 1, FIRST_OFFSET);
                break;
            }
            let kept = tail.end.max(Position::new(name.segment, FIRST_OFFSET));
            if kept.segment() == name.segment && kept.offset() < written {
                tail.torn.push((name.segment, kept.offset()..written));
            }
            if found {
                break;
            }
        }
        if !names.is_empty() || synced != Position::ZERO {
            tail.step_past_broken_segments(shelf, names)?;
        }
        Ok(tail)
    }

    /// Decides whether the last commit's batch stands.
    fn judge(&mut self, segment: &Segment, Commit { batch, ends_segment }: Commit, written: u32) {
        let number = segment.name.segment;
        let start = Position::new(number, batch.start);
        let followed = written > batch.end || !self.torn.is_empty();
        if !followed && start >= self.end {
            if !is_whole(segment, batch.clone()) {
                self.end = start;
                return;
            }
            self.unproven.push((number, batch.clone()));
        }
        self.end = self.end.max(match ends_segment {
            true => Position::new(number + 1, FIRST_OFFSET),
            false => Position::new(number, batch.end),
        });
    }

    /// A segment that is missing or flawed may have held batches, so its positions are never given again.
    fn step_past_broken_segments(&mut self, shelf: &Shelf, names: &[FileName]) -> Result<(), LogError> {
        loop {
            let number = self.end.segment();
            let flaw = match shelf.segment(number) {
                Err(LogError::Damaged(missing)) => Some(missing),
                present => present?.flaw(),
            };
            let Some(flaw) = flaw else { return Ok(()) };
            self.damage.push(flaw);
            self.unproven.extend(self.torn.extract_if(.., |(torn, _)| *torn == number));
            self.end = Position::new(number + 1, FIRST_OFFSET);
            if names.last().is_none_or(|last| last.segment <= number) {
                return Ok(());
            }
        }
    }

    /// Makes the verdict durable, and gives the torn bytes.
    pub(super) fn repair(&self, shelf: &Shelf) -> Result<u64, LogError> {
        // After a failed sync the cache can hold bytes that it will never write, unless they are written again.
        for (number, batch) in &self.unproven {
            let segment = shelf.segment(*number)?;
            rewrite(shelf, *number, batch.clone(), |at, bytes, out| segment.copy(at, bytes, out))?;
        }
        // Left in place, a torn batch's records could line up with a later batch's and come back.
        for (number, torn) in &self.torn {
            rewrite(shelf, *number, torn.clone(), |_, bytes, out| {
                out.resize(bytes as usize, 0);
                true
            })?;
        }
        Ok(self.torn.iter().map(|(_, torn)| torn.len() as u64).sum())
    }
}

/// A segment's last commit, and the end of its last record, whole or not.
fn survey(segment: &Segment) -> (Option<Commit>, u32) {
    let (mut commit, mut written, mut body) = (None, FIRST_OFFSET, Vec::new());
    for (place, header) in segment.headers() {
        written = place.saturating_add(header.total_bytes()).min(segment.size());
        body.clear();
        if header.kind != RecordKind::Data
            && segment.body_at(place, &header, &mut body)
            && let Ok(start) = body[..].try_into().map(u32::from_le_bytes)
        {
            commit = Some(Commit { batch: start..written, ends_segment: header.kind == RecordKind::End });
        }
    }
    (commit, written)
}

fn is_whole(segment: &Segment, mut batch: Range<u32>) -> bool {
    let mut body = Vec::new();
    while !batch.is_empty() {
        body.clear();
        match segment.header_at(batch.start, &mut body) {
            Some(header) if segment.body_at(batch.start, &header, &mut body) => {
                batch.start += header.total_bytes();
            }
            _ => return false,
        }
    }
    true
}

/// Writes and syncs what `fill` gives for a range. Sectors for which it has nothing are left as they are.
fn rewrite(
    shelf: &Shelf,
    number: u32,
    range: Range<u32>,
    fill: impl Fn(u32, u32, &mut Vec<u8>) -> bool,
) -> Result<(), LogError> {
    let name = FileKind::Plain.of(number);
    let file = shelf.on("open", name, |directory, name| directory.open(name))?;
    let mut buffer = Vec::new();
    let mut at = range.start;
    while at < range.end {
        buffer.clear();
        let mut bytes = REWRITE_BYTES.min(range.end - at);
        if !fill(at, bytes, &mut buffer) {
            bytes = bytes.min(SECTOR_BYTES - at % SECTOR_BYTES);
            fill(at, bytes, &mut buffer);
        }
        if !buffer.is_empty() {
            file.write_at(at.into(), &buffer).map_err(|source| shelf.failure("write", name, source))?;
        }
        at += bytes;
    }
    file.sync().map_err(|source| shelf.failure(SYNC, name, source))
}
