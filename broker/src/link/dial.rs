//! This broker's connection to another, as that one's client.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use mq_protocol::Codec;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Frame, Heartbeat, Hello};
use mq_sizing::units::format_duration;
use mq_tls::{Socket, Writer};
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::Decoder;

use crate::config::{MAX_HEARTBEAT, MIN_HEARTBEAT};
use crate::security::Peer;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 64 << 10;
/// With more than this to write, it takes nothing more from this broker.
const BUSY_BYTES: usize = 256 << 10;

pub(super) struct Dialled {
    reader: ReadHalf<Socket>,
    writer: Writer<WriteHalf<Socket>>,
    codec: Codec<BrokerFrame>,
    incoming: BytesMut,
    outgoing: BytesMut,
    heartbeat: Duration,
    heard_at: Instant,
    wrote_at: Instant,
    /// The longest frame that the other broker takes.
    pub(super) max_frame_bytes: u32,
}

impl Dialled {
    /// Connects and shakes hands. It then takes frames of up to so many bytes.
    pub(super) async fn connect(
        (server, peer): (&str, Peer),
        name: String,
        heartbeat: Duration,
        limit: u32,
    ) -> Result<Self, String> {
        let greeting = async {
            let socket = mq_tls::dial(server, peer.tls.as_ref()).await;
            let (reader, writer) =
                tokio::io::split(socket.map_err(|error| format!("cannot connect: {error}"))?);
            let mut dialled = Self {
                reader,
                writer: Writer::new(writer),
                codec: Codec::new(),
                incoming: BytesMut::new(),
                outgoing: BytesMut::new(),
                heartbeat: CONNECT_TIME,
                heard_at: Instant::now(),
                wrote_at: Instant::now(),
                max_frame_bytes: 0,
            };
            let mut hello = Hello::new(heartbeat.as_millis() as u32, name);
            hello.credentials = peer.credentials;
            dialled.push(&hello.into());
            loop {
                match dialled.exchange(true).await? {
                    Some(BrokerFrame::Welcome(welcome)) => {
                        let heartbeat = Duration::from_millis(welcome.heartbeat_ms.into());
                        dialled.heartbeat = heartbeat.clamp(MIN_HEARTBEAT, MAX_HEARTBEAT);
                        dialled.max_frame_bytes = welcome.max_frame_bytes;
                        dialled.codec.set_limit(limit);
                        return Ok(dialled);
                    }
                    Some(_) => return Err("its first frame is not Welcome".to_owned()),
                    None => {}
                }
            }
        };
        let patience = CONNECT_TIME.min(3 * heartbeat).max(Duration::from_secs(3));
        timeout(patience, greeting)
            .await
            .map_err(|_| format!("no answer in {}", format_duration(patience)))?
    }

    pub(super) fn push(&mut self, frame: &ClientFrame) {
        frame.encode(&mut self.outgoing);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.outgoing.len() > BUSY_BYTES
    }

    /// Writes or reads a little, and gives the next frame if one is there. Cancelling it loses nothing.
    pub(super) async fn exchange(&mut self, may_read: bool) -> Result<Option<BrokerFrame>, String> {
        let malformed =
            |error| format!("{error}; is this a WeirMQ broker's native listener, and does it want TLS?");
        match self.codec.decode(&mut self.incoming).map_err(malformed)? {
            Some(BrokerFrame::Goodbye(fault)) => return Err(format!("it hung up: {fault}")),
            Some(frame) => return Ok(Some(frame)),
            None => {}
        }
        let (patience, is_idle) = (3 * self.heartbeat, self.outgoing.is_empty() && self.writer.is_flushed());
        self.incoming.reserve(READ_BYTES);
        let mut room = (&mut self.incoming).limit(READ_BYTES);
        let broken = |error| format!("the connection broke: {error}");
        // Bytes that came while this broker was busy count before any silence does.
        tokio::select! {
            biased;
            written = self.writer.step(&mut self.outgoing), if !is_idle => {
                self.wrote_at = written.map(|()| Instant::now()).map_err(broken)?;
            }
            read = self.reader.read_buf(&mut room), if may_read => match read.map_err(broken)? {
                0 => return Err("it closed the connection".to_owned()),
                _ => self.heard_at = Instant::now(),
            },
            () = sleep_until(if may_read { self.heard_at } else { self.wrote_at } + patience) => {
                return Err(format!("nothing has passed for {}", format_duration(patience)));
            }
            () = sleep_until(self.wrote_at + self.heartbeat), if is_idle => self.push(&Heartbeat.into()),
        }
        Ok(None)
    }
}
