//! Reads a text file, in the encodings that editors save.

use std::fs;
use std::io::Read;
use std::path::Path;

use super::ConfigError;

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) fn read(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(ConfigError::at("", format!("cannot read the file: {error}"))),
        Ok(size) if size as u64 > MAX_FILE_BYTES => {
            Err(ConfigError::at("", "the file is over 16 MiB; check its name"))
        }
        Ok(_) => decode(bytes),
    }
}

pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, ConfigError> {
    match bytes[..] {
        [0xff, 0xfe, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            ConfigError::at("", "the text is not UTF-8; save the file in that encoding").on_line(Some(line))
        }),
    }
}

/// Some Windows programs save text so, with a byte order mark.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ConfigError> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| ConfigError::at("", "the UTF-16 text is damaged; save the file again as UTF-8"))
}
