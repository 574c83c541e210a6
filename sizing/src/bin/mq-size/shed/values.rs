//! Values that check themselves as they are read, so that the parser reports a mistake at its place.

use std::fmt::{self, Formatter};
use std::time::Duration;

use mq_sizing::shed::Objective;
use mq_sizing::units::{format_number, parse_duration};
use serde::de::{self, Deserialize, Deserializer, Visitor};

const MAX_NAME_CHARACTERS: usize = 64;

/// Declares a number that must pass a test, with the words for what passes.
macro_rules! number {
    ($name:ident, $expected:literal, $test:expr) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name(pub(super) f64);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_f64(Checked { expected: $expected, test: $test }).map(Self)
            }
        }
    };
}

number!(Rate, "messages a second, 0 or more, such as 333.3", |rate| rate >= 0.0);
number!(Servers, "a number of servers above 0, such as 1 or 2.5", |servers| servers > 0.0);
number!(Headroom, "the share to use, above 0 and at most 1, such as 0.9", |share| share > 0.0
    && share <= 1.0);
number!(Share, "a share from 0 to 1, such as 0.25", |share| (0.0..=1.0).contains(&share));
number!(Chance, "a chance above 0 and below 1, such as 0.01", |chance| chance > 0.0 && chance < 1.0);
number!(Amount, "a number, 0 or more", |amount| amount >= 0.0);
number!(Window, "a whole number of messages, 1 or more", |count| count >= 1.0 && count.fract() == 0.0);
number!(Mean, "a mean other than 0, against which no error is relative", |mean| mean != 0.0);
number!(Bound, "a finite number, or no key for an open end", |_| true);

struct Checked {
    expected: &'static str,
    test: fn(f64) -> bool,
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

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Time(pub(super) Duration);

impl TryFrom<toml::Value> for Time {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        // A bare number is read too, for the error that asks for its unit.
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => format_number(number),
            other => {
                return Err(format!(
                    "this {} is not a duration; write one such as \"1ms\"",
                    other.type_str()
                ));
            }
        };
        parse_duration(&text).map(Self).map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Goal(pub(super) Objective);

impl TryFrom<String> for Goal {
    type Error = mq_sizing::shed::UnknownObjective;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// Short and printable, since reports repeat it.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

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
