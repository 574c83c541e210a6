//! A route with its constants blanked. These are stored on disk, so new variants go last.

use serde::{Deserialize, Serialize};

use crate::field::Field;
use crate::topic::levels;
use crate::{Filter, MAX_TOPIC_LEVELS};

/// The most levels in the shape of a prefix.
pub(super) const MAX_PREFIX_LEVELS: u8 = 8;

const _: () = assert!(MAX_TOPIC_LEVELS <= u64::BITS as usize, "a shape has one bit for each level");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Signature {
    pub(super) shape: Shape,
    pub(super) test: Option<Test>,
}

/// A filter with its literal levels blanked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// How many levels there are, not counting `#`.
    pub(super) levels: u8,
    /// Whether `#` follows them.
    pub(super) open: bool,
    /// A bit for each level that is `+`, from the lowest.
    pub(super) wildcards: u64,
}

impl Shape {
    pub(super) fn of(filter: &Filter) -> Self {
        let mut shape = Self { levels: 0, open: false, wildcards: 0 };
        for level in levels(filter.as_str()) {
            if level == b"#" {
                shape.open = true;
            } else {
                shape.wildcards |= u64::from(level == b"+") << shape.levels;
                shape.levels += 1;
            }
        }
        shape
    }

    /// Its leading literal levels and then `#`, which covers all that it does. With no such
    /// levels, that is the catch-all.
    pub(super) fn prefix(self) -> Self {
        let levels = self.levels.min(self.wildcards.trailing_zeros() as u8).min(MAX_PREFIX_LEVELS);
        Self { levels, open: true, wildcards: 0 }
    }

    pub(super) fn fits(self, topic_levels: usize) -> bool {
        let levels = usize::from(self.levels);
        topic_levels == levels || (self.open && topic_levels > levels)
    }
}

/// A comparison with its constant blanked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Test {
    pub(super) kind: TestKind,
    pub(super) field: Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum TestKind {
    Equal,
    /// The field is above a number.
    Lower,
    /// The field is below a number.
    Upper,
}
