//! The broker's end of a connection, for a test to script.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use mq_protocol::frame::*;
use mq_protocol::{Codec, Message, Outcome, VERSION};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::codec::Framed;

use super::{MAX_FRAME_BYTES, soon};

/// The body of the client's next frame, which must be of this kind.
macro_rules! receive {
    ($peer:expr, $kind:ident) => {
        match $peer.next().await {
            Some(mq_protocol::frame::ClientFrame::$kind(body)) => body,
            other => panic!("expected {}, got {other:?}", stringify!($kind)),
        }
    };
}
pub(crate) use receive;

/// A port that refuses connections, and that nobody else can take.
pub(crate) struct Vacancy(TcpSocket);

impl Vacancy {
    pub(crate) fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub(crate) fn listen(self) -> Listener {
        Listener(self.0.listen(128).unwrap())
    }
}

pub(crate) struct Listener(pub(super) TcpListener);

impl Listener {
    pub(crate) fn new() -> Self {
        Vacancy::new().listen()
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    /// The next connection, before its handshake.
    pub(crate) async fn accept_raw(&self) -> Peer {
        Peer::new(soon(self.0.accept()).await.unwrap().0)
    }

    /// The next connection, with a heartbeat too slow to matter.
    pub(crate) async fn accept(&self) -> Peer {
        let mut peer = self.accept_raw().await;
        peer.welcome(600_000).await;
        peer
    }
}

pub(crate) struct Peer(pub(super) Framed<TcpStream, Codec<ClientFrame>>);

impl Peer {
    pub(super) fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        let mut codec = Codec::new();
        codec.set_limit(MAX_FRAME_BYTES);
        Self(Framed::with_capacity(stream, codec, 256 << 10))
    }

    pub(crate) async fn welcome(&mut self, heartbeat_ms: u32) -> Hello {
        let hello = receive!(self, Hello);
        self.send(Welcome::new(VERSION, heartbeat_ms, MAX_FRAME_BYTES)).await;
        hello
    }

    /// The next frame, or `None` once the client has hung up.
    pub(crate) async fn next(&mut self) -> Option<ClientFrame> {
        soon(self.0.next()).await.map(Result::unwrap)
    }

    pub(crate) async fn send(&mut self, frame: impl Into<BrokerFrame>) {
        self.0.send(frame.into()).await.unwrap();
    }

    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).await.unwrap();
    }

    pub(crate) async fn open_stream(&mut self, continuity: Continuity) -> OpenStream {
        let open = receive!(self, OpenStream);
        self.send(StreamOpened::new(open.handle, Ticket::new(1, 1), continuity)).await;
        open
    }

    /// Reads frames until they have brought exactly these payloads, numbered from `first`.
    pub(crate) async fn expect_payloads(&mut self, first: u64, payloads: &[&str]) {
        let mut found = Vec::new();
        while found.len() < payloads.len() {
            let publish = receive!(self, Publish);
            assert_eq!(publish.first, first + found.len() as u64);
            found.extend(
                publish.messages.into_iter().map(|sent| Message::decode(sent.message).unwrap().payload),
            );
        }
        assert_eq!(found, payloads);
    }

    pub(crate) async fn answer(&mut self, handle: Handle, first: u64, outcomes: &[Outcome]) {
        let runs = outcomes.iter().map(|outcome| OutcomeRun::new(1, *outcome)).collect();
        self.send(Receipts::new(handle, first, runs, "no room".into(), None)).await;
    }

    pub(crate) async fn open_consumer(&mut self) -> OpenConsumer {
        let open = receive!(self, OpenConsumer);
        self.send(ConsumerOpened::new(open.handle)).await;
        open
    }

    /// Confirms the next `OpenSession`, with just the subscriptions that it names.
    pub(crate) async fn open_session(&mut self, resumed: bool) -> OpenSession {
        let open = receive!(self, OpenSession);
        self.send(SessionOpened::new(open.handle, resumed, open.subscriptions.clone())).await;
        open
    }

    pub(crate) async fn deliver(&mut self, handle: Handle, first: u64, payloads: &[&str]) {
        let encode = |payload: &&str| Message::from(*payload).encode().unwrap();
        self.deliver_encoded(handle, first, payloads.iter().map(encode).collect()).await;
    }

    pub(crate) async fn deliver_encoded(&mut self, handle: Handle, first: u64, messages: Vec<Bytes>) {
        let deliveries = messages.into_iter().map(|message| Delivery::new(1, Envelope::new(message)));
        self.send(Deliver::new(handle, first, deliveries.collect())).await;
    }

    /// Confirms the next `Close`, and returns the verdicts that came before it.
    pub(crate) async fn confirm_close(&mut self) -> Vec<SettleRun> {
        let mut runs = Vec::new();
        loop {
            match self.next().await {
                Some(ClientFrame::Settle(settle)) => runs.extend(settle.runs),
                Some(ClientFrame::Statement(_)) => {}
                Some(ClientFrame::Close(close)) => {
                    self.send(Closed::new(close.handle, None)).await;
                    return runs;
                }
                other => panic!("expected Settle or Close, got {other:?}"),
            }
        }
    }
}
