//! A file's name says which segment it is, and in which form.

use std::fmt;
use std::ops::Range;

/// Recovery counts one back and some on from a segment's number. A file with another number is a stranger's.
const NUMBERS: Range<u32> = 1..u32::MAX - 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileKind {
    /// Each record lies at its own offset.
    Plain,
    /// The live records lie end to end, followed by a table of where.
    Packed,
    /// A second name for a segment in which damage was found. Only an operator removes it.
    Damaged,
    /// On its way to becoming a segment.
    Partial,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Plain => "log",
            Self::Packed => "packed",
            Self::Damaged => "damaged",
            Self::Partial => "partial",
        }
    }

    pub(crate) fn of(self, segment: u32) -> FileName {
        FileName { segment, kind: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub segment: u32,
    pub kind: FileKind,
}

impl FileName {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let segment = text.split_once('.')?.0.parse().ok().filter(|segment| NUMBERS.contains(segment))?;
        [FileKind::Plain, FileKind::Packed, FileKind::Damaged, FileKind::Partial]
            .map(|kind| kind.of(segment))
            .into_iter()
            .find(|name| name.to_string() == text)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}.{}", self.segment, self.kind.extension())
    }
}
