//! A connection of the load generator. It reads and writes as much at a time as it can.

use std::net::SocketAddr;

use bytes::{Buf, BytesMut};
use mq_tls::{Connector, Socket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dialect::{Dialect, Heard, Protocol, Role, Sink};
use super::payload::Source;
use crate::Result;

/// Where a broker is, and how to talk to it.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) address: SocketAddr,
    pub(super) protocol: Protocol,
    pub(super) tls: Option<Connector>,
}

pub(super) struct Line {
    socket: Socket,
    dialect: Box<dyn Dialect>,
    input: BytesMut,
    read_bytes: usize,
    out: BytesMut,
}

impl Line {
    pub(super) async fn open(endpoint: &Endpoint, role: Role) -> Result<Self> {
        let socket = mq_tls::dial(&endpoint.address.to_string(), endpoint.tls.as_ref()).await?;
        let read_bytes = if matches!(role, Role::Publisher(_)) { 16 << 10 } else { 128 << 10 };
        let (dialect, input, out) = (endpoint.protocol.speak(role), BytesMut::new(), BytesMut::new());
        let (mut line, mut is_ready) = (Self { socket, dialect, input, read_bytes, out }, false);
        line.dialect.greet(&mut line.out);
        while !is_ready {
            line.flush().await?;
            line.read().await?;
            while !is_ready && line.hear_one(&mut |heard| is_ready = matches!(heard, Heard::Ready))? {}
        }
        Ok(line)
    }

    pub(super) async fn publish(&mut self, count: u64, source: &mut Source) -> Result<()> {
        self.dialect.publish(count, source, &mut self.out);
        self.flush().await
    }

    /// Leaves as soon as a message has come, so that it goes back to its queue.
    pub(super) async fn glimpse(mut self) -> Result<()> {
        let mut has_come = false;
        while !has_come {
            if !self.hear_one(&mut |heard| has_come = matches!(heard, Heard::Message(_)))? {
                self.read().await?;
            }
        }
        Ok(())
    }

    /// Cancel-safe.
    pub(super) async fn read(&mut self) -> Result<()> {
        self.input.reserve(self.read_bytes);
        match self.socket.read_buf(&mut self.input).await? {
            0 => Err("the broker hung up".into()),
            _ => Ok(()),
        }
    }

    /// Passes on all that has been read, and answers it.
    pub(super) async fn hear(&mut self, sink: Sink<'_>) -> Result<()> {
        while self.hear_one(sink)? {}
        self.dialect.pause(&mut self.out);
        self.flush().await
    }

    fn hear_one(&mut self, sink: Sink<'_>) -> Result<bool> {
        let length = self.dialect.hear(&self.input, &mut self.out, sink)?;
        Ok(length.map(|length| self.input.advance(length)).is_some())
    }

    async fn flush(&mut self) -> Result<()> {
        self.socket.write_all(&self.out).await?;
        self.out.clear();
        Ok(self.socket.flush().await?)
    }
}
