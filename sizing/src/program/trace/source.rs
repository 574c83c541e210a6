//! From bytes to rows: unpacks the bytes, and tells the format by its content, as a pipe has no name.

use std::io::{self, BufReader, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};

use super::error::Cause;
use super::json::JsonRows;
use super::limits::MAX_ROW_BYTES;
use super::records::{Records, Rows};
use super::{Flags, separator, workbook};
use crate::program::input::Input;

/// Enough for a header and a row of the greatest length.
const HEAD_BYTES: u64 = 2 * MAX_ROW_BYTES as u64;
/// A smaller file is read before a bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 8 << 20;

type Bytes = Box<dyn Read>;

pub(super) struct Source {
    pub(super) rows: Box<dyn Rows>,
    /// Between fields, in a table of text.
    pub(super) separator: Option<u8>,
    pub(super) sheet: Option<String>,
}

impl Source {
    pub(super) fn new(bytes: Bytes, flags: &Flags) -> Result<Self, Cause> {
        let (mut head, mut bytes) = peek(bytes)?;
        if head.starts_with(&[0x1f, 0x8b]) {
            (head, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)))?;
        }
        if head.starts_with(b"PK\x03\x04") {
            let (sheet, rows) = workbook::read(bytes, flags)?;
            return Ok(Self { rows: Box::new(rows.into_iter()), separator: None, sheet: Some(sheet) });
        }
        refuse_other_formats(&head)?;

        // UTF-8 passes through unchecked, so that a stray byte in a column that is not used does no harm.
        let encoding = Some(flags.encoding.unwrap_or_else(|| encoding_of(&head))).filter(|&own| own != UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let (head, text) = peek(Box::new(decoder.build(bytes)))?;
        let text = BufReader::with_capacity(1 << 16, text);
        let (rows, separator): (Box<dyn Rows>, _) = match head.trim_ascii_start() {
            start if start.split(|&byte| byte == b'\n').take(2).any(|line| line.starts_with(b"{")) => {
                (Box::new(JsonRows::new(&head, text)), None)
            }
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
                let fix = "write an object on each line, as jq -c '.[]' does";
                return Err(Cause::OtherFormat { kind: "a JSON array", fix });
            }
            start if start.iter().take(16).any(|&byte| byte == 0) => {
                let fix = "save it as CSV, or give --encoding utf-16le";
                return Err(Cause::OtherFormat { kind: "binary, or UTF-16 without a byte-order mark", fix });
            }
            _ => {
                let separator = separator::of(&head, flags);
                (Box::new(Records::new(text, separator)), Some(separator))
            }
        };
        Ok(Self { rows, separator, sheet: None })
    }
}

/// The bar shows only on a terminal, and clears itself when dropped.
pub(super) fn with_progress(input: Input) -> Bytes {
    let (bar, template) = match input.length {
        Some(..PROGRESS_FROM_BYTES) => (ProgressBar::hidden(), ""),
        Some(length) => (ProgressBar::new(length), "reading {wide_bar} {bytes} of {total_bytes}"),
        None => (ProgressBar::no_length(), "reading {bytes}"),
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    Box::new(bar.wrap_read(input.bytes))
}

/// The start of a stream, and the whole of it.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

fn encoding_of(head: &[u8]) -> &'static Encoding {
    // The detector is slow, and the head may end inside a character.
    if str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none()) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, false);
    // A header is little to go on, so doubt is settled in favour of GBK.
    detector.guess(Some(b"cn"), Utf8Detection::Allow)
}

fn refuse_other_formats(head: &[u8]) -> Result<(), Cause> {
    let (kind, fix) = match head {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an old or encrypted workbook", "save it as plain xlsx, or as CSV"),
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("compressed, but not by gzip", "unpack it into --trace -"),
        _ => return Ok(()),
    };
    Err(Cause::OtherFormat { kind, fix })
}
