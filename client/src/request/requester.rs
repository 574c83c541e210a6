//! The requesting side.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::client::parse_queue;
use crate::sync::lock;
use crate::{Client, Consumer, Error, ErrorCode, Fault, Message, Publisher, Result, random};

/// Sends requests to one queue and matches the replies to them. Clones share one temporary reply queue.
///
/// A consumer of the queue answers with [`Client::reply`]. Like a consumer, a requester ends if the client
/// [gives up](crate::ClientBuilder::give_up_after).
///
/// ```no_run
/// # async fn ask(client: mq_client::Client) -> mq_client::Result<()> {
/// let tariffs = client.requester("tariffs").await?;
/// let reply = tariffs.request("class 2", std::time::Duration::from_secs(2)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Requester {
    shared: Arc<Shared>,
}

struct Shared {
    publisher: Publisher,
    reply_queue: String,
    calls: Arc<Mutex<Calls>>,
    listener: AbortHandle,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

/// The requests that await a reply, by correlation id.
#[derive(Default)]
struct Calls {
    waiting: HashMap<Bytes, oneshot::Sender<Message>>,
    started: u64,
    /// Why no more replies will come.
    failure: Option<Error>,
}

/// Forgets a request however its call ends.
struct Call<'a> {
    calls: &'a Mutex<Calls>,
    id: Bytes,
}

impl<'a> Call<'a> {
    fn start(calls: &'a Mutex<Calls>, reply: oneshot::Sender<Message>) -> Result<Self> {
        let mut table = lock(calls);
        if let Some(error) = &table.failure {
            return Err(error.clone());
        }
        table.started += 1;
        let id = Bytes::from(table.started.to_string());
        table.waiting.insert(id.clone(), reply);
        Ok(Self { calls, id })
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        lock(self.calls).waiting.remove(&self.id);
    }
}

impl Requester {
    pub(crate) async fn open(client: &Client, queue: &str) -> Result<Self> {
        let manager = parse_queue(queue)?.manager.map(|name| format!("@{name}")).unwrap_or_default();
        let reply_queue = format!("~reply-{:032x}{manager}", random::unique_u128());
        let publisher = client.publisher(queue)?;
        let replies = client.consumer(&reply_queue).await?;
        let calls = Arc::default();
        let listener = tokio::spawn(listen(replies, Arc::clone(&calls))).abort_handle();
        Ok(Self { shared: Arc::new(Shared { publisher, reply_queue, calls, listener }) })
    }

    /// Publishes a request and waits for its reply. It sets the message's `reply_to` and `correlation_id`.
    ///
    /// A request that timed out may still be served, unless its `expiry` forbids that. A late reply is dropped.
    pub async fn request(&self, message: impl Into<Message>, timeout: Duration) -> Result<Message> {
        let Shared { publisher, reply_queue, calls, .. } = &*self.shared;
        let (sender, reply) = oneshot::channel();
        let call = Call::start(calls, sender)?;
        let message = message.into().with_reply_to(reply_queue).with_correlation_id(call.id.clone());
        let exchange = async {
            publisher.publish(message).await?;
            reply.await.map_err(|_| self.cut_off())
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(Error::NoReply(timeout)))
    }

    /// The error of a request that was accepted, and whose reply can no longer come.
    fn cut_off(&self) -> Error {
        let cause = lock(&self.shared.calls).failure.clone().unwrap_or(Error::Closed);
        let text = format!("{}: accepted, but no reply can come: {cause}", self.shared.publisher.queue());
        Error::Unknown(Fault::new(ErrorCode::Unknown, text))
    }
}

async fn listen(mut replies: Consumer, calls: Arc<Mutex<Calls>>) {
    let failure = loop {
        let delivery = match replies.recv().await {
            Ok(Some(delivery)) => delivery,
            Ok(None) => break Error::Closed,
            Err(error) => break error,
        };
        let id = delivery.message().correlation_id.as_ref();
        if let Some(caller) = id.and_then(|id| lock(&calls).waiting.remove(id)) {
            // The caller may be timing out at this very moment.
            let _ = caller.send(delivery.message().clone());
        }
        delivery.ack();
    };
    let mut calls = lock(&calls);
    calls.failure = Some(failure);
    calls.waiting.clear();
}

impl fmt::Debug for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requester").field("queue", &self.shared.publisher.queue()).finish_non_exhaustive()
    }
}
