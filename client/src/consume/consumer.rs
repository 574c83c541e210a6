//! The application's end of a feed.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::Delivery;
use crate::Result;
use crate::connection::Slot;
use crate::state::{Feed, Machine, Taken};

/// Takes messages from a queue, in competition with its other consumers. It is a [`Stream`].
///
/// It attaches again by itself after a lost connection. When dropped, it gives back what the application
/// never saw, and stays attached until the deliveries that it handed out are settled.
pub struct Consumer {
    queue: String,
    feed: Arc<Slot<Feed>>,
    /// Whether the error that ended the consumer has been reported.
    ended: bool,
}

impl Consumer {
    pub(super) fn new(queue: String, feed: Arc<Slot<Feed>>) -> Self {
        Self { queue, feed, ended: false }
    }

    pub(super) async fn opened(&self) -> Result<()> {
        self.feed.wait(|feed| feed.opening()).await
    }

    pub(crate) fn feed(&self) -> &Slot<Feed> {
        &self.feed
    }

    /// The queue or session, as it was named.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Waits for the next delivery. Cancel-safe.
    ///
    /// It gives `None` at the consumer's limit, once the client is closed, and after an error that ended it.
    pub async fn recv(&mut self) -> Result<Option<Delivery>> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// The next delivery, if one is here already.
    pub fn try_recv(&mut self) -> Result<Option<Delivery>> {
        self.feed.with(Feed::take).map_or(Ok(None), |next| self.hand_over(next))
    }

    /// Gives back what the application never saw, and waits until the broker has made every verdict since
    /// the last reconnection durable.
    ///
    /// A delivery that is still unsettled counts as a failed attempt. Without a connection this does not
    /// wait, and fails with [`Error::Interrupted`](crate::Error::Interrupted) if anything was ever settled.
    pub async fn close(self) -> Result<()> {
        self.feed.update(Feed::close);
        self.feed.wait(|feed| feed.ending()).await
    }

    fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Delivery>>> {
        // Gives the driver its turn on a busy thread, or verdicts would wait until the buffer ran dry.
        let turn = ready!(tokio::task::coop::poll_proceed(context));
        let next = ready!(self.feed.poll(context, Feed::take));
        turn.made_progress();
        Poll::Ready(self.hand_over(next))
    }

    fn hand_over(&mut self, next: Result<Option<Taken>>) -> Result<Option<Delivery>> {
        match next {
            Ok(Some(taken)) => Delivery::decode(Arc::clone(&self.feed), taken).map(Some),
            Err(error) if !std::mem::replace(&mut self.ended, true) => Err(error),
            _ => Ok(None),
        }
    }
}

impl Stream for Consumer {
    type Item = Result<Delivery>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_recv(context).map(Result::transpose)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.feed.update(Feed::drain);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("queue", &self.queue).finish_non_exhaustive()
    }
}
