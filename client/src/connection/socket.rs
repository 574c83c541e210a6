//! One connection: the handshake, then frames both ways until it breaks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Frame, Heartbeat, Hello};
use mq_protocol::{Codec, CodecError, MAX_FRAME_BYTES, VERSION};
use mq_tls::Writer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{self, Instant, MissedTickBehavior};
use tokio_util::codec::Decoder;

use super::Hub;
use crate::builder::Settings;
use crate::state::Break;
use crate::{Error, Result};

/// Payloads are slices of the read buffer, so this is also the most that one small message can pin.
const READ_BYTES: usize = 256 << 10;
const MIN_READ_BYTES: usize = 16 << 10;
/// Ticks come twice in a heartbeat interval, so that the gap between two frames is never more than one.
const TICKS_PER_HEARTBEAT: u32 = 2;
const SILENT_HEARTBEATS: u32 = 3;

pub(crate) struct Socket {
    reader: ReadHalf<mq_tls::Socket>,
    writer: Writer<WriteHalf<mq_tls::Socket>>,
    codec: Codec<BrokerFrame>,
    input: BytesMut,
    heartbeat: Duration,
    max_frame_bytes: u32,
    /// When the broker was last heard.
    pub(super) heard: Instant,
    /// Whether it got any work done, or lived through a heartbeat interval.
    pub(super) proven: bool,
}

impl Socket {
    /// Connects and shakes hands.
    pub(super) async fn open(server: &str, settings: &Settings, timeout: Duration) -> Result<Self> {
        let opening = time::timeout(timeout, Self::greet(server, settings)).await;
        let late = || io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {timeout:.1?}"));
        match opening.unwrap_or_else(|_| Err(late().into())) {
            Ok((socket, BrokerFrame::Welcome(welcome))) if welcome.version == VERSION => {
                let mut socket = Self { max_frame_bytes: welcome.max_frame_bytes, ..socket };
                socket.codec.set_limit(MAX_FRAME_BYTES);
                if welcome.heartbeat_ms > 0 {
                    socket.heartbeat = Duration::from_millis(welcome.heartbeat_ms.into());
                }
                Ok(socket)
            }
            Ok((_, BrokerFrame::Goodbye(fault))) => Err(fault.into()),
            Err(CodecError::Io(cause)) => {
                Err(Error::Unreachable { server: server.into(), cause: Arc::new(cause) })
            }
            _ => Err(Error::Protocol(format!(
                "{server} does not speak version {VERSION} of WeirMQ's protocol; name the broker's native listener, and use TLS if it has that"
            ))),
        }
    }

    async fn greet(server: &str, settings: &Settings) -> Result<(Self, BrokerFrame), CodecError> {
        let (mut reader, mut writer) = tokio::io::split(mq_tls::dial(server, settings.tls.as_ref()).await?);
        let heartbeat = settings.heartbeat;
        let heartbeat_ms = u32::try_from(heartbeat.as_millis()).unwrap_or(u32::MAX);
        let (mut hello, mut bytes) = (Hello::new(heartbeat_ms, settings.name.clone()), BytesMut::new());
        hello.credentials.clone_from(&settings.credentials);
        ClientFrame::from(hello).encode(&mut bytes);
        writer.write_all(&bytes).await?;
        writer.flush().await?;
        let (mut codec, mut input) = (Codec::new(), BytesMut::new());
        loop {
            if let Some(frame) = codec.decode(&mut input)? {
                let (heard, writer) = (Instant::now(), Writer::new(writer));
                return Ok((
                    Self {
                        reader,
                        writer,
                        codec,
                        input,
                        heartbeat,
                        max_frame_bytes: 0,
                        heard,
                        proven: false,
                    },
                    frame,
                ));
            }
            if reader.read_buf(&mut input).await? == 0 {
                return Err(hung_up().into());
            }
        }
    }

    /// Moves frames until the hub is done or the connection breaks. Reading never waits for writing.
    pub(super) async fn run(&mut self, hub: &Hub) -> io::Result<()> {
        let mut out = BytesMut::new();
        let mut ticks = time::interval(self.heartbeat / TICKS_PER_HEARTBEAT);
        // Silence is counted in ticks, so that a process that was suspended does not blame the broker.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        let (mut silent_ticks, mut spoke, mut writable) = (0, false, true);
        loop {
            self.route_input(hub).map_err(io::Error::other)?;
            if let Some(stall) = hub.stall() {
                let text = format!("it answered nothing for {stall:?}");
                return Err(io::Error::new(io::ErrorKind::TimedOut, text));
            }
            if out.is_empty() {
                hub.fill(&mut out, self.max_frame_bytes);
            }
            if hub.is_done() {
                return Ok(());
            }
            let is_written = out.is_empty() && self.writer.is_flushed();
            tokio::select! {
                read = self.reader.read_buf(&mut self.input) => {
                    if read? == 0 {
                        return Err(hung_up());
                    }
                    (silent_ticks, self.heard) = (0, Instant::now());
                }
                written = self.writer.step(&mut out), if writable && !is_written => {
                    // After a failed write, the broker's last receipts and its reason may still be readable.
                    (spoke, writable) = (true, written.is_ok());
                }
                () = hub.work_arrived(), if out.is_empty() => {}
                _ = ticks.tick() => {
                    silent_ticks += 1;
                    if silent_ticks > SILENT_HEARTBEATS * TICKS_PER_HEARTBEAT {
                        let text = format!("it fell silent for {:?}", self.heartbeat * SILENT_HEARTBEATS);
                        return Err(io::Error::new(io::ErrorKind::TimedOut, text));
                    }
                    if !std::mem::take(&mut spoke) && out.is_empty() {
                        ClientFrame::from(Heartbeat).encode(&mut out);
                    }
                }
            }
        }
    }

    /// Routes every whole frame that has arrived, and makes room for the next read.
    fn route_input(&mut self, hub: &Hub) -> Result<(), Break> {
        let violation = |error: CodecError| Break::Violation(error.to_string());
        while let Some(frame) = self.codec.decode(&mut self.input).map_err(violation)? {
            let (handle, is_work) = match &frame {
                BrokerFrame::Heartbeat(_) => {
                    self.proven = true;
                    continue;
                }
                BrokerFrame::Goodbye(fault) => return Err(Break::Told(fault.clone())),
                BrokerFrame::Receipts(frame) => (frame.handle, true),
                BrokerFrame::Deliver(frame) => (frame.handle, true),
                BrokerFrame::Subscribed(frame) => (frame.handle, frame.fault.is_none()),
                BrokerFrame::Answer(frame) => (frame.handle, !frame.more),
                BrokerFrame::StreamOpened(frame) => (frame.handle, false),
                BrokerFrame::ConsumerOpened(frame) => (frame.handle, false),
                BrokerFrame::SessionOpened(frame) => (frame.handle, false),
                BrokerFrame::Resend(frame) => (frame.handle, false),
                BrokerFrame::Closed(frame) => (frame.handle, false),
                _ => return Err(Break::Violation("it shook hands twice".into())),
            };
            hub.route(handle, frame, self.max_frame_bytes)?;
            self.proven |= is_work;
        }
        if self.input.capacity() - self.input.len() < MIN_READ_BYTES {
            self.input.reserve(READ_BYTES);
        }
        Ok(())
    }
}

fn hung_up() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up")
}
