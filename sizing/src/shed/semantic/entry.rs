/// The value that a message is judged by.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reading<'a> {
    /// A number, looked up among the ranges.
    Number(f64),
    /// Text, matched exactly.
    Text(&'a str),
    /// True or false.
    Bool(bool),
    /// The message has no such value.
    Missing,
}

/// Some values, and the utility of a message that carries one of them.
#[derive(Clone, Debug, PartialEq)]
pub struct UtilityEntry {
    pub(super) values: Values,
    pub(super) utility: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Values {
    /// An open end is infinite.
    Range(f64, f64),
    Text(String),
    Bool(bool),
}

impl UtilityEntry {
    /// The numbers from `from` up to but not including `to`. `None` leaves that end open.
    pub fn range(from: Option<f64>, to: Option<f64>, value: f64) -> Self {
        let values = Values::Range(from.unwrap_or(f64::NEG_INFINITY), to.unwrap_or(f64::INFINITY));
        Self { values, utility: value }
    }

    /// Exactly this text.
    pub fn text(is: String, value: f64) -> Self {
        Self { values: Values::Text(is), utility: value }
    }

    /// This truth value.
    pub fn boolean(is: bool, value: f64) -> Self {
        Self { values: Values::Bool(is), utility: value }
    }

    /// The ends of a range that has both.
    pub(super) fn bounds(&self) -> Option<(f64, f64)> {
        match self.values {
            Values::Range(from, to) if from.is_finite() && to.is_finite() => Some((from, to)),
            _ => None,
        }
    }
}
