//! Walks the log in order, and finds its way past damage.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::format::{FIRST_OFFSET, FileKind, RecordKind};
use crate::segment::Segment;
use crate::shelf::Shelf;
use crate::{Damage, LogError, Position};

/// The next thing in the log.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Found<'a> {
    /// An intact record: its position and its body.
    Record(Position, &'a [u8]),
    /// The end of a batch. A later scan may start at this position.
    Commit(Position),
    /// Bytes that should be records and are not.
    Damage(Damage),
}

/// A walk through the log, from [`Reader::scan`](crate::Reader::scan).
#[derive(Debug)]
pub struct Scan {
    shelf: Arc<Shelf>,
    ahead: VecDeque<u32>,
    /// The segment being walked, and the next place in it.
    current: Option<(Arc<Segment>, u32)>,
    from: Position,
    to: Position,
    body: Vec<u8>,
}

impl Scan {
    pub(crate) fn new(shelf: Arc<Shelf>, from: Position, to: Position) -> Result<Self, LogError> {
        let mut ahead: Vec<u32> = if from == Position::ZERO {
            // Before a known position, a missing segment was retired and not lost.
            let names = shelf.list()?.into_iter();
            let segments = names.filter(|name| matches!(name.kind, FileKind::Plain | FileKind::Packed));
            segments.map(|name| name.segment).take_while(|&number| number <= to.segment()).collect()
        } else {
            (from.segment()..=to.segment()).collect()
        };
        ahead.dedup();
        Ok(Self { shelf, ahead: ahead.into(), current: None, from, to, body: Vec::new() })
    }

    /// The next record, commit or stretch of damage.
    pub fn advance(&mut self) -> Result<Option<Found<'_>>, LogError> {
        loop {
            let Some((segment, place)) = self.current.take() else {
                let Some(number) = self.ahead.pop_front() else { return Ok(None) };
                match self.enter(number)? {
                    Some(damage) => return Ok(Some(Found::Damage(damage))),
                    None => continue,
                }
            };
            let number = segment.name.segment;
            let finished = match segment.is_packed() {
                true => place >= segment.records_end(),
                false => Position::new(number, place) >= self.to,
            };
            if finished {
                continue;
            }

            self.body.clear();
            let Some(header) = segment.header_at(place, &mut self.body) else {
                let damage = segment.damage(place, "a record's header is unreadable");
                self.current = segment.next_header(place, &mut self.body).map(|(next, _)| (segment, next));
                return Ok(Some(Found::Damage(damage)));
            };
            let next = place.saturating_add(header.total_bytes());
            if header.kind != RecordKind::End {
                self.current = Some((segment.clone(), next));
            }
            return Ok(Some(match header.kind {
                _ if !segment.body_at(place, &header, &mut self.body) => {
                    Found::Damage(segment.damage(header.offset, "a record's checksum is wrong"))
                }
                RecordKind::Data => Found::Record(Position::new(number, header.offset), &self.body),
                RecordKind::Commit => Found::Commit(Position::new(number, next)),
                RecordKind::End => Found::Commit(Position::new(number + 1, FIRST_OFFSET)),
            }));
        }
    }

    /// Moves to a segment, and says what is wrong with its file.
    fn enter(&mut self, number: u32) -> Result<Option<Damage>, LogError> {
        let segment = match self.shelf.segment(number) {
            Err(LogError::Damaged(missing)) => return Ok(Some(missing)),
            present => present?,
        };
        let flaw = segment.flaw();
        self.current = Some((segment, self.from.max(Position::new(number, FIRST_OFFSET)).offset()));
        Ok(flaw)
    }
}
