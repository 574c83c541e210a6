//! The application's end of a stream.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::{Finisher, PendingReceipt};
use crate::builder::Settings;
use crate::connection::{CloseOnDrop, Hub, Slot};
use crate::state::{Stream, Window};
use crate::{Error, ErrorCode, Fault, MAX_BATCH, Message, Receipt, Result, random};

/// Sends messages to one queue or to a manager's topics, in order, batching whatever is ready at the same time.
///
/// After a lost connection it resends what is unanswered, and the broker stores that once. Clones share one
/// order and one window. When the last is dropped, what was sent still goes out. Calls that run at once, as in
/// `join_all`, have no order among themselves.
///
/// Every method is cancel-safe: a cancelled call leaves its whole message or batch on its way, or none of it.
///
/// ```no_run
/// # async fn publish(tolls: mq_client::Publisher) -> mq_client::Result<()> {
/// for passage in 0..100_000 {
///     tolls.send(format!("passage {passage}")).await?;
/// }
/// tolls.flush().await?;
/// # Ok(()) }
/// ```
pub struct Publisher {
    shared: Arc<Shared>,
    /// How many messages this clone's flushes have reported on.
    flushed: AtomicU64,
}

struct Shared {
    queue: String,
    stream: CloseOnDrop<Stream>,
    window: Arc<Window>,
    finisher: Finisher,
}

impl Publisher {
    pub(crate) fn new(hub: &Arc<Hub>, settings: &Settings, queue: &str) -> Result<Self> {
        let window = Arc::new(Window::new(settings.window_messages, settings.window_bytes));
        let epoch = random::unique_u64().max(1);
        let stream = Stream::new(queue.into(), settings.name.clone(), epoch, Arc::clone(&window));
        let shared = Shared {
            queue: queue.into(),
            stream: CloseOnDrop(hub.attach(stream)?),
            window,
            finisher: Finisher::new(),
        };
        Ok(Self { shared: Arc::new(shared), flushed: AtomicU64::new(0) })
    }

    /// The queue, as it was named.
    pub fn queue(&self) -> &str {
        &self.shared.queue
    }

    /// Sends a message and waits for its receipt. Its `id` and `created` are filled in if they are unset.
    pub async fn publish(&self, message: impl Into<Message>) -> Result<Receipt> {
        self.send(message).await?.await
    }

    /// As [`publish`](Self::publish), under this topic. Only a publisher to [topics](crate::Client::topics)
    /// routes by it. For the other calls, use [`Message::with_topic`].
    pub async fn publish_to(&self, topic: impl Into<String>, message: impl Into<Message>) -> Result<Receipt> {
        self.publish(message.into().with_topic(topic)).await
    }

    /// Sends a message, waiting only for room in the window, so that many can be on their way at once.
    pub async fn send(&self, message: impl Into<Message>) -> Result<PendingReceipt> {
        let message = self.encode(message.into())?;
        let cost = self.shared.window.cost([message.len()]);
        self.take_room(cost).await?;
        self.stream().update(|stream| stream.push(message, cost)).map(PendingReceipt)
    }

    /// Sends up to [`MAX_BATCH`] messages that are accepted all together or not at all, and waits for their
    /// receipts.
    pub async fn publish_atomic(
        &self,
        batch: impl IntoIterator<Item: Into<Message>>,
    ) -> Result<Vec<Receipt>> {
        let batch = self.encode_batch(batch)?;
        let cost = self.shared.window.cost(batch.iter().map(Bytes::len));
        self.take_room(cost).await?;
        let entries = self.stream().update(|stream| stream.push_atomic(batch, cost))?;
        let mut receipts = Vec::with_capacity(entries.len());
        for entry in entries {
            receipts.push(PendingReceipt(entry).await?);
        }
        Ok(receipts)
    }

    /// Waits for the answer to every message sent so far.
    ///
    /// If any message of this publisher or its clones has failed since this one's last flush, it returns the
    /// latest such error. So receipts may be dropped without a refusal going unnoticed.
    pub async fn flush(&self) -> Result<()> {
        let (flushed, pushed) = (self.flushed.load(Relaxed), self.stream().with(|stream| stream.pushed()));
        let outcome = |stream: &mut Stream| {
            (stream.answered() >= pushed).then(|| (stream.answered(), stream.failure_after(flushed)))
        };
        let (answered, failure) = self.stream().wait(outcome).await;
        self.flushed.fetch_max(answered, Relaxed);
        failure.map_or(Ok(()), Err)
    }

    /// Waits until the broker gives a new reason for which messages wait, such as a cluster without a quorum. They go on
    /// by themselves once it has passed. The text is the broker's, and for people.
    pub async fn held_up(&self) -> String {
        self.stream().wait(Stream::take_hindrance).await
    }

    fn stream(&self) -> &Slot<Stream> {
        &self.shared.stream.0
    }

    async fn take_room(&self, cost: u32) -> Result<()> {
        self.shared.window.take(cost).await.then_some(()).ok_or(Error::Closed)
    }

    fn encode(&self, message: Message) -> Result<Bytes> {
        self.shared.finisher.finish(message).encode().map_err(|error| self.too_large(error))
    }

    fn encode_batch(&self, batch: impl IntoIterator<Item: Into<Message>>) -> Result<Vec<Bytes>> {
        let encoded = batch.into_iter().take(MAX_BATCH + 1).map(|message| self.encode(message.into()));
        let batch = encoded.collect::<Result<Vec<_>>>()?;
        if batch.len() > MAX_BATCH {
            return Err(
                self.too_large(format!("an atomic batch holds at most {MAX_BATCH} messages; split it"))
            );
        }
        Ok(batch)
    }

    fn too_large(&self, cause: impl fmt::Display) -> Error {
        Error::Refused(Fault::new(ErrorCode::TooLarge, format!("{}: {cause}", self.queue())))
    }
}

impl Clone for Publisher {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), flushed: AtomicU64::new(self.flushed.load(Relaxed)) }
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("queue", &self.queue()).finish_non_exhaustive()
    }
}
