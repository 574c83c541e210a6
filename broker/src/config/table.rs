//! Reads a struct from a table alone. Serde would also take a list for one, and fill its fields in their order.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};

/// Completes the reading of structs that derive `Deserialize` with `remote = "Self"`.
macro_rules! tables {
    ($($table:ident),*) => {$(
        impl<'de> Deserialize<'de> for $table {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Self::deserialize($crate::config::table::MapOnly(input))
            }
        }
    )*};
}
pub(super) use tables;

/// Wraps a deserializer, and then its visitor.
pub(super) struct MapOnly<T>(pub(super) T);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for MapOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(MapOnly(visitor))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for MapOnly<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(table)
    }
}
