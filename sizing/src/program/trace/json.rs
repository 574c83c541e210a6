//! JSON Lines as a table. The keys of the first objects are its header, a nested one written `outer.inner`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Cause;
use super::layout::SAMPLE_ROWS;
use super::limits::{MAX_BLANK_LINES, MAX_ROW_BYTES};
use super::records::{Record, Rows};

const MAX_DEPTH: usize = 4;
const MAX_KEYS: usize = 1024;
/// An object under a longer key stays one value, since each key within would repeat it.
const MAX_OUTER_KEY_BYTES: usize = 256;

/// A string that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) struct JsonRows<R> {
    input: R,
    /// The column of each key.
    columns: HashMap<String, usize>,
    /// `None` once it has been read.
    header: Option<Record>,
    line: Vec<u8>,
    lines: u64,
}

impl<R: BufRead> JsonRows<R> {
    pub(super) fn new(head: &[u8], input: R) -> Self {
        let (mut columns, mut header) = (HashMap::new(), Record::default());
        for line in head.split(|&byte| byte == b'\n').take(SAMPLE_ROWS) {
            // The real reading reports a bad line.
            let _ = visit(&String::from_utf8_lossy(line), None, 0, &mut |key, _| {
                if columns.len() < MAX_KEYS && !columns.contains_key(key) {
                    columns.insert(key.to_owned(), header.len());
                    header.push(key);
                }
            });
        }
        Self { input, header: (!columns.is_empty()).then_some(header), columns, line: Vec::new(), lines: 0 }
    }
}

impl<R: BufRead> Rows for JsonRows<R> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Cause> {
        record.clear();
        if let Some(header) = self.header.take() {
            *record = header;
            return Ok(true);
        }
        let last_line = self.lines + MAX_BLANK_LINES;
        loop {
            self.line.clear();
            self.lines += 1;
            record.line = self.lines;
            match self.input.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut self.line)? {
                0 => return Ok(false),
                MAX_ROW_BYTES => return Err(Cause::LongRow),
                _ if !self.line.trim_ascii().is_empty() => break,
                _ if self.lines > last_line => return Err(Cause::TooManyBlanks),
                _ => {}
            }
        }
        let line = String::from_utf8_lossy(self.line.trim_ascii_end());
        let mut values = vec![Cow::Borrowed(""); self.columns.len()];
        let mut keep = |key: &str, value| {
            if let Some(&index) = self.columns.get(key) {
                values[index] = value;
            }
        };
        visit(&line, None, 0, &mut keep).map_err(|error| Cause::Json { character: error.column() })?;
        values.iter().for_each(|value| record.push(value));
        Ok(true)
    }
}

/// Numbers stay as they were written: a float would blur a Unix time.
fn visit<'a>(
    object: &'a str,
    outer: Option<&str>,
    depth: usize,
    found: &mut impl FnMut(&str, Cow<'a, str>),
) -> serde_json::Result<()> {
    for (Text(key), value) in serde_json::from_str::<BTreeMap<Text<'a>, &'a RawValue>>(object)? {
        let key = outer.map(|outer| format!("{outer}.{key}")).map_or(key, Cow::Owned);
        match value.get() {
            "null" => found(&key, "".into()),
            text if text.starts_with('"') => found(&key, serde_json::from_str::<Text<'a>>(text)?.0),
            text if text.starts_with('{') && depth < MAX_DEPTH && key.len() <= MAX_OUTER_KEY_BYTES => {
                visit(text, Some(&key), depth + 1, found)?
            }
            text => found(&key, text.into()),
        }
    }
    Ok(())
}
