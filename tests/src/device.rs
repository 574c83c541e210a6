//! An MQTT client that sends exactly the packets or bytes that it is told to.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use mq_client::Tls;
use mq_mqtt::{
    Ack, ClientPacket, ConnAck, Connect, Disconnect, Publish, Qos, Reason, ServerPacket, Subscribe,
    SubscriptionOptions, Version, decode_server, frame_length,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::{Site, number_of, numbered, soon};

/// The first lines of a configuration that has MQTT listeners.
pub const MQTT: &str = "listen.mqtt = '127.0.0.1:0'\nlisten.websocket = '127.0.0.1:0'\n";

/// How many messages [`Device::flood`] sends ahead of their answers.
const WINDOW: u64 = 1000;

/// The CONNECT of version 5 that resumes a session, and keeps it for a day.
pub fn hello(client_id: &str) -> Connect {
    Connect {
        client_id: client_id.into(),
        clean_start: false,
        session_expiry: Some(86_400),
        ..Connect::default()
    }
}

/// A PUBLISH, with the identifier 1 if it needs one.
pub fn packet(topic: &str, qos: Qos, payload: impl Into<Bytes>) -> Publish {
    let packet_id = u16::from(qos != Qos::AtMostOnce);
    Publish { topic: topic.into(), qos, packet_id, payload: payload.into(), ..Publish::default() }
}

trait Line: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Line for T {}

/// One MQTT connection.
pub struct Device {
    socket: Box<dyn Line>,
    version: Version,
    input: BytesMut,
    /// It is written when the next packet has to be waited for.
    output: BytesMut,
    /// The broker's answer to its CONNECT.
    pub welcome: ConnAck,
}

impl Device {
    /// Connects, and says nothing.
    pub async fn silent(site: &Site, version: Version) -> Self {
        Self::dial(site, "mqtt", None, &[], version).await.expect("the broker listens")
    }

    /// The same at the listener of this key. A WebSocket's request gets these headers.
    pub async fn dial(
        site: &Site,
        listener: &str,
        tls: Option<&Tls>,
        headers: &[(&'static str, &str)],
        version: Version,
    ) -> Result<Self, tungstenite::Error> {
        let address = site.listener(listener).to_string();
        let socket = mq_tls::dial(&address, tls).await?;
        let socket: Box<dyn Line> = match listener.starts_with("websocket") {
            true => Box::new(upgrade(socket, &address, headers).await?),
            false => Box::new(socket),
        };
        Ok(Self {
            socket,
            version,
            input: BytesMut::new(),
            output: BytesMut::new(),
            welcome: ConnAck::default(),
        })
    }

    /// Connects and waits for the CONNACK, whatever that says.
    pub async fn connect(site: &Site, connect: Connect) -> Self {
        let device = Self::silent(site, connect.version).await.greet(connect).await;
        device.unwrap_or_else(|| panic!("there is no CONNACK\n{}", site.log()))
    }

    /// Sends a CONNECT and waits for the CONNACK, unless the broker hangs up.
    pub async fn greet(mut self, connect: Connect) -> Option<Self> {
        connect.encode(&mut self.output);
        match self.next().await? {
            ServerPacket::ConnAck(welcome) => Some(Self { welcome, ..self }),
            other => panic!("{other:?} is no CONNACK"),
        }
    }

    /// Connects with no identifier, and so with a session that ends with the connection.
    pub async fn passing(site: &Site, version: Version) -> Self {
        Self::connect(site, Connect { version, clean_start: true, ..Connect::default() }).await
    }

    /// Sends a packet.
    pub async fn send(&mut self, packet: ClientPacket) {
        packet.encode(self.version, &mut self.output);
        self.send_bytes(&[]).await;
    }

    /// Sends bytes. The broker may hang up before it has them all.
    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
        drop(self.socket.write_all(&self.output).await.and(self.socket.flush().await));
        self.output.clear();
    }

    /// The next packet, or `None` once the broker has hung up.
    pub async fn next(&mut self) -> Option<ServerPacket> {
        loop {
            let length = frame_length(&self.input).expect("a fixed header");
            if let Some(length) = length.filter(|&length| length <= self.input.len()) {
                let bytes = self.input.split_to(length).freeze();
                return Some(decode_server(self.version, bytes).expect("a sound packet"));
            }
            self.send_bytes(&[]).await;
            self.input.reserve(self.input.len().clamp(512, 64 << 10));
            soon(self.socket.read_buf(&mut self.input)).await.ok().filter(|&read| read > 0)?;
        }
    }

    /// The next packet, which must be a PUBLISH. It is not answered.
    pub async fn receive(&mut self) -> Publish {
        match self.next().await {
            Some(ServerPacket::Publish(publish)) => publish,
            other => panic!("{other:?} is no PUBLISH"),
        }
    }

    /// The same, with a PUBACK for QoS 1 that goes with whatever is sent next.
    pub async fn take(&mut self) -> Publish {
        let publish = self.receive().await;
        if publish.qos == Qos::AtLeastOnce {
            ClientPacket::PubAck(Ack::new(publish.packet_id)).encode(self.version, &mut self.output);
        }
        publish
    }

    /// Takes so many numbered messages.
    pub async fn take_numbers(&mut self, count: u64) -> Vec<u64> {
        let mut numbers = Vec::new();
        for _ in 0..count {
            numbers.push(number_of(&self.take().await.payload));
        }
        self.send_bytes(&[]).await;
        numbers
    }

    /// Publishes at QoS 1 or 2, and gives the reason in the PUBACK or PUBREC.
    pub async fn publish(&mut self, publish: Publish) -> Reason {
        let id = publish.packet_id;
        self.send(ClientPacket::Publish(publish)).await;
        match self.next().await {
            Some(ServerPacket::PubAck(ack) | ServerPacket::PubRec(ack)) if ack.packet_id == id => ack.reason,
            other => panic!("{other:?} does not answer {id}"),
        }
    }

    /// Publishes numbered messages at QoS 1. Gives the reasons that came before the broker hung up, if it did.
    pub async fn flood(
        &mut self,
        topic: impl Fn(u64) -> String,
        numbers: Range<u64>,
        bytes: usize,
    ) -> Vec<Reason> {
        let (mut reasons, mut sent) = (Vec::new(), numbers.start);
        let packet_id = |number: u64| (number % 60_000) as u16 + 1;
        for awaited in numbers.clone() {
            while sent < numbers.end.min(awaited + WINDOW) {
                let publish = packet(&topic(sent), Qos::AtLeastOnce, numbered(sent, bytes).payload);
                ClientPacket::Publish(Publish { packet_id: packet_id(sent), ..publish })
                    .encode(self.version, &mut self.output);
                sent += 1;
            }
            match self.next().await {
                Some(ServerPacket::PubAck(ack)) if ack.packet_id == packet_id(awaited) => {
                    reasons.push(ack.reason)
                }
                None => break,
                other => panic!("{other:?} does not answer message {awaited}"),
            }
        }
        reasons
    }

    /// Subscribes, and gives the reason in the SUBACK.
    pub async fn subscribe(&mut self, filter: &str, qos: Qos) -> Reason {
        self.subscribe_with(filter, SubscriptionOptions { qos, ..SubscriptionOptions::default() }, None).await
    }

    /// The same with options, and a subscription identifier.
    pub async fn subscribe_with(
        &mut self,
        filter: &str,
        options: SubscriptionOptions,
        id: Option<u32>,
    ) -> Reason {
        let filters = vec![(filter.into(), options)];
        let subscribe =
            Subscribe { packet_id: u16::MAX, subscription_id: id, filters, user_properties: Vec::new() };
        self.send(ClientPacket::Subscribe(subscribe)).await;
        match self.next().await {
            Some(ServerPacket::SubAck(ack)) => ack.reasons[0],
            other => panic!("{other:?} is no SUBACK"),
        }
    }

    /// Says goodbye, and waits until the broker has hung up.
    pub async fn leave(mut self) {
        self.send(ClientPacket::Disconnect(Disconnect::default())).await;
        while self.next().await.is_some() {}
    }

    /// Waits until the broker hangs up, and gives the reason in its DISCONNECT if it sent one.
    pub async fn dismissal(mut self) -> Option<Reason> {
        let mut reason = None;
        while let Some(packet) = self.next().await {
            if let ServerPacket::Disconnect(disconnect) = packet {
                reason = Some(disconnect.reason);
            }
        }
        reason
    }
}

/// A pipe whose bytes travel as a WebSocket's binary messages.
async fn upgrade(
    socket: mq_tls::Socket,
    address: &str,
    headers: &[(&'static str, &str)],
) -> Result<DuplexStream, tungstenite::Error> {
    let mut request = format!("ws://{address}/mqtt").into_client_request()?;
    for (name, value) in [("sec-websocket-protocol", "mqtt")].iter().chain(headers) {
        request.headers_mut().insert(*name, value.parse().expect("a header"));
    }
    let (mut websocket, (near, mut far)) =
        (tokio_tungstenite::client_async(request, socket).await?.0, tokio::io::duplex(1 << 20));
    tokio::spawn(async move {
        loop {
            let mut bytes = BytesMut::with_capacity(4096);
            let is_open = tokio::select! {
                read = far.read_buf(&mut bytes) => matches!(read, Ok(1..)) && websocket.send(Message::Binary(bytes.freeze())).await.is_ok(),
                message = websocket.next() => matches!(message, Some(Ok(Message::Binary(bytes))) if far.write_all(&bytes).await.is_ok()),
            };
            if !is_open {
                break;
            }
        }
    });
    Ok(near)
}
