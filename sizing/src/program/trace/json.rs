//! JSON Lines as a table. The keys of the first objects are its header, a nested one written `outer.inner`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Cause;
use super::layout::SAMPLE_ROWS;
use super::records::{MAX_RECORD_BYTES, Record, Rows};

const MAX_DEPTH: usize = 4;
const MAX_KEYS: usize = 1024;

/// A string that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) struct JsonRows<R> {
    input: R,
    keys: Vec<String>,
    header_is_read: bool,
    line: Vec<u8>,
    lines: u64,
}

impl<R: BufRead> JsonRows<R> {
    pub(super) fn new(head: &[u8], input: R) -> Self {
        let mut keys = Vec::new();
        for line in head.split(|&byte| byte == b'\n').take(SAMPLE_ROWS) {
            // The real reading reports a bad line.
            let _ = visit(&String::from_utf8_lossy(line), None, 0, &mut |key, _| {
                if keys.len() < MAX_KEYS && !keys.iter().any(|known| known == key) {
                    keys.push(key.to_owned());
                }
            });
        }
        Self { input, header_is_read: keys.is_empty(), keys, line: Vec::new(), lines: 0 }
    }
}

impl<R: BufRead> Rows for JsonRows<R> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Cause> {
        record.clear();
        if !std::mem::replace(&mut self.header_is_read, true) {
            self.keys.iter().for_each(|key| record.push(key));
            return Ok(true);
        }
        loop {
            self.line.clear();
            self.lines += 1;
            record.line = self.lines;
            match self.input.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut self.line)? {
                0 => return Ok(false),
                MAX_RECORD_BYTES => return Err(Cause::LongRow),
                _ if self.line.trim_ascii().is_empty() => {}
                _ => break,
            }
        }
        let line = String::from_utf8_lossy(self.line.trim_ascii_end());
        let mut values = vec![Cow::Borrowed(""); self.keys.len()];
        let mut keep = |key: &str, value| {
            if let Some(index) = self.keys.iter().position(|known| known == key) {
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
            text if text.starts_with('{') && depth < MAX_DEPTH => visit(text, Some(&key), depth + 1, found)?,
            text => found(&key, text.into()),
        }
    }
    Ok(())
}
