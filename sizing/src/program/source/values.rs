//! Values that check themselves as they are read, so that the parser reports a mistake at its place.

use std::fmt::{self, Formatter};
use std::time::Duration;

use mq_sizing::units::{format_number, parse_duration};
use serde::de::{self, Visitor};

const MAX_NAME_CHARACTERS: usize = 64;

/// Declares a number that must pass a test, with the words for what passes.
macro_rules! number {
    ($name:ident, $expected:literal, $test:expr) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name(pub(crate) f64);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let checked = $crate::program::source::values::Checked { expected: $expected, test: $test };
                input.deserialize_f64(checked).map(Self)
            }
        }
    };
}
pub(crate) use number;

number!(Rate, "messages a second, 0 or more, such as 333.3", |rate| rate >= 0.0);

pub(crate) struct Checked {
    pub(crate) expected: &'static str,
    pub(crate) test: fn(f64) -> bool,
}

impl Visitor<'_> for Checked {
    type Value = f64;

    fn expecting(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(self.expected)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<f64, E> {
        self.visit_f64(number as f64)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<f64, E> {
        match number.is_finite() && (self.test)(number) {
            true => Ok(number),
            false => {
                Err(E::custom(format!("{} is out of range; give {}", format_number(number), self.expected)))
            }
        }
    }
}

/// The text of a quantity. A bare number is let through, for the error that asks for its unit.
pub(crate) fn quantity(value: toml::Value, kind: &str, example: &str) -> Result<String, String> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Float(number) => Ok(format_number(number)),
        other => Err(format!("this {} is not a {kind}; write one such as {example:?}", other.type_str())),
    }
}

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Time(pub(crate) Duration);

impl TryFrom<toml::Value> for Time {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        parse_duration(&quantity(value, "duration", "1ms")?).map(Self).map_err(|error| error.to_string())
    }
}

/// Short and printable, since reports repeat it.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub(crate) String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (1..=MAX_NAME_CHARACTERS).contains(&text.chars().count()) && !text.contains(char::is_control) {
            true => Ok(Self(text)),
            false => Err(format!(
                "this is not a usable name; give 1 to {MAX_NAME_CHARACTERS} printable characters"
            )),
        }
    }
}
