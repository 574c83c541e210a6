//! A decimal number followed by a unit, read in integers so that `13.11ms` is exact.

use super::UnitError;

/// Decimals past these cannot move a result by one step of the smallest unit.
const MAX_DECIMALS: usize = 18;

/// Far more than any quantity needs. It bounds the work on text from a socket, and the error that quotes it.
pub(super) const MAX_TEXT_BYTES: usize = 256;

pub(super) fn check_length(text: &str) -> Result<(), UnitError> {
    if text.len() > MAX_TEXT_BYTES { Err(UnitError::TooLong(text.len())) } else { Ok(()) }
}

/// One kind of quantity: its units, and the words for its errors.
pub(super) struct Dimension {
    /// How many of the smallest unit a unit holds.
    pub(super) scale: fn(&str) -> Option<u64>,
    pub(super) expected: &'static str,
    pub(super) examples: [&'static str; 2],
    pub(super) known: &'static str,
    pub(super) range: &'static str,
}

impl Dimension {
    /// Reads all of `text` as a single term.
    pub(super) fn parse_one(&self, text: &str) -> Result<u128, UnitError> {
        match self.term(text, text)? {
            (amount, "") => Ok(amount),
            _ => Err(self.malformed(text)),
        }
    }

    /// Reads all of `text` as terms to add, as in `1h30m`.
    pub(super) fn parse_sum(&self, text: &str) -> Result<u128, UnitError> {
        let (mut total, mut rest) = self.term(text, text)?;
        while !rest.is_empty() {
            let (amount, after) = self.term(rest, text)?;
            total = total.checked_add(amount).ok_or_else(|| self.out_of_range(text))?;
            rest = after;
        }
        Ok(total)
    }

    pub(super) fn out_of_range(&self, text: &str) -> UnitError {
        UnitError::OutOfRange { text: text.into(), range: self.range }
    }

    fn malformed(&self, text: &str) -> UnitError {
        UnitError::Malformed { text: text.into(), expected: self.expected }
    }

    /// The amount that `input` starts with, in the smallest unit, and what follows it. Errors quote `text`.
    fn term<'a>(&self, input: &'a str, text: &str) -> Result<(u128, &'a str), UnitError> {
        check_length(text)?;
        let (number, rest) = take(input.trim_start(), |c| c.is_ascii_digit() || c == '.');
        let (unit, rest) = take(rest, char::is_alphabetic);
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));

        if text.trim_start().starts_with('-') {
            return Err(UnitError::Negative { text: text.into() });
        }
        if text.contains(',') {
            return Err(UnitError::Comma { text: text.into() });
        }
        let has_digits = !whole.is_empty() || !decimals.is_empty();
        let has_exponent = unit.eq_ignore_ascii_case("e");
        if !has_digits || has_exponent || decimals.contains('.') || (unit.is_empty() && !rest.is_empty()) {
            return Err(self.malformed(text));
        }
        if unit.is_empty() {
            return Err(UnitError::MissingUnit { number: number.into(), examples: self.examples });
        }
        let scale = (self.scale)(unit)
            .ok_or_else(|| UnitError::UnknownUnit { unit: unit.into(), known: self.known })?;

        // A value that rounds to zero would silently turn a limit or a timeout off.
        let is_zero = number.chars().all(|c| matches!(c, '0' | '.'));
        match multiply(whole, decimals, scale.into()) {
            Some(amount) if amount > 0 || is_zero => Ok((amount, rest)),
            _ => Err(self.out_of_range(text)),
        }
    }
}

/// Splits off the leading characters that match, and drops the spaces after them.
fn take(text: &str, matches: impl Fn(char) -> bool) -> (&str, &str) {
    let (head, rest) = text.split_at(text.find(|c| !matches(c)).unwrap_or(text.len()));
    (head, rest.trim_start())
}

/// `whole.decimals × scale`, to the nearest integer.
fn multiply(whole: &str, decimals: &str, scale: u128) -> Option<u128> {
    let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u128>().ok() };
    let decimals = &decimals[..decimals.len().min(MAX_DECIMALS)];
    let divisor = 10u128.pow(decimals.len() as u32);
    let fraction = (value(decimals)? * scale + divisor / 2) / divisor;
    value(whole)?.checked_mul(scale)?.checked_add(fraction)
}

/// Writes at most `decimals` decimals, without trailing zeros. `decimals` is at least one.
pub(super) fn trimmed(value: f64, decimals: usize) -> String {
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
