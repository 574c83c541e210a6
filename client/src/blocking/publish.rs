//! Blocking publishing and requests.

use std::time::Duration;

use super::runtime::Runtime;
use crate::{Message, Receipt, Result};

/// A blocking [`Publisher`](crate::Publisher).
#[derive(Clone, Debug)]
pub struct Publisher {
    pub(super) inner: crate::Publisher,
    pub(super) runtime: Runtime,
}

impl Publisher {
    /// The queue, as it was named.
    pub fn queue(&self) -> &str {
        self.inner.queue()
    }

    /// See [`crate::Publisher::publish`].
    pub fn publish(&self, message: impl Into<Message>) -> Result<Receipt> {
        self.runtime.block_on(self.inner.publish(message))
    }

    /// See [`crate::Publisher::publish_to`].
    pub fn publish_to(&self, topic: impl Into<String>, message: impl Into<Message>) -> Result<Receipt> {
        self.runtime.block_on(self.inner.publish_to(topic, message))
    }

    /// See [`crate::Publisher::send`].
    pub fn send(&self, message: impl Into<Message>) -> Result<PendingReceipt> {
        let inner = self.runtime.block_on(self.inner.send(message))?;
        Ok(PendingReceipt { inner, runtime: self.runtime.clone() })
    }

    /// See [`crate::Publisher::publish_atomic`].
    pub fn publish_atomic(&self, batch: impl IntoIterator<Item: Into<Message>>) -> Result<Vec<Receipt>> {
        self.runtime.block_on(self.inner.publish_atomic(batch))
    }

    /// See [`crate::Publisher::flush`].
    pub fn flush(&self) -> Result<()> {
        self.runtime.block_on(self.inner.flush())
    }
}

/// A blocking [`PendingReceipt`](crate::PendingReceipt).
#[derive(Debug)]
pub struct PendingReceipt {
    inner: crate::PendingReceipt,
    runtime: Runtime,
}

impl PendingReceipt {
    /// The answer, if it has come.
    pub fn peek(&self) -> Option<Result<Receipt>> {
        self.inner.peek()
    }

    /// Waits for the answer.
    pub fn wait(self) -> Result<Receipt> {
        self.runtime.block_on(self.inner)
    }
}

/// A blocking [`Requester`](crate::Requester).
#[derive(Clone, Debug)]
pub struct Requester {
    pub(super) inner: crate::Requester,
    pub(super) runtime: Runtime,
}

impl Requester {
    /// See [`crate::Requester::request`].
    pub fn request(&self, message: impl Into<Message>, timeout: Duration) -> Result<Message> {
        self.runtime.block_on(self.inner.request(message, timeout))
    }
}
