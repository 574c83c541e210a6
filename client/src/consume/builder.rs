//! A consumer's options.

use std::pin::Pin;

use super::Consumer;
use crate::client::parse_queue;
use crate::state::{Feed, SessionState};
use crate::{Client, Error, Result};

/// A consumer that is not yet attached. Awaiting it attaches it.
///
/// ```no_run
/// # async fn consume(client: mq_client::Client) -> mq_client::Result<()> {
/// let tolls = client.consumer("tolls").prefetch(16).limit(100).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the consumer is attached only when this is awaited"]
pub struct ConsumerBuilder {
    client: Client,
    pub(crate) address: String,
    prefetch: u32,
    limit: Option<u64>,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, address: &str) -> Self {
        Self { client, address: address.into(), prefetch: 1024, limit: None }
    }

    /// The most deliveries that may be unsettled at once, waiting here or held by the application. The
    /// default is 1,024; slow work and large messages want fewer. The consumer's RAM is at most this many of the
    /// broker's largest messages.
    pub fn prefetch(self, deliveries: u32) -> Self {
        Self { prefetch: deliveries, ..self }
    }

    /// Ends the consumer after this many deliveries, and never asks the broker for more.
    pub fn limit(self, deliveries: u64) -> Self {
        Self { limit: Some(deliveries), ..self }
    }

    async fn open(self) -> Result<Consumer> {
        if parse_queue(&self.address)?.is_topics() {
            return Err(Error::Invalid(format!("{} has no consumers; subscribe to a filter", self.address)));
        }
        self.attach(None).await
    }

    /// Attaches to the session at the address if given its state, and else to the queue there.
    pub(crate) async fn attach(self, session: Option<SessionState>) -> Result<Consumer> {
        if self.prefetch == 0 {
            return Err(Error::Invalid("the consumer's prefetch: use 1 delivery or more".into()));
        }
        let feed = Feed::new(self.address.clone(), session, self.prefetch, self.limit);
        let consumer = Consumer::new(self.address, self.client.hub().attach(feed)?);
        consumer.opened().await?;
        Ok(consumer)
    }
}

impl IntoFuture for ConsumerBuilder {
    type Output = Result<Consumer>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}
