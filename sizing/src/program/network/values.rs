//! The values that only a network of managers has.

use mq_sizing::units::{parse_bandwidth, parse_bytes, parse_percentile};
use serde::Deserialize;
use toml::Value;

use crate::program::source::values::{number, quantity};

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
        parse_bandwidth(&quantity(value, "bandwidth", "2Mbit/s")?)
            .map(Self)
            .map_err(|error| error.to_string())
    }
}
