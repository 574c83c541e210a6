//! Cuts input into lines of bounded length, whichever system wrote it.

use std::io::{BufRead, BufReader, Read};

use mq_sizing::units::format_bytes;

use crate::failure::Failure;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Lines<R> {
    input: BufReader<R>,
    max_bytes: usize,
    number: u64,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R, max_bytes: usize) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), max_bytes, number: 0 }
    }

    /// Whether the next line can be had without waiting.
    pub(super) fn has_line_ready(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    /// The next line's number and its bytes, without the line ending.
    pub(super) fn read(&mut self) -> Result<Option<(u64, Vec<u8>)>, Failure> {
        let mut line = Vec::new();
        let most = self.max_bytes + UTF8_BOM.len() + b"\r\n".len();
        self.input.by_ref().take(most as u64).read_until(b'\n', &mut line).map_err(Failure::Input)?;
        self.number += 1;
        if self.number == 1 {
            if is_utf16(&line) {
                return Err(
                    self.bad("the input is UTF-16; convert it, as with `iconv -f UTF-16 -t UTF-8`".into())
                );
            }
            if line.starts_with(UTF8_BOM) {
                line.drain(..UTF8_BOM.len());
            }
        }
        if line.is_empty() {
            return Ok(None);
        }
        if line.pop_if(|last| *last == b'\n').is_some() {
            line.pop_if(|last| *last == b'\r');
        }
        if line.len() > self.max_bytes {
            let limit = format_bytes(self.max_bytes as u64);
            return Err(self.bad(format!("it is longer than {limit}, which no broker takes; split it")));
        }
        Ok(Some((self.number, line)))
    }

    fn bad(&self, cause: String) -> Failure {
        Failure::BadLine { line: self.number, cause }
    }
}

/// A byte order mark, or ASCII text in which every other byte is zero.
fn is_utf16(line: &[u8]) -> bool {
    let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let (pairs, _) = line.as_chunks::<2>();
    let alternates = |zero: usize| pairs.iter().all(|pair| pair[zero] == 0 && is_text(pair[1 - zero]));
    matches!(pairs.first(), Some(b"\xff\xfe" | b"\xfe\xff"))
        || (pairs.len() > 1 && (alternates(0) || alternates(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(input: impl Read) -> Result<Vec<Vec<u8>>, String> {
        let mut lines = Lines::new(input, 8);
        std::iter::from_fn(|| lines.read().transpose())
            .map(|line| line.map(|(_, bytes)| bytes).map_err(|failure| failure.to_string()))
            .collect()
    }

    #[test]
    fn endings_and_the_byte_order_mark_are_not_payload() {
        let lines = read_all(&b"\xef\xbb\xbf12345678\r\n\n\xff\rb\nlast"[..]).unwrap();
        assert_eq!(lines, [&b"12345678"[..], b"", b"\xff\rb", b"last"]);
        assert!(read_all(UTF8_BOM).unwrap().is_empty());
    }

    #[test]
    fn an_endless_line_is_refused_by_its_number() {
        let error = read_all(b"a\n".chain(std::io::repeat(b'x'))).unwrap_err();
        assert!(error.starts_with("line 2: it is longer than 8 B"), "{error}");
    }

    #[test]
    fn utf16_is_refused_with_or_without_its_mark() {
        for input in [&b"\xff\xfea\0\n\0"[..], b"\xfe\xff\0a", b"a\0b\0\n\0", b"\0a\0\n"] {
            assert!(read_all(input).unwrap_err().contains("UTF-16"));
        }
    }
}
