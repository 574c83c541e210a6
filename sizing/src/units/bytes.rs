use super::UnitError;
use super::quantity::{Dimension, check_length, trimmed};

const BINARY: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const DECIMAL: [&str; 7] = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];

const SIZE: Dimension = Dimension {
    scale,
    expected: "a size; write a plain number and a unit, such as \"512B\" or \"64MiB\"",
    examples: ["B", "MiB"],
    known: "B, KiB, MiB, GiB or TiB (powers of 1024), or kB, MB, GB or TB (powers of 1000)",
    range: "1B to 15EiB",
};

fn scale(unit: &str) -> Option<u64> {
    let power = |names: [&str; 7]| names.iter().position(|name| name.eq_ignore_ascii_case(unit));
    let binary = power(BINARY).map(|power| 1024u64.pow(power as u32));
    binary.or_else(|| power(DECIMAL).map(|power| 1000u64.pow(power as u32)))
}

/// Reads a size such as `512B`, `64MiB` or `1.5 GB`, to the nearest byte. Units may be in either case.
pub fn parse_bytes(text: &str) -> Result<u64, UnitError> {
    u64::try_from(SIZE.parse_one(text)?).map_err(|_| SIZE.out_of_range(text))
}

/// Reads a bandwidth such as `2Mbit/s`, `2Mbps` or `250kB/s`, as bytes a second.
pub fn parse_bandwidth(text: &str) -> Result<f64, UnitError> {
    check_length(text)?;
    let expected = "a bandwidth; write bits a second, such as \"2Mbit/s\" or \"2Mbps\", or bytes a second, such as \
                    \"250kB/s\"";
    let malformed = || UnitError::Malformed { text: text.to_owned(), expected };
    let amount = text.trim().strip_suffix("/s").or(text.trim().strip_suffix("ps")).ok_or_else(malformed)?;
    // Here, unlike in a size, the case of the b matters: links are sold in bits.
    let bits = ["bits", "bit", "Bit", "b"].into_iter().find_map(|unit| amount.strip_suffix(unit));
    let bytes = match bits {
        Some(number) => parse_bytes(&format!("{number}B")).map(|bits| bits as f64 / 8.0),
        None => parse_bytes(amount).map(|bytes| bytes as f64),
    };
    bytes.map_err(|error| match error {
        UnitError::Comma { .. } => UnitError::Comma { text: text.to_owned() },
        _ => malformed(),
    })
}

/// Writes a size in binary units to one decimal: `512 B`, `4.2 MiB`, `64 MiB`.
pub fn format_bytes(bytes: u64) -> String {
    let (mut value, mut power) = (bytes as f64, 0);
    // Anything larger would round to "1024".
    while value >= 1023.95 {
        value /= 1024.0;
        power += 1;
    }
    format!("{} {}", trimmed(value, 1), BINARY[power])
}
