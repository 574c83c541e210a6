//! The configuration file's tables, key for key.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indexmap::IndexMap;
use mq_sizing::Storage;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::routes::Topic;
use super::table::tables;
use super::values::{Any, Limit, Positive, Size};
use super::{
    ConfigError, QueueSettings, WhenFull, channels, cluster, listeners, mqtt, pools, security, shed, sizing,
};
use crate::format::SessionWhenFull;

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct File {
    pub(super) data_dir: Option<PathBuf>,
    pub(super) max_message_size: Option<Positive<Size>>,
    pub(super) max_connections: Option<Limit<u64>>,
    pub(super) heartbeat: Option<Positive<Duration>>,
    pub(super) handshake_timeout: Option<Positive<Duration>>,
    pub(super) strict: bool,
    pub(super) listen: listeners::Table,
    pub(super) allow_anonymous: bool,
    pub(super) password_file: Option<PathBuf>,
    pub(super) users: IndexMap<String, security::UserTable>,
    pub(super) tls: Option<security::TlsTable>,
    pub(super) http: security::HttpTable,
    pub(super) peers: IndexMap<String, security::PeerTable>,
    pub(super) mqtt: mqtt::Table,
    pub(super) managers: IndexMap<String, Manager>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [managers.centre]")]
pub(super) struct Manager {
    pub(super) memory: Option<Positive<Size>>,
    pub(super) disk: Option<Limit<Size>>,
    pub(super) segment_size: Option<Positive<Size>>,
    pub(super) auto_create: Option<bool>,
    pub(super) max_queues: Option<Limit<u64>>,
    pub(super) resends: Resends,
    pub(super) sessions: Sessions,
    pub(super) cluster: Option<cluster::Table>,
    pub(super) queues: IndexMap<String, Arc<Queue>>,
    pub(super) pools: IndexMap<String, pools::Table>,
    pub(super) channels: IndexMap<String, channels::Table>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as { idle_after = \"30s\" }")]
pub(super) struct Sessions {
    pub(super) idle_after: Option<Limit<Duration>>,
    pub(super) target_delay: Option<Positive<Duration>>,
    pub(super) memory: Option<Positive<Size>>,
    pub(super) max_ready: Option<Limit<u64>>,
    pub(super) max_sessions: Option<Limit<u64>>,
    pub(super) expiry: Option<Limit<Duration>>,
    pub(super) max_messages: Option<Limit<u64>>,
    pub(super) max_bytes: Option<Limit<Size>>,
    pub(super) when_full: Option<SessionWhenFull>,
    pub(super) in_flight: Option<Positive<u64>>,
    pub(super) max_attempts: Option<Limit<u64>>,
    pub(super) backoff: Backoff,
    pub(super) lease: Option<Limit<Duration>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as { keep = \"90d\" }")]
pub(super) struct Resends {
    pub(super) keep: Option<Limit<Duration>>,
    pub(super) per_user: Option<Limit<u64>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [managers.centre.queues.tolls]")]
pub(super) struct Queue {
    pub(super) storage: Storage,
    #[serde(deserialize_with = "super::routes::list")]
    pub(super) topics: Vec<Topic>,
    pub(super) sizing: Option<sizing::Table>,
    pub(super) max_messages: Option<Limit<u64>>,
    pub(super) max_bytes: Option<Limit<Size>>,
    pub(super) ram_messages: Option<Any<u64>>,
    pub(super) when_full: Option<WhenFull>,
    pub(super) wait_timeout: Option<Limit<Duration>>,
    pub(super) in_flight: Option<Positive<u64>>,
    pub(super) max_attempts: Option<Limit<u64>>,
    pub(super) backoff: Backoff,
    pub(super) lease: Option<Limit<Duration>>,
    pub(super) expiry: Option<Limit<Duration>>,
    pub(super) low_priority_share: f64,
    pub(super) catch_up_rate: Option<Limit<u64>>,
    pub(super) max_delay: Option<Limit<Duration>>,
    pub(super) shed: Option<shed::Table>,
    pub(super) partitions: Option<Positive<u64>>,
    pub(super) partition_key: Option<String>,
    /// The table as it was written.
    #[serde(skip)]
    pub(super) stated: OnceLock<Arc<toml::Table>>,
    /// Its settings under segments of some size. Each order of an operator's needs those of all queues again.
    #[serde(skip)]
    pub(super) resolved: OnceLock<(u32, QueueSettings)>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as { first = \"100ms\", max = \"1m\" }")]
pub(super) struct Backoff {
    pub(super) first: Option<Any<Duration>>,
    pub(super) max: Option<Any<Duration>>,
}

tables!(File, Manager, Sessions, Resends, Queue, Backoff);

/// Reads a text into tables of some type. An error has its line.
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let locate = |key: String, error: &toml::de::Error| {
        let line = error.span().map(|span| 1 + text.bytes().take(span.start).filter(|&b| b == b'\n').count());
        explain(key, error).on_line(line)
    };
    let tables = toml::Deserializer::parse(text).map_err(|error| locate(String::new(), &error))?;
    serde_path_to_error::deserialize(tables).map_err(|error| locate(error.path().to_string(), error.inner()))
}

/// The same for tables that are no text.
pub(super) fn interpret<T: DeserializeOwned>(tables: &toml::Table) -> Result<T, ConfigError> {
    serde_path_to_error::deserialize(tables.clone())
        .map_err(|error| explain(error.path().to_string(), error.inner()))
}

fn explain(key: String, error: &toml::de::Error) -> ConfigError {
    let cause = error.message().trim().replace("unknown field", "unknown key");
    // Text in the wrong place there may well be a password.
    let is_delicate =
        ["users", "peers"].iter().any(|table| key.starts_with(table)) || key.ends_with(".cluster");
    let cause =
        match cause.strip_prefix("invalid type: string ").and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) if is_delicate => format!("this is text; write {expected}"),
            _ => cause,
        };
    ConfigError::at(
        key,
        cause.replace("missing field", "missing key").replace("type: sequence", "type: list"),
    )
}
