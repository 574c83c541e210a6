//! Blocking consuming. A [`Delivery`](crate::Delivery) never waits, so it is the same type as in async code.

use super::receive::receiving;
use super::runtime::Runtime;
use crate::Result;

/// A blocking [`ConsumerBuilder`](crate::ConsumerBuilder).
#[derive(Debug)]
#[must_use = "the consumer is attached only by `open`"]
pub struct ConsumerBuilder {
    pub(super) inner: crate::ConsumerBuilder,
    pub(super) runtime: Runtime,
}

impl ConsumerBuilder {
    /// See [`crate::ConsumerBuilder::prefetch`].
    pub fn prefetch(self, deliveries: u32) -> Self {
        Self { inner: self.inner.prefetch(deliveries), ..self }
    }

    /// See [`crate::ConsumerBuilder::limit`].
    pub fn limit(self, deliveries: u64) -> Self {
        Self { inner: self.inner.limit(deliveries), ..self }
    }

    /// Attaches the consumer.
    pub fn open(self) -> Result<Consumer> {
        Ok(Consumer { inner: self.runtime.block_on(self.inner)?, runtime: self.runtime })
    }
}

/// A blocking [`Consumer`](crate::Consumer). It is an [`Iterator`].
#[derive(Debug)]
pub struct Consumer {
    inner: crate::Consumer,
    runtime: Runtime,
}

impl Consumer {
    /// The queue, as it was named.
    pub fn queue(&self) -> &str {
        self.inner.queue()
    }
}

receiving!(Consumer);
