use super::quantity::MAX_TEXT_BYTES;

/// Why a duration, size or percentile was not understood. The text gives the cause and the fix; the caller
/// adds the flag or key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnitError {
    /// The text does not hold a plain decimal number.
    #[error("{text:?} is not {expected}")]
    #[non_exhaustive]
    Malformed {
        /// What was written.
        text: String,
        /// What to write, with examples.
        expected: &'static str,
    },
    /// The text has this many bytes, which is too many.
    #[error("the value is {0} bytes long; write a number and its unit in at most {MAX_TEXT_BYTES}")]
    TooLong(usize),
    /// The number has a comma, which is a decimal mark to some and a thousands separator to others.
    #[error("{text:?} has a comma; write a point for decimals and no thousands separator")]
    #[non_exhaustive]
    Comma {
        /// What was written.
        text: String,
    },
    /// The quantity is below zero.
    #[error("{text:?} is negative; write it without the minus sign")]
    #[non_exhaustive]
    Negative {
        /// What was written.
        text: String,
    },
    /// A number came without a unit.
    #[error("{number} has no unit; add one, as in \"{number}{}\" or \"{number}{}\"", .examples[0], .examples[1])]
    #[non_exhaustive]
    MissingUnit {
        /// The bare number.
        number: String,
        /// Two likely units.
        examples: [&'static str; 2],
    },
    /// The unit is not one of this quantity's.
    #[error("{unit:?} is not a known unit; use {known}")]
    #[non_exhaustive]
    UnknownUnit {
        /// The unit as written.
        unit: String,
        /// The units to choose from.
        known: &'static str,
    },
    /// The quantity is too large or too fine to represent.
    #[error("{text:?} is out of range; write zero, or a value from {range}")]
    #[non_exhaustive]
    OutOfRange {
        /// What was written.
        text: String,
        /// The values that can be represented.
        range: &'static str,
    },
    /// The value is not a percentile that a finite buffer can meet.
    #[error(
        "{text} is not a usable percentile; write one above 0% and below 100% (twelve nines at most), \
         such as 99, 99.9%, p99 or 0.99"
    )]
    #[non_exhaustive]
    Percentile {
        /// What was written.
        text: String,
    },
    /// A bare 1 is 1% as a percentage and 100% as a fraction.
    #[error("1 could mean 1% or 100%, and no finite buffer covers 100%; write a percentile such as 99%")]
    AmbiguousPercentile,
}
