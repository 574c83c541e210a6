//! The request that opens a WebSocket, and its answer.

use mq_tls::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::header::SEC_WEBSOCKET_PROTOCOL;
use tungstenite::http::{HeaderValue, StatusCode};

use super::WebSocket;
use crate::config::HttpTable;
use crate::listener::accept::PARTING_TIME;
use crate::security::{Gate, may_log_refusal};

const SUBPROTOCOL: &str = "mqtt";
const MAX_HEAD_BYTES: usize = 16 << 10;

type Refusal = (StatusCode, &'static str);

const NO_UPGRADE: Refusal =
    (StatusCode::BAD_REQUEST, "this is an MQTT broker; open a WebSocket, with the subprotocol mqtt");
const TOO_LONG: Refusal =
    (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the request's head is over 16 KiB; send fewer headers");
const TOO_LATE: Refusal = (StatusCode::REQUEST_TIMEOUT, "no whole request came within handshake_timeout");

/// Shakes hands, on any path.
pub(in crate::listener::mqtt) async fn upgrade(
    mut socket: Socket,
    gate: &Gate,
    deadline: Instant,
) -> Option<WebSocket<Socket>> {
    let head = timeout_at(deadline, read_head(&mut socket)).await.unwrap_or(Some(Err(TOO_LATE)))?;
    match head.and_then(|head| answer(&head, &gate.policy().http)) {
        Ok(response) => {
            let writing = async { socket.write_all(&response).await.and(socket.flush().await) };
            timeout_at(deadline, writing).await.ok()?.ok()?;
            Some(WebSocket::new(socket))
        }
        Err(refusal) => {
            drop(timeout(PARTING_TIME, refuse(socket, refusal)).await);
            None
        }
    }
}

/// Gives `None` if the client leaves.
async fn read_head(socket: &mut Socket) -> Option<Result<Vec<u8>, Refusal>> {
    let mut head = Vec::new();
    while head.len() < MAX_HEAD_BYTES {
        let (known, room) = (head.len().saturating_sub(2), (MAX_HEAD_BYTES - head.len()) as u64);
        socket.take(room).read_buf(&mut head).await.ok().filter(|&read| read > 0)?;
        if !head.iter().zip(b"GET ").all(|(byte, due)| byte == due) {
            return Some(Err(NO_UPGRADE));
        }
        if head[known..].windows(3).any(|bytes| bytes == b"\n\r\n") {
            return Some(Ok(head));
        }
    }
    Some(Err(TOO_LONG))
}

fn answer(head: &[u8], browsers: &HttpTable) -> Result<Vec<u8>, Refusal> {
    // A client sends no frame before it has the answer.
    let parsed = Request::try_parse(head).ok().flatten().filter(|(length, _)| *length == head.len());
    let (_, request) = parsed.ok_or(NO_UPGRADE)?;
    browsers.admit(request.headers()).map_err(|cause| (StatusCode::FORBIDDEN, cause))?;
    let offers =
        request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
    let is_offered = offers.flat_map(|list| list.split(',')).any(|offer| offer.trim() == SUBPROTOCOL);
    let (mut response, mut bytes) =
        (create_response(&request).ok().filter(|_| is_offered).ok_or(NO_UPGRADE)?, Vec::new());
    response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
    write_response(&mut bytes, &response).map(|()| bytes).map_err(|_| NO_UPGRADE)
}

async fn refuse(mut socket: Socket, (status, text): Refusal) -> std::io::Result<u64> {
    if may_log_refusal() {
        tracing::info!("refusing a WebSocket: {text}");
    }
    let length = text.len() + 1;
    let response =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{text}\n");
    socket.write_all(response.as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with bytes unread would reset the connection, which can wipe out the response before it is read.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
