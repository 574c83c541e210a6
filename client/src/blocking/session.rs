//! Blocking sessions.

use std::time::Duration;

use super::receive::receiving;
use super::runtime::Runtime;
use crate::{Result, SessionWhenFull, Subscription};

/// A blocking [`SessionBuilder`](crate::SessionBuilder).
#[derive(Debug)]
#[must_use = "the session is opened only by `open`"]
pub struct SessionBuilder {
    pub(super) inner: crate::SessionBuilder,
    pub(super) runtime: Runtime,
}

impl SessionBuilder {
    /// See [`crate::SessionBuilder::manager`].
    pub fn manager(self, manager: &str) -> Self {
        Self { inner: self.inner.manager(manager), ..self }
    }

    /// See [`crate::SessionBuilder::subscribe`].
    pub fn subscribe(self, subscription: impl Into<Subscription>) -> Self {
        Self { inner: self.inner.subscribe(subscription), ..self }
    }

    /// See [`crate::SessionBuilder::fresh`].
    pub fn fresh(self, fresh: bool) -> Self {
        Self { inner: self.inner.fresh(fresh), ..self }
    }

    /// See [`crate::SessionBuilder::expiry`].
    pub fn expiry(self, expiry: Duration) -> Self {
        Self { inner: self.inner.expiry(expiry), ..self }
    }

    /// See [`crate::SessionBuilder::max_messages`].
    pub fn max_messages(self, messages: u64) -> Self {
        Self { inner: self.inner.max_messages(messages), ..self }
    }

    /// See [`crate::SessionBuilder::max_bytes`].
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { inner: self.inner.max_bytes(bytes), ..self }
    }

    /// See [`crate::SessionBuilder::when_full`].
    pub fn when_full(self, overflow: SessionWhenFull) -> Self {
        Self { inner: self.inner.when_full(overflow), ..self }
    }

    /// See [`crate::SessionBuilder::prefetch`].
    pub fn prefetch(self, deliveries: u32) -> Self {
        Self { inner: self.inner.prefetch(deliveries), ..self }
    }

    /// See [`crate::SessionBuilder::limit`].
    pub fn limit(self, deliveries: u64) -> Self {
        Self { inner: self.inner.limit(deliveries), ..self }
    }

    /// Opens the session.
    pub fn open(self) -> Result<Session> {
        Ok(Session { inner: self.runtime.block_on(self.inner)?, runtime: self.runtime })
    }
}

/// A blocking [`Session`](crate::Session). It is an [`Iterator`].
#[derive(Debug)]
pub struct Session {
    inner: crate::Session,
    runtime: Runtime,
}

impl Session {
    /// See [`crate::Session::name`].
    pub fn name(&self) -> &str {
        self.inner.name()
    }

    /// See [`crate::Session::resumed`].
    pub fn resumed(&self) -> bool {
        self.inner.resumed()
    }

    /// See [`crate::Session::restarts`].
    pub fn restarts(&self) -> u64 {
        self.inner.restarts()
    }

    /// See [`crate::Session::subscriptions`].
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.inner.subscriptions()
    }

    /// See [`crate::Session::subscribe`].
    pub fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<()> {
        self.runtime.block_on(self.inner.subscribe(subscription))
    }

    /// See [`crate::Session::unsubscribe`].
    pub fn unsubscribe(&self, filter: &str) -> Result<()> {
        self.runtime.block_on(self.inner.unsubscribe(filter))
    }
}

receiving!(Session);
