//! A consumer's options.

use std::pin::Pin;

use super::Consumer;
use crate::client::parse_queue;
use crate::state::Subscription;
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
    queue: String,
    prefetch: u32,
    limit: Option<u64>,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, queue: &str) -> Self {
        Self { client, queue: queue.into(), prefetch: 1024, limit: None }
    }

    /// The most deliveries that may be unsettled at once, waiting here or held by the application. The
    /// default is 1,024; slow work and large messages want fewer.
    pub fn prefetch(self, deliveries: u32) -> Self {
        Self { prefetch: deliveries, ..self }
    }

    /// Ends the consumer after this many deliveries, and never asks the broker for more.
    pub fn limit(self, deliveries: u64) -> Self {
        Self { limit: Some(deliveries), ..self }
    }

    async fn open(self) -> Result<Consumer> {
        parse_queue(&self.queue)?;
        if self.prefetch == 0 {
            return Err(Error::Invalid("the consumer's prefetch: use 1 delivery or more".into()));
        }
        let subscription = Subscription::new(self.queue.clone(), self.prefetch, self.limit);
        let consumer = Consumer::new(self.queue, self.client.hub().attach(subscription)?);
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
