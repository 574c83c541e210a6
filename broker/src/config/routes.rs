//! The routes that lead from topics to declared queues.

use std::fmt;
use std::sync::OnceLock;

use mq_routing::{Index, Route, RouteError};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{ConfigError, file};

/// An item of a queue's `topics`: a filter, or a table that adds a selector. Its route is parsed once.
#[derive(Debug)]
pub(super) struct Topic(Table, OnceLock<Route>);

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

    /// An error has the key within this item.
    fn route(&self) -> Result<&Route, (&'static str, String)> {
        let Self(Table { filter, selector }, parsed) = self;
        if let Some(route) = parsed.get() {
            return Ok(route);
        }
        if selector.as_ref().is_some_and(String::is_empty) {
            return Err((".selector", "this is empty; give a condition, or remove the key".to_owned()));
        }
        match Route::parse(filter, selector.as_deref().unwrap_or("")) {
            Ok(route) => Ok(parsed.get_or_init(|| route)),
            Err(error @ RouteError::Selector(_)) => Err((".selector", error.to_string())),
            Err(error) => Err(("", error.to_string())),
        }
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

        input.deserialize_any(Either).map(|table| Self(table, OnceLock::new()))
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
        for (item, topic) in queue.topics.iter().enumerate() {
            let located = |(key, cause)| ConfigError::at(format!("queues.{name}.topics[{item}]{key}"), cause);
            index.insert(topic.route().map_err(located)?.clone(), place);
        }
    }
    Ok(index)
}
