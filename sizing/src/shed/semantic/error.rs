use super::MAX_ENTRIES;
use super::entry::{UtilityEntry, Values};
use crate::units::format_number;

/// Why entries do not make a utility table. The text gives the cause and the fix, and
/// [`entry`](Self::entry) lets the caller name the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    /// There are more than [`MAX_ENTRIES`].
    #[error(
        "a utility table holds at most {MAX_ENTRIES} entries, not {0}; merge some, or leave them to \
         the default"
    )]
    TooMany(usize),
    /// A utility is negative, infinite or not a number.
    #[error("{} is not a usable utility; give a finite number, 0 or more", format_number(*.value))]
    #[non_exhaustive]
    Utility {
        /// The entry's index, or `None` for the default.
        entry: Option<usize>,
        /// What was given.
        value: f64,
    },
    /// A range holds no number.
    #[error("the range from {} to {} is empty; make `from` less than `to`", format_number(*.from), format_number(*.to))]
    #[non_exhaustive]
    EmptyRange {
        /// The entry's index.
        entry: usize,
        /// Its low end.
        from: f64,
        /// Its high end.
        to: f64,
    },
    /// Two ranges share some numbers.
    #[error(
        "this range overlaps that of entry {} from {} to {}; let one end where the other starts",
        .earlier + 1, format_number(*.from), format_number(*.to)
    )]
    #[non_exhaustive]
    Overlap {
        /// The later entry's index.
        entry: usize,
        /// The earlier entry's index.
        earlier: usize,
        /// The low end of what they share.
        from: f64,
        /// The high end of what they share.
        to: f64,
    },
    /// Two entries name the same text or truth value.
    #[error("this value is already that of entry {}; give each value once", .earlier + 1)]
    #[non_exhaustive]
    Duplicate {
        /// The later entry's index.
        entry: usize,
        /// The earlier entry's index.
        earlier: usize,
    },
}

impl TableError {
    /// The index of the entry at fault, if one is.
    pub fn entry(&self) -> Option<usize> {
        match *self {
            Self::TooMany(_) => None,
            Self::Utility { entry, .. } => entry,
            Self::EmptyRange { entry, .. } | Self::Overlap { entry, .. } | Self::Duplicate { entry, .. } => {
                Some(entry)
            }
        }
    }
}

pub(super) fn check(entries: &[UtilityEntry], default: f64) -> Result<(), TableError> {
    if entries.len() > MAX_ENTRIES {
        return Err(TableError::TooMany(entries.len()));
    }
    check_utility(None, default)?;
    for (entry, UtilityEntry { values, utility }) in entries.iter().enumerate() {
        check_utility(Some(entry), *utility)?;
        if let Values::Range(from, to) = *values
            && (from..to).is_empty()
        {
            return Err(TableError::EmptyRange { entry, from, to });
        }
        for (earlier, other) in entries[..entry].iter().enumerate() {
            match (values, &other.values) {
                (&Values::Range(a, b), &Values::Range(c, d)) if a < d && c < b => {
                    return Err(TableError::Overlap { entry, earlier, from: a.max(c), to: b.min(d) });
                }
                (this, that) if this == that => return Err(TableError::Duplicate { entry, earlier }),
                _ => {}
            }
        }
    }
    Ok(())
}

fn check_utility(entry: Option<usize>, value: f64) -> Result<(), TableError> {
    if (0.0..f64::INFINITY).contains(&value) { Ok(()) } else { Err(TableError::Utility { entry, value }) }
}
