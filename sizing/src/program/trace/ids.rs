use std::borrow::Cow;
use std::collections::HashMap;

use super::columns::Column;
use super::error::Cause;
use super::{Reader, TraceError};

pub(super) const MAX_ID_BYTES: usize = 1024;

/// Numbers the different values of a column from 0, so that a row costs the same however long its id.
pub(crate) struct Ids {
    pub(crate) column: Column,
    numbers: HashMap<Box<[u8]>, u32>,
}

impl Ids {
    /// `name` is the value of `--id-column`.
    pub(crate) fn new(reader: &Reader, name: Option<&str>) -> Result<Self, TraceError> {
        Ok(Self { column: reader.id_column(name)?, numbers: HashMap::new() })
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
        let number = u32::try_from(self.numbers.len()).map_err(|_| fail(Cause::TooManyIds))?;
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
