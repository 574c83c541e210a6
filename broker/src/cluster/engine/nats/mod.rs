//! The engine on NATS JetStream. `docs/cluster.md` says what was checked of it, and which of its means are avoided.

mod connection;

use std::time::{Duration, Instant};

use async_nats::HeaderMap;
use async_nats::header::{NATS_EXPECTED_LAST_SEQUENCE, NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_MESSAGE_ID};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::connection::Connection;
use super::{Engine, Extent, Guard, Shelf, Trouble, Which};
use crate::config::ClusterSettings;

/// A leader that has gone is replaced within 9 s, and a request to it must not add much to that.
const READ_TIME: Duration = Duration::from_secs(1);
const WRITE_TIME: Duration = Duration::from_millis(1500);
/// This takes an election.
const CREATE_TIME: Duration = Duration::from_secs(5);
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// What the subject and the headers take of the servers' `max_payload`.
const ENVELOPE_BYTES: usize = 1024;

/// JetStream's codes.
const NO_LEADER: u32 = 10008;
const NO_MESSAGE: u32 = 10037;
const NO_SUCH_NUMBER: u32 = 10043;
const NOT_DELETED: u32 = 10057;
const NO_STREAM: u32 = 10059;
const WRONG_LAST_NUMBER: u32 = 10071;
const DUPLICATE_UNDER_WAY: u32 = 10158;
const WRONG_LAST_NUMBER_UNDER_WAY: u32 = 10164;

#[derive(Debug)]
pub(crate) struct Nats {
    connection: Connection,
    replicas: u32,
    /// A key and a turn that are said to be under way, and since when.
    watched: Mutex<Option<(String, u64, Instant)>>,
}

/// The fields that count, of any of JetStream's answers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    error: Option<Refusal>,
    seq: u64,
    duplicate: bool,
    message: Option<Stored>,
    config: Map<String, Value>,
    state: Option<State>,
    cluster: Group,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    leader: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    err_code: u32,
    description: String,
}

#[derive(Deserialize)]
struct Stored {
    seq: u64,
    #[serde(default)]
    data: String,
}

#[derive(Deserialize)]
struct State {
    first_seq: u64,
    last_seq: u64,
    messages: u64,
    bytes: u64,
}

impl Reply {
    fn is(&self, codes: &[u32]) -> bool {
        self.error.as_ref().is_some_and(|error| codes.contains(&error.err_code))
    }

    fn checked(self, shelf: &Shelf) -> Result<Self, Trouble> {
        let Some(Refusal { err_code, description }) = &self.error else { return Ok(self) };
        let text = format!("the cluster says of {}: {}", shelf.name, description.escape_debug());
        Err(Trouble { text, lacks_shelf: *err_code == NO_STREAM })
    }
}

impl Nats {
    pub(crate) fn new(settings: &ClusterSettings) -> Self {
        Self { connection: Connection::new(settings), replicas: settings.replicas, watched: Mutex::default() }
    }

    async fn ask(
        &self,
        shelf: &Shelf,
        (subject, headers, body): (String, HeaderMap, Bytes),
        patience: Duration,
    ) -> Result<Reply, Trouble> {
        let read = |answer: &[u8]| match serde_json::from_slice::<Reply>(answer) {
            Ok(reply) if reply.is(&[NO_LEADER]) => None,
            reply => Some(reply.map_err(|_| garbled(shelf))),
        };
        self.connection.request(&shelf.name, (subject, headers, body), patience, read).await?
    }

    async fn call(
        &self,
        verb: &str,
        shelf: &Shelf,
        body: Value,
        patience: Duration,
    ) -> Result<Reply, Trouble> {
        let subject = format!("$JS.API.STREAM.{verb}.{}", shelf.name);
        self.ask(shelf, (subject, HeaderMap::new(), body.to_string().into()), patience).await
    }

