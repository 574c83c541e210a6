//! A session's options.

use std::pin::Pin;
use std::time::Duration;

use mq_protocol::frame::Terms;

use super::{Session, check_address};
use crate::state::SessionState;
use crate::{ConsumerBuilder, Error, Result, SessionWhenFull, Subscription};

/// A session that is not yet open. Awaiting it opens it, and takes it over from any other consumer.
///
/// An expiry or a limit that is not set stays as the session has it, or takes the manager's default. The
/// manager's own settings are ceilings.
///
/// ```no_run
/// # use mq_client::Subscription;
/// # async fn subscribe(client: mq_client::Client) -> mq_client::Result<()> {
/// let speeding = Subscription::from("toll/+/passage").with_selector("speed > 120");
/// let patrol = client.session("patrol-7").subscribe(speeding).max_messages(1000).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the session is opened only when this is awaited"]
pub struct SessionBuilder {
    consumer: ConsumerBuilder,
    fresh: bool,
    terms: Terms,
    subscriptions: Vec<Subscription>,
}

impl SessionBuilder {
    pub(crate) fn new(consumer: ConsumerBuilder) -> Self {
        Self { consumer, fresh: false, terms: Terms::default(), subscriptions: Vec::new() }
    }

    /// Puts the session on this manager, as `@MANAGER` after its name does.
    pub fn manager(mut self, manager: &str) -> Self {
        self.consumer.address.extend(["@", manager]);
        self
    }

    /// Adds a filter such as `toll/+/passage`, or a [`Subscription`] with a selector, to those that the session
    /// has. It replaces one with the same filter.
    pub fn subscribe(mut self, subscription: impl Into<Subscription>) -> Self {
        self.subscriptions.push(subscription.into());
        self
    }

    /// Whether to end any session of this name first, with its subscriptions and messages.
    pub fn fresh(self, fresh: bool) -> Self {
        Self { fresh, ..self }
    }

    /// How long the session outlasts its consumer. With zero they end together, and [`Duration::MAX`] asks
    /// for the longest allowed.
    pub fn expiry(mut self, expiry: Duration) -> Self {
        self.terms.expiry_ms = Some(expiry.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX));
        self
    }

    /// The depth at which the session is full. `u64::MAX` asks for the most allowed.
    pub fn max_messages(mut self, messages: u64) -> Self {
        self.terms.max_messages = Some(messages);
        self
    }

    /// The payload bytes at which the session is full. `u64::MAX` asks for the most allowed.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.terms.max_bytes = Some(bytes);
        self
    }

    /// What the session drops when it is full. It never makes a publisher wait.
    pub fn when_full(mut self, policy: SessionWhenFull) -> Self {
        self.terms.when_full = Some(policy);
        self
    }

    /// See [`ConsumerBuilder::prefetch`].
    pub fn prefetch(self, deliveries: u32) -> Self {
        Self { consumer: self.consumer.prefetch(deliveries), ..self }
    }

    /// See [`ConsumerBuilder::limit`]. With 0, the session is opened and none of its messages is touched.
    pub fn limit(self, deliveries: u64) -> Self {
        Self { consumer: self.consumer.limit(deliveries), ..self }
    }

    async fn open(self) -> Result<Session> {
        check_address(&self.consumer.address)?;
        if self.terms.max_messages == Some(0) || self.terms.max_bytes == Some(0) {
            return Err(Error::Invalid("the session's max_messages and max_bytes: use 1 or more".into()));
        }
        let state = SessionState::new(self.fresh, self.terms, self.subscriptions);
        self.consumer.attach(Some(state)).await.map(Session::new)
    }
}

impl IntoFuture for SessionBuilder {
    type Output = Result<Session>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}
