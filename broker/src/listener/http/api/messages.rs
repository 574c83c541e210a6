//! Messages in and out, in the forms that `mq put` and `mq get` use.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use bytes::Bytes;
use mq_protocol::admin::{BrowsePage, BrowseQuery};
use mq_protocol::frame::{Delivery, Verdict};
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, Message, Priority, TOPICS, json};
use mq_sizing::units::{format_duration, parse_duration};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use super::input::{Body, Nothing, Path, Query, Turn};
use crate::hub::quoted;
use crate::listener::http::Site;
use crate::listener::http::caller::Caller;
use crate::listener::http::errand::Errand;
use crate::listener::http::failure::Failure;
use crate::listener::http::leases::Terms;
use crate::operations::bad_request;
use crate::security::Pass;

const MAX_FETCH: u32 = 1000;
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_LEASE: Duration = Duration::from_secs(3600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Browsing {
    /// The `next` of the page before.
    after: Option<String>,
    /// The most to show: 20 unless stated, and at most 200.
    limit: Option<u32>,
    /// The most of each payload to show.
    payload_bytes: Option<u64>,
}

/// Shows a queue's messages, and changes nothing.
#[utoipa::path(
    get, path = "/queues/{queue}/messages", tag = "messages", params(("queue" = String, Path), Browsing),
    responses((status = OK, description = "A page", body = BrowsePage))
)]
pub(super) async fn browse(
    caller: Caller,
    Path(queue): Path<String>,
    Query(asked): Query<Browsing>,
) -> Answer<BrowsePage> {
    let mut query = BrowseQuery::new(queue);
    (query.after, query.limit, query.payload_bytes) = (asked.after, asked.limit, asked.payload_bytes);
    Ok(Json(caller.browse(query).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Descriptor {
    /// Whether the body is lines as for `mq put --jsonl`, to be accepted all or none. Otherwise it is one payload.
    #[serde(default)]
    jsonl: bool,
    /// The topic.
    topic: Option<String>,
    /// From 0 to 9.
    priority: Option<u8>,
    /// Whether a crash may lose it.
    #[serde(default)]
    transient: bool,
    /// Whether later subscribers of its topic get it too.
    #[serde(default)]
    retain: bool,
    /// How long it may wait, such as `30s`.
    expiry: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Accepted {
    /// For each message: `stored`, `replicated`, `buffered` or `shed`.
    receipts: Vec<&'static str>,
}

/// Puts messages to a queue. A request that is sent twice is stored twice.
#[utoipa::path(
    post, path = "/queues/{queue}/messages", tag = "messages", params(("queue" = String, Path), Descriptor),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = OK, description = "All are accepted", body = Accepted))
)]
pub(super) async fn put(
    caller: Caller,
    _turn: Turn,
    Path(queue): Path<String>,
    Query(descriptor): Query<Descriptor>,
    body: Body,
) -> Answer<Accepted> {
    let messages = descriptor.messages(&body, caller.0.hub.max_frame_bytes as usize)?;
    let receipts = Errand::new(&caller).publish(queue, messages).await?;
    Ok(Json(Accepted { receipts: receipts.into_iter().map(|receipt| receipt.name()).collect() }))
}

/// Publishes messages to the first manager's topics. Another's are the queue `$topics@MANAGER`.
#[utoipa::path(
    post, path = "/topics", tag = "messages", params(Descriptor),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = OK, description = "All are accepted", body = Accepted))
)]
pub(super) async fn publish(
    caller: Caller,
    turn: Turn,
    descriptor: Query<Descriptor>,
    body: Body,
) -> Answer<Accepted> {
    put(caller, turn, Path(TOPICS.to_owned()), descriptor, body).await
}

