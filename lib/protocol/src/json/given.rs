//! Reads a value straight from JSON. A tree of it would take sixteen times the RAM of a line such as `[1,1,...]`.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer};

use crate::{MAX_DESCRIPTOR_BYTES, Value};

/// One value, or if lists are allowed, those of an array. `None` stands for anything that is no value.
pub(super) struct Given<const ALLOWS_LIST: bool>(pub(super) Vec<Option<Value>>);

pub(super) type Scalar = Given<false>;

impl Scalar {
    pub(super) fn one(mut self) -> Option<Value> {
        self.0.pop().flatten()
    }
}

impl<const ALLOWS_LIST: bool> Given<ALLOWS_LIST> {
    fn with<E>(mut self, value: Option<Value>) -> Result<Self, E> {
        self.0.push(value);
        Ok(self)
    }
}

impl<'de, const ALLOWS_LIST: bool> Deserialize<'de> for Given<ALLOWS_LIST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de, const ALLOWS_LIST: bool> de::Visitor<'de> for Given<ALLOWS_LIST> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        self.with(None)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self, E> {
        self.with(Some(flag.into()))
    }

    fn visit_i64<E>(self, int: i64) -> Result<Self, E> {
        self.with(Some(int.into()))
    }

    fn visit_u64<E>(self, int: u64) -> Result<Self, E> {
        self.with(int.try_into().ok().map(Value::Int))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Self, E> {
        self.with(Some(float.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        self.with(Some(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut value = match map.next_entry::<String, Scalar>()?.map(|(form, inner)| (form, inner.one())) {
            Some((form, Some(Value::Text(text)))) if form == "base64" => {
                BASE64_STANDARD.decode(text).ok().map(Value::from)
            }
            Some((form, Some(Value::Text(text)))) if form == "float" => text.parse().ok().map(Value::Float),
            Some(_) => None,
            None => return self.with(None),
        };
        while map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {
            value = None;
        }
        self.with(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        // No descriptor holds more, so the rest need not be kept.
        while ALLOWS_LIST && self.0.len() <= MAX_DESCRIPTOR_BYTES {
            let Some(item) = items.next_element::<Scalar>()? else { return Ok(self) };
            self.0.push(item.one());
        }
        while items.next_element::<IgnoredAny>()?.is_some() {}
        self.with(None)
    }
}
