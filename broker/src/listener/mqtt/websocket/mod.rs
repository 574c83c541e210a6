//! A WebSocket as the stream of bytes that its binary messages make up.
//!
//! The library reads the handshake and the frames' headers. Its own stream would hold each message whole, outside any
//! limit on RAM and before the client has signed in.

mod frames;
mod handshake;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_write_buf;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

pub(super) use self::frames::Unwrapper;
use self::frames::wrap;
pub(super) use self::handshake::upgrade;

const MESSAGE_BYTES: usize = 16 << 10;
/// It reads the socket at most so often at a time, since a client can send frames without payload for ever.
const MAX_READS: usize = 16;

/// Its reads write too, so one task must do both.
pub(super) struct WebSocket<S> {
    socket: S,
    incoming: Unwrapper,
    /// What is left of the frame that is being written.
    outgoing: BytesMut,
    is_flushed: bool,
    is_closing: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    fn new(socket: S) -> Self {
        Self {
            socket,
            incoming: Unwrapper::default(),
            outgoing: BytesMut::new(),
            is_flushed: true,
            is_closing: false,
        }
    }

    pub(super) fn socket(&self) -> &S {
        &self.socket
    }

    fn close(&mut self, code: CloseCode) {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.push(OpCode::Control(Control::Close), &u16::from(code).to_be_bytes());
        }
    }

    fn push(&mut self, kind: OpCode, payload: &[u8]) {
        wrap(kind, payload, &mut self.outgoing);
        self.is_flushed = false;
    }

    /// Writes the frame that is under way, and the answer to the latest ping.
    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while self.outgoing.has_remaining() {
                if ready!(poll_write_buf(Pin::new(&mut self.socket), context, &mut self.outgoing))? == 0 {
                    return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
                }
            }
            match self.incoming.ping.take().filter(|_| !self.is_closing) {
                Some(payload) => self.push(OpCode::Control(Control::Pong), &payload),
                None => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (start, mut reads) = (out.filled().len(), 0);
        // It fills `out` if it can, since that is how its reader tells that there is more.
        while out.remaining() > 0 && self.incoming.end.is_none() {
            if reads == MAX_READS {
                context.waker().wake_by_ref();
                break;
            }
            let before = out.filled().len();
            match Pin::new(&mut self.socket).poll_read(context, out) {
                Poll::Pending => break,
                Poll::Ready(Ok(())) if out.filled().len() > before => {
                    let kept = self.incoming.unwrap(&mut out.filled_mut()[before..]);
                    out.set_filled(before + kept);
                }
                Poll::Ready(_) => self.incoming.end = Some(CloseCode::Away),
            }
            reads += 1;
        }
        let has_read = out.filled().len() > start || out.remaining() == 0;
        let end = self.incoming.end.filter(|_| !has_read);
        end.into_iter().for_each(|code| self.close(code));
        if !self.is_flushed || self.incoming.ping.is_some() {
            // If this fails, so will the next write.
            drop(self.poll_flush(context));
        }
        if has_read || end.is_some() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WebSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_drain(context))?;
        if self.is_closing {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let payload = &bytes[..bytes.len().min(MESSAGE_BYTES)];
        self.push(OpCode::Data(Data::Binary), payload);
        Poll::Ready(Ok(payload.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(context))?;
        ready!(Pin::new(&mut self.socket).poll_flush(context))?;
        (self.outgoing, self.is_flushed) = (BytesMut::new(), true);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close(CloseCode::Normal);
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
