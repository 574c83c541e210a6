//! The client: one connection, shared by its publishers and consumers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::{Address, TOPICS};

use crate::builder::Settings;
use crate::connection::{CloseOnDrop, Hub};
use crate::request::ReplyPublishers;
use crate::state::Ending;
use crate::{
    ClientBuilder, ConsumerBuilder, Error, Message, Publisher, Receipt, Requester, Result, SessionBuilder,
    Subscription, random, session,
};

/// A connection to a broker, which is made again whenever it is lost. Clones share it.
///
/// The connection lasts until [`close`](Self::close), or until the client and all its publishers and
/// consumers are dropped and have finished their work.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
}

struct Shared {
    hub: Arc<Hub>,
    settings: Arc<Settings>,
    replies: ReplyPublishers,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.hub.seal();
    }
}

impl Client {
    /// Connects to the broker at `HOST:PORT` with the default settings, and fails if this first attempt does.
    pub async fn connect(server: impl ToString) -> Result<Self> {
        Self::builder().connect(server).await
    }

    /// A builder, for other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    pub(crate) fn new(hub: Arc<Hub>, settings: Arc<Settings>) -> Self {
        Self { shared: Arc::new(Shared { hub, settings, replies: ReplyPublishers::default() }) }
    }

    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.shared.hub
    }

    /// A publisher to `QUEUE` or `QUEUE@MANAGER`.
    ///
    /// This checks only the name. If the broker has no such queue, it refuses the messages.
    pub fn publisher(&self, queue: &str) -> Result<Publisher> {
        parse_queue(queue)?;
        Publisher::new(self.hub(), &self.shared.settings, queue)
    }

    /// A consumer of `QUEUE` or `QUEUE@MANAGER`. Await it, after setting any options.
    pub fn consumer(&self, queue: &str) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), queue)
    }

    /// A publisher to the topics of the broker's first manager. Each message needs a [`Message::topic`].
    ///
    /// A message that no route wants has the receipt [`Shed`](Receipt::Shed).
    pub fn topics(&self) -> Result<Publisher> {
        self.publisher(TOPICS)
    }

    /// As [`topics`](Self::topics), on this manager.
    pub fn topics_on(&self, manager: &str) -> Result<Publisher> {
        self.publisher(&format!("{TOPICS}@{manager}"))
    }

    /// A temporary session with a filter such as `toll/+/passage`, or a [`Subscription`] with a selector.
    /// Await it, after setting any options.
    ///
    /// It lives in the broker's RAM, and ends when it is closed or 30 seconds after its connection is lost.
    pub fn subscribe(&self, subscription: impl Into<Subscription>) -> SessionBuilder {
        self.session(&format!("~sub-{:032x}", random::unique_u128())).subscribe(subscription)
    }

    /// The session `NAME` or `NAME@MANAGER`, which gathers messages while it has no consumer. It is created if
    /// need be. Await it, after setting any options.
    pub fn session(&self, name: &str) -> SessionBuilder {
        SessionBuilder::new(self.consumer(name))
    }

    /// Ends the session `NAME` or `NAME@MANAGER`, purges its messages, and waits until that is durable.
    ///
    /// After a lost connection it asks again, and then a session that is missing counts as ended.
    pub async fn end_session(&self, name: &str) -> Result<()> {
        session::check_address(name)?;
        let ending = CloseOnDrop(self.hub().attach(Ending::new(name.into()))?);
        ending.0.wait(|ending| ending.outcome()).await
    }

    /// A requester that sends to this queue, and gets its replies on a temporary queue of its own.
    pub async fn requester(&self, queue: &str) -> Result<Requester> {
        Requester::open(self, queue).await
    }

    /// Publishes a reply to the queue or topic that `request` names, under the request's correlation id.
    ///
    /// If the requester has gone, so has its queue, and the reply is refused.
    pub async fn reply(&self, request: &Message, reply: impl Into<Message>) -> Result<Receipt> {
        self.shared.replies.publish(self, request, reply.into()).await
    }

    /// Whether there is a connection at this moment.
    pub fn is_connected(&self) -> bool {
        self.connected_for().is_some()
    }

    /// How long the present connection has lasted, if there is one.
    pub fn connected_for(&self) -> Option<Duration> {
        self.hub().connected_for()
    }

    /// Waits until there is a connection, or the client [gives up](ClientBuilder::give_up_after).
    pub async fn connected(&self) -> Result<()> {
        self.hub().connected().await
    }

    /// Waits for the answer to every message sent, closes all publishers and consumers, and hangs up.
    ///
    /// It fails if the client [gave up](ClientBuilder::give_up_after) meanwhile. Refusals go to their
    /// receipts and to [`Publisher::flush`], not here, and only
    /// [`Consumer::close`](crate::Consumer::close) tells whether verdicts were confirmed.
    pub async fn close(&self) -> Result<()> {
        self.hub().close();
        self.hub().ended().await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.shared.settings.name;
        f.debug_struct("Client").field("name", name).field("connected", &self.is_connected()).finish()
    }
}

pub(crate) fn parse_queue(queue: &str) -> Result<Address<'_>> {
    Address::parse(queue).map_err(|error| Error::Invalid(format!("{queue:?} cannot name a queue: {error}")))
}
