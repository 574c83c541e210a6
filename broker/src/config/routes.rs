//! The routes that lead from topics to declared queues.

use std::fmt;

use mq_routing::{Index, Route, RouteError};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{ConfigError, file};

/// An item of a queue's `topics`: a filter, or a table that adds a selector.
#[derive(Debug)]
pub(super) struct Topic(Table);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    filter: String,
    selector: Option<String>,
}

impl Topic {
    pub(super) fn filter(&self) -> &str {
        &self.0.filter
    }
}

impl<'de> Deserialize<'de> for Topic {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Table;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a filter such as \"toll/#\", or a table such as { filter = \"toll/#\", selector = \"lane = 1\" }")
            }

            fn visit_str<E: Error>(self, filter: &str) -> Result<Table, E> {
                Ok(Table { filter: filter.to_owned(), selector: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Table, A::Error> {
                Table::deserialize(MapAccessDeserializer::new(table))
            }
        }

        input.deserialize_any(Either).map(Self)
    }
}

/// Reads a queue's `topics`, with an example for whoever leaves out the brackets.
pub(super) fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Topic>, D::Error> {
    struct List;

    impl<'de> Visitor<'de> for List {
        type Value = Vec<Topic>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list such as [\"toll/#\"]")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<Topic>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(items))
        }
    }

    input.deserialize_seq(List)
}

/// The routes of the queues that have a place, each leading there.
pub(super) fn resolve(
    table: &file::Manager,
    place_of: impl Fn(&str) -> Option<usize>,
) -> Result<Index<usize>, ConfigError> {
    let mut index = Index::default();
    for (name, queue) in &table.queues {
        let Some(place) = place_of(name) else { continue };
        for (item, Topic(Table { filter, selector })) in queue.topics.iter().enumerate() {
            let key = |field| format!("queues.{name}.topics[{item}]{field}");
            if selector.as_ref().is_some_and(String::is_empty) {
                return Err(ConfigError::at(
                    key(".selector"),
                    "this is empty; give a condition, or remove the key",
                ));
            }
            let route = Route::parse(filter, selector.as_deref().unwrap_or("")).map_err(|error| {
                ConfigError::at(
                    key(if matches!(error, RouteError::Selector(_)) { ".selector" } else { "" }),
                    error,
                )
            })?;
            index.insert(route, place);
        }
    }
    Ok(index)
}
