//! Quantities as a configuration file spells them.

use std::time::Duration;

use mq_sizing::units;
use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

/// A quantity that is read from one TOML value.
pub(super) trait Quantity: Sized {
    fn read(value: &Value) -> Result<Self, String>;

    fn is_zero(&self) -> bool;
}

/// A quantity that may be zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Any<T>(pub(super) T);

/// A quantity above zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Positive<T>(pub(super) T);

/// A quantity above zero, or `"unlimited"`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limit<T>(pub(super) Option<T>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Size(pub(super) u64);

/// Bytes a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bandwidth(pub(super) u64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Percentile(pub(super) f64);

impl<'de, T: Quantity> Deserialize<'de> for Any<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(&Value::deserialize(input)?).map(Self).map_err(D::Error::custom)
    }
}

impl<'de, T: Quantity> Deserialize<'de> for Positive<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Any::<T>::deserialize(input)? {
            Any(zero) if zero.is_zero() => {
                Err(D::Error::custom("this cannot be zero; give more, or omit it"))
            }
            Any(quantity) => Ok(Self(quantity)),
        }
    }
}

impl<'de, T: Quantity> Deserialize<'de> for Limit<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        if value.as_str() == Some("unlimited") {
            return Ok(Self(None));
        }
        let cause = match T::read(&value) {
            Ok(quantity) if !quantity.is_zero() => return Ok(Self(Some(quantity))),
            Err(cause) if value.as_integer() != Some(0) => cause,
            _ => "a limit cannot be zero".to_owned(),
        };
        Err(D::Error::custom(format!("{cause}; to lift the limit, write \"unlimited\"")))
    }
}

impl Quantity for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        let count = value.as_integer().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| "this must be a whole number with no sign or quotes, such as 1000".to_owned())
    }

    fn is_zero(&self) -> bool {
        *self == 0
    }
}

impl Quantity for Size {
    fn read(value: &Value) -> Result<Self, String> {
        units::parse_bytes(&text(value, "\"256MiB\"")?).map(Self).map_err(|error| error.to_string())
    }

    fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

impl Quantity for Bandwidth {
    fn read(value: &Value) -> Result<Self, String> {
        let bytes = units::parse_bandwidth(&text(value, "\"2Mbit/s\"")?);
        bytes.map(|bytes| Self(bytes as u64)).map_err(|error| error.to_string())
    }

    fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

impl Quantity for Duration {
    fn read(value: &Value) -> Result<Self, String> {
        units::parse_duration(&text(value, "\"5s\"")?).map_err(|error| error.to_string())
    }

    fn is_zero(&self) -> bool {
        Duration::is_zero(self)
    }
}

impl Quantity for Percentile {
    fn read(value: &Value) -> Result<Self, String> {
        units::parse_percentile(&text(value, "99")?).map(Self).map_err(|error| error.to_string())
    }

    fn is_zero(&self) -> bool {
        self.0 == 0.0
    }
}

/// A bare number becomes text too, so that the error about it can suggest a unit.
fn text(value: &Value, example: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => {
            Err(format!("a TOML {} does not belong here; write a value such as {example}", other.type_str()))
        }
    }
}
