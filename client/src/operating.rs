//! What a client can see of its broker, and have it do. Where there are users, each takes a role or a right.

use bytes::Bytes;
use mq_protocol::admin::{
    self, BrowsePage, BrowseQuery, Effect, Estimate, EstimateQuery, Order, QueueDetail,
};
use mq_protocol::status::{
    self, Arrivals, ArrivalsQuery, OriginPage, OriginsQuery, SessionPage, SessionsQuery, Status,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::client::parse_queue;
use crate::connection::CloseOnDrop;
use crate::state::Query;
use crate::{Client, Error, Result};

/// Every broker takes a frame of this length.
const MAX_ARGUMENT_BYTES: usize = 60 << 10;

impl Client {
    /// The broker's managers and queues, with their books.
    pub async fn status(&self) -> Result<Status> {
        self.query(status::STATUS_QUERY, &json!({})).await
    }

    /// One queue, with its settings and how deep arrivals find it.
    pub async fn queue(&self, queue: &str) -> Result<QueueDetail> {
        parse_queue(queue)?;
        self.query(admin::QUEUE_QUERY, &json!({ "queue": queue })).await
    }

    /// One page of a manager's sessions, in order of name. It wakes none of them.
    pub async fn sessions(&self, query: &SessionsQuery) -> Result<SessionPage> {
        self.query(status::SESSIONS_QUERY, query).await
    }

    /// One page of the spools and channels that forward to a manager, with their accounts and gaps.
    pub async fn origins(&self, query: &OriginsQuery) -> Result<OriginPage> {
        self.query(status::ORIGINS_QUERY, query).await
    }

    /// The times and sizes of the messages that a queue was offered since the last answer. Ask again within ten
    /// seconds, and before 65,536 more have come.
    pub async fn arrivals(&self, query: &ArrivalsQuery) -> Result<Arrivals> {
        parse_queue(&query.queue)?;
        self.query(status::ARRIVALS_QUERY, query).await
    }

    /// One page of a queue's messages, which stay where they are.
    pub async fn browse(&self, query: &BrowseQuery) -> Result<BrowsePage> {
        self.query(admin::BROWSE_QUERY, query).await
    }

    /// The plan that the broker would give a queue with this traffic.
    pub async fn estimate(&self, query: &EstimateQuery) -> Result<Estimate> {
        self.query(admin::ESTIMATE_QUERY, query).await
    }

    /// Has the broker change a queue, and waits until that is durable. This client's other work waits too.
    ///
    /// An order is never sent twice. If the connection is lost before its answer, it fails with [`Error::Unknown`].
    pub async fn order(&self, order: &Order) -> Result<Effect> {
        self.query(admin::ORDER_QUERY, order).await
    }

    /// Begins a backup of every message that the broker has stored so far. A client takes one at a time.
    pub async fn backup(&self) -> Result<Backup> {
        let first = self.ask(admin::BACKUP_QUERY, &json!({ "begin": true })).await?;
        Ok(Backup { client: Some(self.clone()), first: Some(first) })
    }

    async fn query<T: DeserializeOwned>(&self, name: &'static str, arguments: &impl Serialize) -> Result<T> {
        let answer = serde_json::from_slice(&self.ask(name, arguments).await?);
        answer.map_err(|error| Error::Protocol(format!("the broker's {name} cannot be read: {error}")))
    }

    async fn ask(&self, name: &'static str, arguments: &impl Serialize) -> Result<Vec<u8>> {
        let arguments = serde_json::to_vec(arguments).expect("every key is text, and a Vec takes all bytes");
        if arguments.len() > MAX_ARGUMENT_BYTES {
            return Err(Error::Invalid(format!(
                "the query is too long; keep it within {MAX_ARGUMENT_BYTES} bytes"
            )));
        }
        let query = CloseOnDrop(self.hub().attach(Query::new(name, arguments.into()))?);
        query.0.wait(Query::take_answer).await
    }
}

/// A backup that is under way. Its pieces, one after the other, are the file that `mq-broker restore` takes.
///
/// The broker gives it up if no piece is asked for in a minute.
#[derive(Debug)]
pub struct Backup {
    /// Absent after the end. A piece that has failed or was not awaited is gone, and no later one may pass for it.
    client: Option<Client>,
    first: Option<Vec<u8>>,
}

impl Backup {
    /// The next piece, or `None` once the backup is whole. After an error or a cancelled call, begin again.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let client =
            self.client.take().ok_or_else(|| Error::Invalid("this backup is over; begin another".into()))?;
        let piece = match self.first.take() {
            Some(first) => first,
            None => client.ask(admin::BACKUP_QUERY, &json!({})).await?,
        };
        self.client = (!piece.is_empty()).then_some(client);
        Ok((!piece.is_empty()).then(|| piece.into()))
    }
}
