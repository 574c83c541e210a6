//! The listeners: which protocol is served where, and whether under TLS.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};

use mq_protocol::DEFAULT_SERVER;
use serde::Deserialize;

use super::ConfigError;
use super::table::tables;

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [listen]")]
pub(super) struct Table {
    native: Option<String>,
    native_tls: Option<String>,
    mqtt: Option<String>,
    mqtt_tls: Option<String>,
    websocket: Option<String>,
    websocket_tls: Option<String>,
    http: Option<String>,
    http_tls: Option<String>,
}

tables!(Table);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Native,
    Mqtt,
    WebSocket,
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Listener {
    pub(crate) protocol: Protocol,
    pub(crate) has_tls: bool,
}

pub(crate) type Listeners = BTreeMap<Listener, SocketAddr>;

impl Listener {
    pub(crate) fn plain(protocol: Protocol) -> Self {
        Self { protocol, has_tls: false }
    }

    /// Its key in `[listen]`.
    pub(crate) fn key(self) -> &'static str {
        let keys = match self.protocol {
            Protocol::Native => ["native", "native_tls"],
            Protocol::Mqtt => ["mqtt", "mqtt_tls"],
            Protocol::WebSocket => ["websocket", "websocket_tls"],
            Protocol::Http => ["http", "http_tls"],
        };
        keys[usize::from(self.has_tls)]
    }
}

pub(super) fn resolve(table: &Table) -> Result<Listeners, ConfigError> {
    let stated = [
        (Protocol::Native, [&table.native, &table.native_tls]),
        (Protocol::Mqtt, [&table.mqtt, &table.mqtt_tls]),
        (Protocol::WebSocket, [&table.websocket, &table.websocket_tls]),
        (Protocol::Http, [&table.http, &table.http_tls]),
    ];
    let mut listeners = Listeners::new();
    for (protocol, texts) in stated {
        for (has_tls, text) in [false, true].into_iter().zip(texts) {
            let (listener, Some(text)) = (Listener { protocol, has_tls }, text) else { continue };
            let address = text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or_else(|| {
                let cause =
                    format!("{text:?} is not an address; write HOST:PORT, such as \"{DEFAULT_SERVER}\"");
                ConfigError::at(listener.key(), cause)
            })?;
            listeners.insert(listener, address);
        }
    }
    Ok(listeners)
}
