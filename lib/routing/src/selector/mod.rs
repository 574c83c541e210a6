//! SQL-like conditions on a message's descriptor.

mod check;
mod error;
mod eval;
pub(crate) mod expr;
mod like;
mod parser;
mod token;

use std::fmt;

pub use error::SelectorError;
use mq_protocol::Descriptor;
use smol_str::SmolStr;

use self::expr::Expr;
use crate::field::Facts;
use crate::heap_bytes_of;

/// A condition such as `speed > 120 AND lane IN (1, 2)`. Two are equal if their text is.
#[derive(Clone)]
pub struct Selector {
    text: SmolStr,
    root: Expr,
}

impl Selector {
    /// Reads a selector, refusing one that is malformed, too large, or could never be true for its types.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let root = parser::parse(text).map_err(|mistake| mistake.within(text))?;
        Ok(Self { text: text.into(), root })
    }

    /// Whether it is true of the message, rather than false or unknown.
    pub fn matches(&self, descriptor: &Descriptor<'_>) -> bool {
        self.holds(&Facts::new(descriptor))
    }

    /// The selector as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn holds(&self, facts: &Facts<'_>) -> bool {
        self.root.truth(facts) == Some(true)
    }

    pub(crate) fn root(&self) -> &Expr {
        &self.root
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        heap_bytes_of(&self.text) + self.root.heap_bytes()
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Selector").field(&self.as_str()).finish()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
