//! The blocking spool.

use std::time::Duration;

use super::runtime::Runtime;
use crate::spool::{self, SpoolBuilder, SpoolStatus};
use crate::{Message, Receipt, Result};

/// A blocking [`Spool`](crate::Spool).
#[derive(Clone, Debug)]
pub struct Spool {
    inner: crate::Spool,
    runtime: Runtime,
}

impl Spool {
    /// See [`SpoolBuilder::open`].
    pub fn open(settings: SpoolBuilder, queue: &str, servers: impl ToString) -> Result<Self> {
        let runtime = Runtime::start()?;
        let inner = runtime.block_on(settings.open(queue, servers))?;
        runtime.adopt(inner.hub())?;
        Ok(Self { inner, runtime })
    }

    /// See [`crate::Spool::publish`].
    pub fn publish(&self, message: impl Into<Message>) -> Result<SpoolReceipt> {
        self.send(message)?.wait()
    }

    /// See [`crate::Spool::send`].
    pub fn send(&self, message: impl Into<Message>) -> Result<PendingSpoolReceipt> {
        let inner = self.runtime.block_on(self.inner.send(message))?;
        Ok(PendingSpoolReceipt { inner, runtime: self.runtime.clone() })
    }

    /// See [`crate::Spool::drained`].
    pub fn drained(&self) -> Result<()> {
        self.runtime.block_on(self.inner.drained())
    }

    /// As [`drained`](Self::drained), for at most this long. Says whether the spool is empty.
    pub fn drained_timeout(&self, timeout: Duration) -> Result<bool> {
        Ok(self.runtime.block_on_for(timeout, self.inner.drained()).transpose()?.is_some())
    }

    /// See [`crate::Spool::status`].
    pub fn status(&self) -> SpoolStatus {
        self.inner.status()
    }

    /// See [`crate::Spool::close`].
    pub fn close(&self) -> Result<()> {
        self.runtime.block_on(self.inner.close())
    }
}

/// A blocking [`PendingSpoolReceipt`](spool::PendingSpoolReceipt).
#[derive(Debug)]
pub struct PendingSpoolReceipt {
    inner: spool::PendingSpoolReceipt,
    runtime: Runtime,
}

impl PendingSpoolReceipt {
    /// Waits for the spool's answer.
    pub fn wait(self) -> Result<SpoolReceipt> {
        Ok(SpoolReceipt { inner: self.runtime.block_on(self.inner)?, runtime: self.runtime })
    }
}

/// A blocking [`SpoolReceipt`](spool::SpoolReceipt).
#[derive(Debug)]
pub struct SpoolReceipt {
    inner: spool::SpoolReceipt,
    runtime: Runtime,
}

impl SpoolReceipt {
    /// See [`spool::SpoolReceipt::receipt`].
    pub fn receipt(&self) -> Receipt {
        self.inner.receipt()
    }

    /// See [`spool::SpoolReceipt::answer`].
    pub fn answer(self) -> Result<Receipt> {
        self.runtime.block_on(self.inner.answer())
    }
}
