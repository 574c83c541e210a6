//! The blocking client.

use std::time::Duration;

use super::runtime::Runtime;
use super::{ConsumerBuilder, Publisher, Requester, SessionBuilder};
use crate::admin::{BrowsePage, BrowseQuery, Effect, Estimate, EstimateQuery, Order, QueueDetail};
use crate::status::{Arrivals, ArrivalsQuery, OriginPage, OriginsQuery, SessionPage, SessionsQuery, Status};
use crate::{ClientBuilder, Message, Receipt, Result, Subscription};

/// A blocking [`Client`](crate::Client).
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    runtime: Runtime,
}

impl Client {
    /// Connects to the broker at `HOST:PORT` with the default settings, and fails if this first attempt does.
    pub fn connect(server: impl ToString) -> Result<Self> {
        Self::connect_with(ClientBuilder::default(), server)
    }

    /// See [`ClientBuilder::connect`].
    pub fn connect_with(settings: ClientBuilder, server: impl ToString) -> Result<Self> {
        Self::start(settings.connect(server))
    }

    /// See [`ClientBuilder::connect_lazy`].
    pub fn connect_lazy(settings: ClientBuilder, server: impl ToString) -> Result<Self> {
        Self::start(async { settings.connect_lazy(server) })
    }

    fn start(connecting: impl Future<Output = Result<crate::Client>>) -> Result<Self> {
        let runtime = Runtime::start()?;
        let inner = runtime.block_on(connecting)?;
        runtime.adopt(inner.hub())?;
        Ok(Self { inner, runtime })
    }

    /// See [`crate::Client::publisher`].
    pub fn publisher(&self, queue: &str) -> Result<Publisher> {
        Ok(Publisher { inner: self.inner.publisher(queue)?, runtime: self.runtime.clone() })
    }

    /// A consumer of `QUEUE` or `QUEUE@MANAGER`. Set any options, then [`open`](ConsumerBuilder::open) it.
    pub fn consumer(&self, queue: &str) -> ConsumerBuilder {
        ConsumerBuilder { inner: self.inner.consumer(queue), runtime: self.runtime.clone() }
    }

    /// See [`crate::Client::topics`].
    pub fn topics(&self) -> Result<Publisher> {
        Ok(Publisher { inner: self.inner.topics()?, runtime: self.runtime.clone() })
    }

    /// See [`crate::Client::topics_on`].
    pub fn topics_on(&self, manager: &str) -> Result<Publisher> {
        Ok(Publisher { inner: self.inner.topics_on(manager)?, runtime: self.runtime.clone() })
    }

    /// See [`crate::Client::subscribe`]. Set any options, then [`open`](SessionBuilder::open) it.
    pub fn subscribe(&self, subscription: impl Into<Subscription>) -> SessionBuilder {
        SessionBuilder { inner: self.inner.subscribe(subscription), runtime: self.runtime.clone() }
    }

    /// See [`crate::Client::session`]. Set any options, then [`open`](SessionBuilder::open) it.
    pub fn session(&self, name: &str) -> SessionBuilder {
        SessionBuilder { inner: self.inner.session(name), runtime: self.runtime.clone() }
    }

    /// See [`crate::Client::end_session`].
    pub fn end_session(&self, name: &str) -> Result<()> {
        self.runtime.block_on(self.inner.end_session(name))
    }

    /// See [`crate::Client::sessions`].
    pub fn sessions(&self, query: &SessionsQuery) -> Result<SessionPage> {
        self.runtime.block_on(self.inner.sessions(query))
    }

    /// See [`crate::Client::origins`].
    pub fn origins(&self, query: &OriginsQuery) -> Result<OriginPage> {
        self.runtime.block_on(self.inner.origins(query))
    }

    /// See [`crate::Client::requester`].
    pub fn requester(&self, queue: &str) -> Result<Requester> {
        Ok(Requester {
            inner: self.runtime.block_on(self.inner.requester(queue))?,
            runtime: self.runtime.clone(),
        })
    }

    /// See [`crate::Client::reply`].
    pub fn reply(&self, request: &Message, reply: impl Into<Message>) -> Result<Receipt> {
        self.runtime.block_on(self.inner.reply(request, reply))
    }

    /// See [`crate::Client::arrivals`].
    pub fn arrivals(&self, query: &ArrivalsQuery) -> Result<Arrivals> {
        self.runtime.block_on(self.inner.arrivals(query))
    }

    /// See [`crate::Client::status`].
    pub fn status(&self) -> Result<Status> {
        self.runtime.block_on(self.inner.status())
    }

    /// See [`crate::Client::queue`].
    pub fn queue(&self, queue: &str) -> Result<QueueDetail> {
        self.runtime.block_on(self.inner.queue(queue))
    }

    /// See [`crate::Client::browse`].
    pub fn browse(&self, query: &BrowseQuery) -> Result<BrowsePage> {
        self.runtime.block_on(self.inner.browse(query))
    }

    /// See [`crate::Client::estimate`].
    pub fn estimate(&self, query: &EstimateQuery) -> Result<Estimate> {
        self.runtime.block_on(self.inner.estimate(query))
    }

    /// See [`crate::Client::order`].
    pub fn order(&self, order: &Order) -> Result<Effect> {
        self.runtime.block_on(self.inner.order(order))
    }

    /// See [`crate::Client::is_connected`].
    pub fn is_connected(&self) -> bool {
        self.inner.is_connected()
    }

    /// See [`crate::Client::connected_for`].
    pub fn connected_for(&self) -> Option<Duration> {
        self.inner.connected_for()
    }

    /// See [`crate::Client::connected`].
    pub fn connected(&self) -> Result<()> {
        self.runtime.block_on(self.inner.connected())
    }

    /// See [`crate::Client::close`]. A program that exits without it may leave messages and verdicts unsent.
    pub fn close(&self) -> Result<()> {
        self.runtime.block_on(self.inner.close())
    }
}
