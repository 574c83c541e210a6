//! JSON forms for what JSON lacks: bytes, infinite floats, and names that repeat.

use std::collections::HashMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::given::{Given, Scalar};
use crate::{Attributes, MAX_DESCRIPTOR_BYTES, Value};

/// A string if it is UTF-8, and otherwise `{"base64": "..."}`.
pub(super) struct Blob(pub(super) Bytes);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => to_json(&Value::Bytes(self.0.clone())).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(deserializer)?.one() {
            Some(Value::Text(text)) => Ok(Self(text.into())),
            Some(Value::Bytes(bytes)) => Ok(Self(bytes)),
            _ => Err(de::Error::custom(r#"expected a string, or {"base64": "..."} with valid base64"#)),
        }
    }
}

/// An object in the attributes' own order. A name that repeats has an array of its values.
pub(super) struct Pairs(pub(super) Attributes);

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut groups, mut places) = (Vec::<(&str, Vec<Json>)>::new(), HashMap::new());
        for (name, value) in self.0.iter() {
            let place = *places.entry(name).or_insert(groups.len());
            if place == groups.len() {
                groups.push((name, Vec::new()));
            }
            groups[place].1.push(to_json(value));
        }
        serializer.collect_map(groups.into_iter().map(|(name, values)| {
            (name, <[Json; 1]>::try_from(values).map_or_else(Json::Array, |[only]| only))
        }))
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Attributes::default()))
    }
}

impl<'de> de::Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of attributes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut bytes = 0usize;
        while let Some((name, Given::<true>(values))) = map.next_entry::<String, _>()? {
            // Each value gets a copy of the name, so a short line could stand for any amount of RAM.
            bytes = bytes.saturating_add((name.len() + 1).saturating_mul(values.len()));
            if bytes > MAX_DESCRIPTOR_BYTES {
                return Err(de::Error::custom("the attributes are over 64 KiB, with a name for each value"));
            }
            for value in values {
                let kinds = r#"a string, a boolean, a float, a signed 64-bit integer or {"base64": "..."}"#;
                let bad = || de::Error::custom(format!("attribute {name:?} must be {kinds}"));
                self.0.append(&name, value.ok_or_else(bad)?);
            }
        }
        Ok(self)
    }
}

/// The value that a word of the command line stands for: what it is in JSON, or else text.
#[doc(hidden)]
pub fn scalar(text: &str) -> Value {
    let typed =
        serde_json::from_str(text).ok().filter(|_| !text.trim_start().starts_with('{')).and_then(Scalar::one);
    match typed {
        // A whole number too long for 64 bits is an identifier, which a float would round.
        Some(Value::Float(_)) if !text.contains(['.', 'e', 'E']) => text.into(),
        typed => typed.unwrap_or_else(|| text.into()),
    }
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(int) => json!(int),
        Value::Float(float) if float.is_finite() => json!(float),
        Value::Float(float) => json!({ "float": float.to_string() }),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_not_kept() {
        let list = format!("[{}1]", "1,".repeat(4 * MAX_DESCRIPTOR_BYTES));
        assert!(serde_json::from_str::<Given<true>>(&list).unwrap().0.len() <= MAX_DESCRIPTOR_BYTES + 2);
        let refusal = serde_json::from_str::<Pairs>(&format!(r#"{{"a": {list}}}"#)).err().unwrap();
        assert!(refusal.to_string().contains("over 64 KiB"), "{refusal}");
        assert!(serde_json::from_str::<Blob>(&list).is_err());
    }

    #[test]
    fn a_word_is_typed_only_where_nothing_is_lost() {
        assert_eq!(scalar("-3"), Value::Int(-3));
        assert_eq!(scalar("88.5"), Value::Float(88.5));
        assert_eq!(scalar("true"), Value::Bool(true));
        assert_eq!(scalar("\"3\""), Value::from("3"));
        for text in
            ["", "007", "null", "nan", "1e999", "[1]", "18446744073709551615", "123456789012345678901234"]
        {
            assert_eq!(scalar(text), Value::from(text));
        }
    }
}
