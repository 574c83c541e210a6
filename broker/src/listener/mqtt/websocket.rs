//! A WebSocket as the stream of bytes that its binary messages make up.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, stream};
use mq_tls::Socket;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::accept_hdr_async_with_config;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::header::SEC_WEBSOCKET_PROTOCOL;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::security::{Policy, may_log_refusal};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const SUBPROTOCOL: &str = "mqtt";
const READ_BYTES: usize = 2 << 10;
/// The library keeps a buffer as long as the longest message that it has sent.
const MESSAGE_BYTES: usize = 16 << 10;

/// Shakes hands, on any path.
pub(super) async fn upgrade(
    socket: Socket,
    policy: Arc<Policy>,
    max_packet_bytes: usize,
) -> Option<(impl AsyncRead + Unpin + use<>, impl AsyncWrite + Unpin + use<>)> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .write_buffer_size(0)
        .max_write_buffer_size(2 * max_packet_bytes + (1 << 20))
        .max_message_size(Some(max_packet_bytes))
        .max_frame_size(Some(max_packet_bytes));
    let handshake = accept_hdr_async_with_config(socket, Negotiation(policy), Some(config));
    let upgraded = tokio::time::timeout(HANDSHAKE_TIME, handshake).await.ok()?;
    let (sink, messages) =
        upgraded.inspect_err(|error| tracing::debug!("no WebSocket: {error}")).ok()?.split();
    let bytes = messages.map(|message| match message.map_err(io::Error::other)? {
        Message::Binary(bytes) => Ok(bytes),
        Message::Ping(_) | Message::Pong(_) => Ok(Bytes::new()),
        _ => Err(io::Error::other("MQTT travels in binary messages")),
    });
    let pieces = |mut bytes: Bytes| {
        let next = move || (!bytes.is_empty()).then(|| bytes.split_to(bytes.len().min(MESSAGE_BYTES)));
        stream::iter(std::iter::from_fn(next).map(Message::Binary).map(Ok::<_, Error>))
    };
    let sink = sink.with_flat_map(pieces).sink_map_err(io::Error::other);
    Some((StreamReader::new(bytes), SinkWriter::new(CopyToBytes::new(sink))))
}

struct Negotiation(Arc<Policy>);

impl Callback for Negotiation {
    fn on_request(self, request: &Request, mut response: Response) -> Result<Response, ErrorResponse> {
        let refusal = |status, text: &str| {
            let mut refusal = ErrorResponse::new(Some(format!("{text}\n")));
            *refusal.status_mut() = status;
            refusal
        };
        if let Err(cause) = self.0.http.admit(request.headers()) {
            if may_log_refusal() {
                tracing::info!("refusing a WebSocket: {cause}");
            }
            return Err(refusal(StatusCode::FORBIDDEN, cause));
        }
        let offers =
            request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
        if !offers.flat_map(|list| list.split(',')).any(|offer| offer.trim() == SUBPROTOCOL) {
            return Err(refusal(
                StatusCode::BAD_REQUEST,
                "this is an MQTT broker; offer the subprotocol mqtt",
            ));
        }
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
        Ok(response)
    }
}
