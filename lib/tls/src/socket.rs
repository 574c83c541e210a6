//! A connection that may be encrypted.

use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use tokio_util::bytes::Buf;
use tokio_util::either::Either;

/// TCP, with or without TLS.
pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Writes in steps that a `select!` may cancel. TLS can take bytes that the socket cannot yet, and only a flush
/// sends those.
#[derive(Debug)]
pub struct Writer<W> {
    socket: W,
    is_flushed: bool,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    /// Wraps the writing half of a [`Socket`].
    pub fn new(socket: W) -> Self {
        Self { socket, is_flushed: true }
    }

    /// Whether all that it took has left.
    pub fn is_flushed(&self) -> bool {
        self.is_flushed
    }

    /// Writes some of the bytes, or if there are none, flushes.
    pub async fn step(&mut self, bytes: &mut impl Buf) -> io::Result<()> {
        if !bytes.has_remaining() {
            self.socket.flush().await?;
            self.is_flushed = true;
        } else if self.socket.write_buf(bytes).await? == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        } else {
            self.is_flushed = false;
        }
        Ok(())
    }
}