impl Descriptor {
    /// Encoded. Each has a copy of the query, so `max_bytes` bounds them together.
    fn messages(self, body: &Body, max_bytes: usize) -> Result<Vec<Bytes>, Fault> {
        let mut bytes = 0;
        let mut encode = |mut message: Message| {
            message.created.get_or_insert_with(SystemTime::now);
            let too_large = |text| Fault::new(ErrorCode::TooLarge, text);
            let encoded = message.encode().map_err(|error| too_large(error.to_string()))?;
            bytes += encoded.len();
            if bytes > max_bytes {
                return Err(too_large(format!(
                    "the messages are over {max_bytes} bytes together; send fewer"
                )));
            }
            Ok(encoded)
        };
        let mut template = Message::default().with_transient(self.transient).with_retain(self.retain);
        (template.topic, template.expiry) =
            (self.topic, self.expiry.map(|text| span("expiry", &text, Duration::MAX)).transpose()?);
        if let Some(level) = self.priority {
            template.priority =
                Priority::new(level).map_err(|error| bad_request(format!("priority: {error}")))?;
        }
        if !self.jsonl {
            template.payload = body.bytes.clone();
            return Ok(vec![encode(template)?]);
        }
        let text = body.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body.bytes);
        let lines =
            (1..).zip(text.split(|&byte| byte == b'\n')).filter(|(_, line)| !line.trim_ascii().is_empty());
        let read = |(number, line): (u64, _)| {
            encode(
                json::read(line, &template)
                    .map_err(|error| bad_request(format!("line {number}: {error}")))?,
            )
        };
        let messages: Vec<_> = lines.take(MAX_BATCH + 1).map(read).collect::<Result<_, _>>()?;
        if messages.is_empty() {
            Err(bad_request("the body has no line; send one for each message"))
        } else {
            Ok(messages)
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Fetching {
    /// The most to take: 1 unless stated, and at most 1,000.
    count: Option<u32>,
    /// How long to wait for the first: `1s` unless stated, and at most `1m`.
    wait: Option<String>,
    /// How long the verdict may take: `30s` unless stated, and at most `1h`.
    lease: Option<String>,
    /// Whether to acknowledge them at once. They are then lost if the response is.
    #[serde(default)]
    ack: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Fetched {
    /// Each as `mq get --json` prints it.
    #[schema(value_type = Vec<Object>)]
    messages: Vec<serde_json::Value>,
    /// Under which to settle them, unless there is nothing to settle.
    lease_id: Option<String>,
}

/// Takes messages from a queue. They come again unless their lease is settled in time.
#[utoipa::path(
    post, path = "/queues/{queue}/fetch", tag = "messages", params(("queue" = String, Path), Fetching),
    responses((status = OK, description = "The messages, if there were any", body = Fetched))
)]
pub(super) async fn fetch(
    State(site): State<Arc<Site>>,
    caller: Caller,
    _turn: Turn,
    Extension(pass): Extension<Pass>,
    Path(queue): Path<String>,
    Query(asked): Query<Fetching>,
) -> Answer<Fetched> {
    let count = Some(asked.count.unwrap_or(1)).filter(|count| (1..=MAX_FETCH).contains(count));
    let terms = Terms {
        queue: queue.clone(),
        count: count.ok_or_else(|| bad_request(format!("count: give 1 to {MAX_FETCH}")))?,
        wait: span("wait", asked.wait.as_deref().unwrap_or("1s"), MAX_WAIT)?,
        lease: span("lease", asked.lease.as_deref().unwrap_or("30s"), MAX_LEASE)?,
    };
    let (deliveries, lease) = site.leases.fetch(caller.0.clone(), pass, terms).await?;
    let (name, manager) = caller.0.hub.locate(&queue)?;
    // An outage must not look like an empty queue.
    if let Some((gateway, queue)) = caller.0.hub.replicated(name, manager).filter(|_| deliveries.is_empty()) {
        gateway.serves(queue).await?;
    }
    let mut lease = (!deliveries.is_empty()).then_some(lease);
    if let Some(lease) = lease.take_if(|_| asked.ack) {
        site.leases.settle(&caller, lease, Verdict::Ack).await?;
    }
    let show = |Delivery { attempt, envelope, .. }| {
        json::to_value(Message::decode(envelope.message).unwrap_or_default(), attempt, envelope.weight)
    };
    Ok(Json(Fetched {
        messages: deliveries.into_iter().map(show).collect(),
        lease_id: lease.map(|id| format!("{id:032x}")),
    }))
}

/// Settles all of a lease's messages.
#[utoipa::path(
    post, path = "/leases/{lease}/{verdict}", tag = "messages",
    params(("lease" = String, Path), ("verdict" = String, Path, description = "`ack`, `retry`, `reject` or `release`")),
    responses((status = NO_CONTENT, description = "The verdict is durable"))
)]
pub(super) async fn settle(
    State(site): State<Arc<Site>>,
    caller: Caller,
    Path((lease, verdict)): Path<(String, String)>,
    _: Query<Nothing>,
) -> Result<StatusCode, Failure> {
    let lease = u128::from_str_radix(&lease, 16)
        .map_err(|_| bad_request("this is no lease; pass the one that came with the messages"))?;
    let verdict = match &*verdict {
        "ack" => Verdict::Ack,
        "retry" => Verdict::Retry(None),
        "reject" => Verdict::Reject("over HTTP".to_owned()),
        "release" => Verdict::Release,
        other => {
            return Err(bad_request(format!(
                "{} is no verdict; use ack, retry, reject or release",
                quoted(other)
            ))
            .into());
        }
    };
    site.leases.settle(&caller, lease, verdict).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn span(key: &str, text: &str, longest: Duration) -> Result<Duration, Fault> {
    match parse_duration(text) {
        Ok(span) if span <= longest => Ok(span),
        Ok(_) => Err(bad_request(format!("{key}: give at most {}", format_duration(longest)))),
        Err(error) => Err(bad_request(format!("{key}: {error}"))),
    }
}
