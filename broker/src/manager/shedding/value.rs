//! Reads the value by which a message is judged.

use std::fmt;

use mq_protocol::{Descriptor, ValueRef};
use mq_sizing::shed::Reading;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use crate::config::Source;

/// Shows `judge` a message's value. One that is absent, or no number, text or truth, is missing.
pub(super) fn read<T>(
    source: &Source,
    descriptor: &Descriptor<'_>,
    payload: &[u8],
    judge: impl Fn(Reading<'_>) -> T,
) -> T {
    match source {
        Source::Attribute(name) => judge(attribute(descriptor, name).unwrap_or(Reading::Missing)),
        Source::Field(path) => {
            let mut judged = None;
            let search = Search { path, found: &mut |reading| judged = Some(judge(reading)) };
            // The search ends with an error once it has its value, so that the rest is not parsed.
            let _ = search.deserialize(&mut serde_json::Deserializer::from_slice(payload));
            judged.unwrap_or_else(|| judge(Reading::Missing))
        }
    }
}

/// As in a selector, the descriptor's own fields hide attributes of their names.
fn attribute<'a>(descriptor: &Descriptor<'a>, name: &str) -> Option<Reading<'a>> {
    match name {
        "priority" => Some(Reading::Number(descriptor.summary().priority.level().into())),
        "source" => descriptor.source().map(Reading::Text),
        "topic" => descriptor.topic().map(Reading::Text),
        "type" => descriptor.kind().map(Reading::Text),
        _ => match descriptor.attribute(name)? {
            ValueRef::Bool(truth) => Some(Reading::Bool(truth)),
            ValueRef::Int(int) => Some(Reading::Number(int as f64)),
            ValueRef::Float(float) => Some(Reading::Number(float)),
            ValueRef::Text(text) => Some(Reading::Text(text)),
            ValueRef::Bytes(bytes) => str::from_utf8(bytes).ok().map(Reading::Text),
            _ => None,
        },
    }
}

/// Follows a path into a JSON value.
struct Search<'a> {
    path: &'a [String],
    found: &'a mut dyn FnMut(Reading<'_>),
}

impl Search<'_> {
    fn end<E: Error>(self, reading: Reading<'_>) -> Result<(), E> {
        if self.path.is_empty() {
            (self.found)(reading);
        }
        Err(E::custom(""))
    }
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<(), E> {
        self.end(Reading::Bool(truth))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.end(Reading::Number(number as f64))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.end(Reading::Number(number as f64))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.end(Reading::Number(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.end(Reading::Text(text))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let Some((name, path)) = self.path.split_first() else { return self.end(Reading::Missing) };
        while let Some(is_wanted) = object.next_key_seed(IsNamed(name))? {
            if is_wanted {
                return object.next_value_seed(Search { path, found: self.found });
            }
            object.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

/// Compares a key without copying it.
struct IsNamed<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for IsNamed<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for IsNamed<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<bool, E> {
        Ok(key == self.0)
    }
}

#[cfg(test)]
mod tests {
    use mq_protocol::Message;

    use super::*;

    #[test]
    fn a_field_is_found_or_missing_whatever_the_payload() {
        let source = Source::Field(vec!["gps".into(), "speed".into()]);
        let encoded = Message::new("").encode().unwrap();
        let descriptor = Descriptor::of(&encoded).unwrap();
        let deep =
            format!(r#"{{"a": {}{}, "gps": {{"speed": 1}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        for (payload, expected) in [
            (r#"{"speed": 1, "a": {"gps": {"speed": 2}}, "gps": {"lat": [1], "speed": 3}}"#, "Number(3.0)"),
            (r#"{"g\u0070s": {"speed": -2.5e1} cut short"#, "Number(-25.0)"),
            (r#"{"gps": {"speed": "fa\u0073t"}}"#, r#"Text("fast")"#),
            (r#"{"gps": {"speed": true}}"#, "Bool(true)"),
            (&deep, "Number(1.0)"),
            (r#"{"gps": {"speed": null}}"#, "Missing"),
            (r#"{"gps": {"speed": [3]}}"#, "Missing"),
            (r#"{"gps": {"speed": {"speed": 3}}}"#, "Missing"),
            (r#"{"gps": 3}"#, "Missing"),
            ("3", "Missing"),
            ("\u{0}\u{1}", "Missing"),
            ("", "Missing"),
        ] {
            assert_eq!(
                read(&source, &descriptor, payload.as_bytes(), |found| format!("{found:?}")),
                expected
            );
        }
    }
}
