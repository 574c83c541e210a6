//! The values that only a network of managers has.

use mq_sizing::units::{UnitError, parse_bytes, parse_percentile};
use serde::Deserialize;
use toml::Value;

use crate::source::values::{number, quantity};

number!(Count, "a whole number from 1 to 1000000000", |count| (1.0..=1e9).contains(&count)
    && count.fract() == 0.0);
// The library knows the ranges of these.
number!(Factor, "a number, such as 3 or 2.5", |_| true);

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Size(pub(super) u64);

impl TryFrom<Value> for Size {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        parse_bytes(&quantity(value, "size", "512B")?).map(Self).map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Percentile(pub(super) f64);

impl TryFrom<Value> for Percentile {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = match value {
            Value::Float(number) => number.to_string(),
            other => quantity(other, "percentile", "99%")?,
        };
        parse_percentile(&text).map(Self).map_err(|error| error.to_string())
    }
}

/// Bytes a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Bandwidth(pub(super) f64);

impl TryFrom<Value> for Bandwidth {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = quantity(value, "bandwidth", "2Mbit/s")?;
        let unusable = || {
            format!(
                "{text:?} is not a bandwidth; write bits a second, such as \"2Mbit/s\" or \"2Mbps\", or bytes \
                 a second, such as \"250kB/s\""
            )
        };
        let amount =
            text.trim().strip_suffix("/s").or(text.trim().strip_suffix("ps")).ok_or_else(unusable)?;
        // Here, unlike in a size, the case of the b matters: links are sold in bits.
        let bits = ["bits", "bit", "Bit", "b"].into_iter().find_map(|unit| amount.strip_suffix(unit));
        let bytes = match bits {
            Some(number) => parse_bytes(&format!("{number}B")).map(|bits| bits as f64 / 8.0),
            None => parse_bytes(amount).map(|bytes| bytes as f64),
        };
        bytes.map(Self).map_err(|error| match error {
            UnitError::Comma { .. } => UnitError::Comma { text: text.clone() }.to_string(),
            _ => unusable(),
        })
    }
}
