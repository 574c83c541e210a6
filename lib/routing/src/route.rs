//! A filter and a selector together.

use mq_protocol::Descriptor;

use crate::field::Facts;
use crate::{Filter, Selector, SelectorError, TopicError};

/// Which half of a route is wrong, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RouteError {
    /// The filter is wrong.
    #[error("bad topic filter: {0}")]
    Filter(TopicError),
    /// The selector is wrong.
    #[error(transparent)]
    Selector(SelectorError),
}

/// The messages that a queue or a session wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    filter: Filter,
    selector: Option<Selector>,
}

impl Route {
    /// Reads both halves. An empty or blank `selector` means that there is none.
    pub fn parse(filter: &str, selector: &str) -> Result<Self, RouteError> {
        let filter = Filter::parse(filter).map_err(RouteError::Filter)?;
        let selector = (!selector.trim().is_empty()).then(|| Selector::parse(selector));
        Ok(Self { filter, selector: selector.transpose().map_err(RouteError::Selector)? })
    }

    /// The topics that it covers.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// What it asks of a message besides its topic.
    pub fn selector(&self) -> Option<&Selector> {
        self.selector.as_ref()
    }

    /// Whether the message passes both halves. One without a topic never does.
    pub fn matches(&self, descriptor: &Descriptor<'_>) -> bool {
        descriptor.topic().is_some_and(|topic| self.filter.matches(topic))
            && self.selector.as_ref().is_none_or(|selector| selector.holds(&Facts::new(descriptor)))
    }

    /// Roughly the RAM that it takes on top of `size_of::<Route>()`.
    pub fn heap_bytes(&self) -> usize {
        self.filter.heap_bytes() + self.selector.as_ref().map_or(0, Selector::heap_bytes)
    }
}
