//! An HTTP client that sends exactly the headers that it is told to.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mq_client::Tls;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::{password_of, soon};

/// Each request has a connection of its own.
#[derive(Clone)]
pub struct Http {
    address: SocketAddr,
    tls: Option<Tls>,
    headers: BTreeMap<String, String>,
}

/// A whole response.
#[derive(Debug)]
pub struct Reply {
    /// Its status.
    pub status: u16,
    /// Its headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Its body.
    pub body: Vec<u8>,
}

impl Reply {
    /// The body, which must be JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|_| panic!("{} is no JSON: {}", self.status, self.text()))
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Http {
    /// A client of this server.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, tls: None, headers: BTreeMap::new() }.with("host", &address.to_string())
    }

    /// Sets a header.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Signs in with the [usual password](password_of).
    pub fn as_user(self, user: &str) -> Self {
        self.with_password(user, &password_of(user))
    }

    /// Signs in.
    pub fn with_password(self, user: &str, password: &str) -> Self {
        self.with("authorization", &format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    /// Uses TLS.
    pub fn with_tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Sends a request such as `GET /healthz`.
    pub async fn send(&self, request: &str, body: impl AsRef<[u8]>) -> Reply {
        soon(self.try_send(request, body.as_ref())).await.unwrap_or_else(|error| panic!("{request}: {error}"))
    }

    /// The JSON answer to a request under `/api/v1`, such as `GET /status`, which must succeed.
    pub async fn api(&self, request: &str, body: impl AsRef<[u8]>) -> Value {
        let reply = self.send(&request.replacen(" /", " /api/v1/", 1), body).await;
        assert!(reply.status < 300, "{request}: {} {}", reply.status, reply.text());
        if reply.body.is_empty() { Value::Null } else { reply.json() }
    }

    /// As [`send`](Self::send), where the connection may fail.
    pub async fn try_send(&self, request: &str, body: &[u8]) -> io::Result<Reply> {
        let mut socket = BufReader::new(mq_tls::dial(&self.address.to_string(), self.tls.as_ref()).await?);
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{request} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n", body.len());
        // A server may answer before it has read it all.
        drop(socket.write_all(&[head.as_bytes(), body].concat()).await.and(socket.flush().await));

        let status = line(&mut socket).await?.split(' ').nth(1).and_then(|code| code.parse().ok());
        let mut reply =
            Reply { status: status.expect("a status"), headers: BTreeMap::new(), body: Vec::new() };
        while let Some((name, value)) = line(&mut socket).await?.split_once(':') {
            reply.headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let is_chunked = reply.headers.contains_key("transfer-encoding");
        loop {
            let length = match is_chunked {
                true => usize::from_str_radix(&line(&mut socket).await?, 16),
                false => reply.headers.get("content-length").map_or(Ok(0), |length| length.parse()),
            };
            let (start, length) = (reply.body.len(), length.expect("a length"));
            reply.body.resize(start + length, 0);
            socket.read_exact(&mut reply.body[start..]).await?;
            if !is_chunked || length == 0 {
                return Ok(reply);
            }
            line(&mut socket).await?;
        }
    }
}

async fn line(socket: &mut BufReader<mq_tls::Socket>) -> io::Result<String> {
    let mut line = String::new();
    match socket.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}
