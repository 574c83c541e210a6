//! Which messages go where: topic filters and selectors, as `docs/selectors.md` specifies them.
//!
//! **This crate is a part of `mq-broker`, and not for applications.** Its items are hidden, and may change in any
//! release. The language that it reads stays.
//!
//! Nothing here touches a file or a clock, and the same input always gives the same answer.
//!
//! - A [`Route`] is a [`Filter`] on the topic and perhaps a [`Selector`] on the descriptor.
//! - [`Index`] finds the routes that match a message without trying each.
//! - [`Signatures`] is the part of that index which stays in RAM when the routes live on disk, and
//!   a [`Sieve`] saves the disk from lookups that would find nothing.
//!
//! ```
//! use mq_protocol::{Descriptor, Message};
//! use mq_routing::{Index, Route};
//!
//! let mut index = Index::default();
//! index.insert(Route::parse("toll/+/passage", "speed > 120 AND lane IN (1, 2)")?, "speeding");
//! index.insert(Route::parse("toll/#", "")?, "archive");
//!
//! let message = Message::new("").with_topic("toll/17/passage").with_attribute("speed", 131.5);
//! let encoded = message.with_attribute("lane", 2).encode()?;
//! let mut targets = Vec::new();
//! index.matches(&Descriptor::of(&encoded)?, &mut targets);
//! assert_eq!(targets, ["archive", "speeding"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod field;
mod index;
mod route;
mod scalar;
mod selector;
mod sieve;
mod topic;

#[doc(hidden)]
pub use index::{Filing, Index, Key, Signatures};
#[doc(hidden)]
pub use route::{Route, RouteError};
#[doc(hidden)]
pub use selector::{Selector, SelectorError};
#[doc(hidden)]
pub use sieve::Sieve;
#[doc(hidden)]
pub use topic::{Filter, TopicError, check_topic};

/// The longest topic or filter.
#[doc(hidden)]
pub const MAX_TOPIC_BYTES: usize = 1024;

/// The most levels in a topic or filter.
#[doc(hidden)]
pub const MAX_TOPIC_LEVELS: usize = 64;

/// The longest selector.
#[doc(hidden)]
pub const MAX_SELECTOR_BYTES: usize = 8 << 10;

/// The most parentheses, `NOT`s and signs that may enclose any part of a selector.
#[doc(hidden)]
pub const MAX_SELECTOR_DEPTH: usize = 32;

/// The most distinct signatures, and so the most probes for one message.
#[doc(hidden)]
pub const MAX_SIGNATURES: usize = 256;

/// What a string holds outside itself, its two reference counts included.
fn heap_bytes_of(text: &smol_str::SmolStr) -> usize {
    if text.is_heap_allocated() { text.len() + 2 * size_of::<usize>() } else { 0 }
}
