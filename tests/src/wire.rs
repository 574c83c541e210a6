//! A connection that sends exactly the frames or bytes that it is told to.

use std::net::SocketAddr;

use futures_util::{SinkExt, StreamExt};
use mq_protocol::frame::{BrokerFrame, ClientFrame, Hello};
use mq_protocol::{Codec, MAX_FRAME_BYTES};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

use crate::soon;

/// One native connection.
pub struct Wire(Framed<TcpStream, Codec<BrokerFrame>>);

impl Wire {
    /// Connects, and says nothing.
    pub async fn silent(address: SocketAddr) -> Self {
        let mut codec = Codec::new();
        codec.set_limit(MAX_FRAME_BYTES);
        let socket = TcpStream::connect(address).await.expect("the broker listens");
        socket.set_nodelay(true).expect("a TCP socket");
        Self(Framed::new(socket, codec))
    }

    /// Connects and shakes hands.
    pub async fn greeted(address: SocketAddr) -> Self {
        let mut wire = Self::silent(address).await;
        wire.send(Hello::new(600_000, "wire".to_owned())).await;
        assert!(matches!(wire.next().await, Some(BrokerFrame::Welcome(_))));
        wire
    }

    /// Sends a frame.
    pub async fn send(&mut self, frame: impl Into<ClientFrame>) {
        self.0.send(frame.into()).await.expect("the broker reads");
    }

    /// Sends bytes. The broker may hang up before it has them all.
    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        drop(self.0.get_mut().write_all(bytes).await);
    }

    /// The next frame that is not a heartbeat, or `None` once the broker has hung up.
    pub async fn next(&mut self) -> Option<BrokerFrame> {
        loop {
            match soon(self.0.next()).await?.ok()? {
                BrokerFrame::Heartbeat(_) => {}
                frame => return Some(frame),
            }
        }
    }
}