    /// A leader of version 2.10 goes on taking a write that has failed for one that is under way. Another does not.
    fn is_stuck(&self, key: &str, turn: u64) -> bool {
        let mut watched = self.watched.lock();
        watched.take_if(|(.., since)| since.elapsed() > 2 * STUCK_AFTER);
        watched.get_or_insert_with(|| (key.to_owned(), turn, Instant::now()));
        watched
            .take_if(|(own, own_turn, since)| {
                (&**own, *own_turn) == (key, turn) && since.elapsed() > STUCK_AFTER
            })
            .is_some()
    }

    /// The keys of a stream's configuration that a shelf depends on.
    fn configuration(&self, shelf: &Shelf) -> Map<String, Value> {
        let limit = |most: Option<u64>| most.map_or(-1, |most| most.try_into().unwrap_or(i64::MAX));
        let nanoseconds = |span: Duration| span.as_nanos().try_into().unwrap_or(i64::MAX);
        let keys = [
            ("name", json!(shelf.name)),
            ("subjects", json!([subject(shelf, ">")])),
            ("retention", json!("limits")),
            ("storage", json!("file")),
            ("num_replicas", json!(self.replicas)),
            ("discard", json!(if shelf.keeps_latest { "old" } else { "new" })),
            ("max_msgs_per_subject", json!(limit(shelf.keeps_latest.then_some(1)))),
            ("max_msgs", json!(limit(shelf.max_records))),
            ("max_bytes", json!(limit(shelf.max_bytes))),
            ("max_age", json!(shelf.max_age.map_or(0, nanoseconds))),
            ("duplicate_window", json!(nanoseconds(shelf.memory))),
        ];
        keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

impl Engine for Nats {
    async fn establish(&self, shelf: &Shelf) -> Result<(), Trouble> {
        let found = self.call("INFO", shelf, json!({}), READ_TIME).await?;
        let (verb, Reply { config: old, state, .. }) = match found.is(&[NO_STREAM]) {
            true => ("CREATE", Reply::default()),
            false => ("UPDATE", found.checked(shelf)?),
        };
        // Whatever else an operator has set, such as its placement, stays.
        let mut new = old.clone();
        new.extend(self.configuration(shelf));
        // Other brokers rely on these, so one with a weaker configuration must not take them down.
        let promises = ["num_replicas", "duplicate_window", "max_age", "max_msgs"];
        for key in promises.into_iter().filter(|&key| shelf.keeps_latest || key != "max_msgs") {
            let strength = |value: &Value| value.as_u64().filter(|&most| most > 0).unwrap_or(u64::MAX);
            if let Some(kept) = old.get(key).filter(|kept| strength(kept) > strength(&new[key])) {
                tracing::warn!(
                    "{} keeps its {key}, which is more than this broker is configured for",
                    shelf.name
                );
                new.insert(key.to_owned(), kept.clone());
            }
        }
        // A server would delete the oldest records to get under a lower limit, so a log that is near it keeps its old one.
        for (key, used) in
            state.iter().flat_map(|state| [("max_msgs", state.messages), ("max_bytes", state.bytes)])
        {
            let limit = |keys: &Map<String, Value>| keys.get(key).and_then(Value::as_u64).unwrap_or(u64::MAX);
            if !shelf.keeps_latest && limit(&new) < limit(&old) && used > limit(&new) / 2 {
                new.insert(key.to_owned(), old.get(key).cloned().unwrap_or(json!(-1)));
            }
        }
        if new != old {
            self.call(verb, shelf, new.into(), CREATE_TIME).await?.checked(shelf)?;
        }
        Ok(())
    }

    async fn append(
        &self,
        shelf: &Shelf,
        key: &str,
        guard: Guard,
        record: Bytes,
    ) -> Result<Option<u64>, Trouble> {
        let mut headers = HeaderMap::new();
        match guard {
            Guard::Turn(turn) => headers.insert(NATS_MESSAGE_ID, format!("{key}.{turn}")),
            Guard::Following(number) => headers.insert(NATS_EXPECTED_LAST_SEQUENCE, number.to_string()),
            // Version 2.9 checks the subject before it replicates, and so lets two writers pass at once. The
            // identifier stops the second.
            Guard::Replacing(number) => {
                headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, number.to_string());
                headers.insert(NATS_MESSAGE_ID, format!("{key}.{number}"));
            }
        }
        let reply = self.ask(shelf, (subject(shelf, key), headers, record), WRITE_TIME).await?;
        let is_under_way = (reply.duplicate && reply.seq == 0) || reply.is(&[DUPLICATE_UNDER_WAY]);
        if let Guard::Turn(turn) = guard
            && is_under_way
            && self.is_stuck(key, turn)
        {
            self.depose(shelf).await?;
        }
        if reply.duplicate || is_under_way || reply.is(&[WRONG_LAST_NUMBER, WRONG_LAST_NUMBER_UNDER_WAY]) {
            return Ok(None);
        }
        Some(reply.checked(shelf)?.seq).filter(|&number| number > 0).map(Some).ok_or_else(|| garbled(shelf))
    }

    async fn read(&self, shelf: &Shelf, which: Which<'_>) -> Result<Option<(u64, Bytes)>, Trouble> {
        let request = match which {
            Which::At(number) => json!({ "seq": number }),
            Which::Latest(key) => json!({ "last_by_subj": subject(shelf, key) }),
            Which::Next(number, word) => {
                json!({ "seq": number, "next_by_subj": subject(shelf, word) + ".>" })
            }
        };
        let reply = self.call("MSG.GET", shelf, request, READ_TIME).await?;
        if reply.is(&[NO_MESSAGE]) {
            return Ok(None);
        }
        let Stored { seq, data } = reply.checked(shelf)?.message.ok_or_else(|| garbled(shelf))?;
        Ok(Some((seq, STANDARD.decode(data).map_err(|_| garbled(shelf))?.into())))
    }

    async fn delete(&self, shelf: &Shelf, number: u64) -> Result<(), Trouble> {
        let reply =
            self.call("MSG.DELETE", shelf, json!({ "seq": number, "no_erase": true }), WRITE_TIME).await?;
        let says_missing = |error: &Refusal| error.description.contains("no message found");
        let was_gone =
            reply.is(&[NO_SUCH_NUMBER]) || (reply.is(&[NOT_DELETED]) && reply.error.iter().any(says_missing));
        if was_gone { Ok(()) } else { reply.checked(shelf).map(drop) }
    }

    async fn extent(&self, shelf: &Shelf) -> Result<Extent, Trouble> {
        let reply = self.call("INFO", shelf, json!({}), READ_TIME).await?.checked(shelf)?;
        let State { first_seq, last_seq, messages, bytes } = reply.state.ok_or_else(|| garbled(shelf))?;
        let leader = crc32fast::hash(reply.cluster.leader.as_bytes());
        let replicas =
            reply.config.get("num_replicas").and_then(Value::as_u64).ok_or_else(|| garbled(shelf))?;
        Ok(Extent { first: first_seq, last: last_seq, records: messages, bytes, leader, replicas })
    }

    async fn depose(&self, shelf: &Shelf) -> Result<(), Trouble> {
        self.call("LEADER.STEPDOWN", shelf, json!({}), READ_TIME).await?.checked(shelf).map(drop)
    }

    async fn announce(&self, shelf: &Shelf, number: u64, record: Bytes) {
        self.connection.announce(&shelf.name, number, record).await;
    }

    fn max_record_bytes(&self) -> usize {
        self.connection.max_payload().saturating_sub(ENVELOPE_BYTES)
    }
}

fn subject(shelf: &Shelf, key: &str) -> String {
    format!("weir.{}.{key}", shelf.name)
}

fn garbled(shelf: &Shelf) -> Trouble {
    Trouble::new(format!(
        "what answers for {} is not JetStream; check who else uses its subjects",
        shelf.name
    ))
}
