//! The values that selectors work on, and how they compare.

use std::cmp::Ordering;

/// A number of either kind. The two kinds compare exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    /// Reads a number as JSON writes it, which is how `mq put --attr` tells one from text.
    fn from_text(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
        if whole == 0 || (whole > 1 && digits.starts_with('0')) {
            return None;
        }
        match &digits.as_bytes()[whole..] {
            [] => text.parse().ok().map(Self::Int),
            [b'.', b'0'..=b'9', ..] | [b'e' | b'E', ..] => {
                text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float)
            }
            _ => None,
        }
    }

    /// The nearest float. Rounding may make two numbers equal, but never swaps them.
    pub(crate) fn rounded(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// The same number, as an integer if it is one.
    fn canonical(self) -> Self {
        match self {
            Self::Float(float) if compare_mixed(float as i64, float) == Some(Ordering::Equal) => {
                Self::Int(float as i64)
            }
            _ => self,
        }
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(&right)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right),
            (Self::Int(left), Self::Float(right)) => compare_mixed(left, right),
            (Self::Float(left), Self::Int(right)) => compare_mixed(right, left).map(Ordering::reverse),
        }
    }
}

fn compare_mixed(int: i64, float: f64) -> Option<Ordering> {
    // Only a tie can come of rounding, and then the float is whole and fits in 128 bits.
    Some((int as f64).partial_cmp(&float)?.then_with(|| i128::from(int).cmp(&(float as i128))))
}

/// A value that is present. Wherever one may be unknown, it is an `Option` of this.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Number(Number),
    Text(&'a str),
    /// Bytes that are not UTF-8, which compare with nothing.
    Opaque,
}

impl Scalar<'_> {
    pub(crate) fn as_number(self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => Number::from_text(text),
            Self::Bool(_) | Self::Opaque => None,
        }
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(flag),
            Self::Text(text) => text.parse().ok(),
            Self::Number(_) | Self::Opaque => None,
        }
    }

    /// Their order, if they have one. Text is read as a number only when it meets a number.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            _ => self.as_number()?.compare(other.as_number()?),
        }
    }

    pub(crate) fn equals(self, other: Self) -> Option<bool> {
        match (self, other) {
            (Self::Bool(flag), other) | (other, Self::Bool(flag)) => Some(flag == other.as_bool()?),
            _ => self.compare(other).map(Ordering::is_eq),
        }
    }

    /// One form for all the values that [`equals`](Self::equals) could find equal to this.
    pub(crate) fn canonical(self) -> Self {
        match self.as_number() {
            Some(number) => Self::Number(number.canonical()),
            None => self.as_bool().map_or(self, Self::Bool),
        }
    }
}
