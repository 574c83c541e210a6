use std::borrow::Cow;
use std::collections::HashMap;

use super::columns::Column;
use super::error::Cause;
use super::limits::{MAX_ID_BYTES, MAX_IDS_BYTES};
use super::{Reader, TraceError};

/// Roughly what an id takes in the table, beyond its text.
const ENTRY_BYTES: usize = 64;

/// Numbers the different values of a column from 0, so that a row costs the same however long its id.
pub(crate) struct Ids {
    pub(crate) column: Column,
    numbers: HashMap<Box<[u8]>, u32>,
    free_bytes: usize,
}

impl Ids {
    /// `name` is the value of `--id-column`.
    pub(crate) fn new(reader: &Reader, name: Option<&str>) -> Result<Self, TraceError> {
        Ok(Self { column: reader.id_column(name)?, numbers: HashMap::new(), free_bytes: MAX_IDS_BYTES })
    }

    /// The number for the id in the row that `reader` is on.
    pub(crate) fn number(&mut self, reader: &Reader) -> Result<u32, TraceError> {
        let id = &*with_plain_spaces(reader.field(&self.column)?);
        if let Some(&number) = self.numbers.get(id) {
            return Ok(number);
        }
        let fail = |cause| reader.error_in_row(Some(&self.column), cause);
        if id.len() > MAX_ID_BYTES {
            return Err(fail(Cause::LongId));
        }
        // Ids that differ only in what could not be decoded would be counted as one.
        if str::from_utf8(id).is_ok_and(|id| id.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(fail(Cause::UndecodedId));
        }
        self.free_bytes =
            self.free_bytes.checked_sub(id.len() + ENTRY_BYTES).ok_or_else(|| fail(Cause::TooManyIds))?;
        let number = self.numbers.len() as u32;
        self.numbers.insert(id.into(), number);
        Ok(number)
    }
}

/// A no-break space, as text copied from a web page has, would make one id two that look the same.
fn with_plain_spaces(id: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(id) {
        Ok(text) if text.contains('\u{a0}') => text.replace('\u{a0}', " ").trim().as_bytes().to_vec().into(),
        _ => id.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::fuzzing::trace_reader;

    #[test]
    fn only_a_new_id_counts_against_the_limit() {
        let mut reader = trace_reader(b"time,id\n1,a\n2,b\n3,a\n4,c\n", "").unwrap();
        let mut ids = Ids { free_bytes: 2 * (1 + ENTRY_BYTES), ..Ids::new(&reader, None).unwrap() };
        let mut next =
            || reader.next_row().and_then(|_| ids.number(&reader)).map_err(|error| error.to_string());
        assert_eq!([next(), next(), next()], [Ok(0), Ok(1), Ok(0)]);
        assert!(next().unwrap_err().contains("line 5, column 2 (\"id\"): the different ids take over"));
    }
}
