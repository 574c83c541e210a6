//! Blocking consuming. A [`Delivery`] never waits, so it is the same type as in async code.

use std::time::Duration;

use super::runtime::Runtime;
use crate::{Delivery, Result};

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

    /// See [`crate::Consumer::recv`].
    pub fn recv(&mut self) -> Result<Option<Delivery>> {
        self.runtime.block_on(self.inner.recv())
    }

    /// As [`recv`](Self::recv), but it also gives `None` when this long has passed.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Delivery>> {
        self.runtime.block_on_for(timeout, self.inner.recv()).unwrap_or(Ok(None))
    }

    /// See [`crate::Consumer::try_recv`].
    pub fn try_recv(&mut self) -> Result<Option<Delivery>> {
        self.inner.try_recv()
    }

    /// See [`crate::Consumer::close`].
    pub fn close(self) -> Result<()> {
        self.runtime.block_on(self.inner.close())
    }
}

impl Iterator for Consumer {
    type Item = Result<Delivery>;

    fn next(&mut self) -> Option<Self::Item> {
        self.recv().transpose()
    }
}
