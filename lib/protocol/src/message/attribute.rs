//! A message's named, typed values.

use bytes::Bytes;

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// UTF-8 text.
    Text(String),
    /// Opaque bytes.
    Bytes(Bytes),
}

/// A [`Value`] that borrows from an encoded message.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueRef<'a> {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// UTF-8 text.
    Text(&'a str),
    /// Opaque bytes.
    Bytes(&'a [u8]),
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Bool(flag) => Self::Bool(flag),
            ValueRef::Int(int) => Self::Int(int),
            ValueRef::Float(float) => Self::Float(float),
            ValueRef::Text(text) => text.into(),
            ValueRef::Bytes(bytes) => bytes.to_vec().into(),
        }
    }
}

macro_rules! value_from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}
value_from! {
    Bool: bool;
    Int: i64, i32, u32, u16, u8;
    Float: f64, f32;
    Text: String, &str;
    Bytes: Bytes, Vec<u8>;
}

/// Attributes in the order in which they were added. A name may repeat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(Vec<(String, Value)>);

impl Attributes {
    /// The first value of this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find_map(|(found, value)| (found == name).then_some(value))
    }

    /// Makes this the only value of its name.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        let name = name.into();
        self.remove(&name);
        self.append(name, value);
    }

    /// Adds a value, keeping any others of the same name.
    pub fn append(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.push((name.into(), value.into()));
    }

    /// Removes every value of this name.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(found, _)| found != name);
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
