//! The application's end of a session.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use tokio::sync::oneshot;

use crate::state::{Change, SessionState};
use crate::{Consumer, Delivery, Error, Result, Subscription};

/// Takes the messages that match its subscriptions, as a [`Consumer`] takes a queue's. It is a [`Stream`].
///
/// It attaches again by itself after a lost connection. If another consumer opens the session, this one ends
/// with [`TakenOver`](crate::ErrorCode::TakenOver), and does not take it back.
pub struct Session {
    consumer: Consumer,
}

impl Session {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { consumer }
    }

    /// The session, as it was named.
    pub fn name(&self) -> &str {
        self.consumer.queue()
    }

    /// Whether the broker had the session already when it was opened.
    pub fn resumed(&self) -> bool {
        self.read(SessionState::resumed)
    }

    /// How often the broker no longer had the session after a lost connection. Each time it began again with
    /// the same subscriptions, and without the messages from before.
    pub fn restarts(&self) -> u64 {
        self.read(SessionState::restarts)
    }

    /// All the subscriptions that the broker has confirmed, those of earlier consumers included.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.read(|state| state.subscriptions().to_vec())
    }

    /// Adds a filter, or a [`Subscription`] with a selector, in place of any with the same filter. Every
    /// matching message that is published after this returns is routed to the session.
    ///
    /// A refusal leaves the session as it was. A cancelled call may still take effect.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<()> {
        self.change(vec![subscription.into()], Vec::new()).await
    }

    /// Removes the subscription to this filter, if there is one. A cancelled call may still take effect.
    pub async fn unsubscribe(&self, filter: &str) -> Result<()> {
        self.change(Vec::new(), vec![filter.into()]).await
    }

    /// See [`Consumer::recv`].
    pub async fn recv(&mut self) -> Result<Option<Delivery>> {
        self.consumer.recv().await
    }

    /// See [`Consumer::try_recv`].
    pub fn try_recv(&mut self) -> Result<Option<Delivery>> {
        self.consumer.try_recv()
    }

    /// See [`Consumer::close`]. A temporary session ends here, and a named one goes on gathering messages
    /// until it expires or is [ended](crate::Client::end_session).
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }

    fn read<T>(&self, read: impl FnOnce(&SessionState) -> T) -> T {
        self.consumer.feed().with(|feed| read(feed.session().expect("the builder gave the feed a session")))
    }

    async fn change(&self, add: Vec<Subscription>, remove: Vec<String>) -> Result<()> {
        let (caller, answer) = oneshot::channel();
        self.consumer.feed().update(|feed| feed.change(Change { add, remove, caller }));
        answer.await.unwrap_or(Err(Error::Closed))
    }
}

/// For code that serves queues and sessions alike.
impl AsMut<Consumer> for Session {
    fn as_mut(&mut self) -> &mut Consumer {
        &mut self.consumer
    }
}

impl Stream for Session {
    type Item = Result<Delivery>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.get_mut().consumer).poll_next(context)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("name", &self.name()).finish_non_exhaustive()
    }
}
