//! Reads the parts of a request, in bounded RAM and time. Whatever is wrong with one is answered as a fault is.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::StreamExt;
use mq_protocol::admin::Settings;
use mq_protocol::{ErrorCode, Fault};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};

use crate::listener::buffers::{LARGE_BYTES, PACE_CHECK};
use crate::listener::http::Site;
use crate::listener::http::failure::Failure;
use crate::listener::http::seats::Share;
use crate::operations::{bad_request, interrupted};

const BODY_TIME: Duration = Duration::from_secs(30);
const MAX_SETTINGS_BYTES: usize = 1 << 20;

pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        Ok(Self(
            extract::Path::from_request_parts(parts, state)
                .await
                .map_err(|error| bad_request(error.body_text()))?
                .0,
        ))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let explain = |text: String| {
            bad_request(text.replacen("Failed to deserialize query string", "the query is wrong", 1))
        };
        Ok(Self(extract::Query::try_from_uri(&parts.uri).map_err(|error| explain(error.body_text()))?.0))
    }
}

/// For a route that changes something and has no parameters. One that was ignored could mean "only so many".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// A place among the requests that may wait for a queue.
pub(super) struct Turn {
    _share: Share,
}

impl FromRequestParts<Arc<Site>> for Turn {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Failure> {
        // They can take as long as a queue is full or empty, so a quarter of the connections is kept from them.
        let (operator, most) =
            (parts.extensions.get().ok_or_else(|| interrupted(()))?, site.reserve.http() * 3 / 4);
        Ok(Self { _share: site.errands.take(operator, most)? })
    }
}

/// With its share of the RAM for large frames, if it needs one.
pub(super) struct Body {
    pub(super) bytes: Bytes,
    _share: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Site>> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Self, Failure> {
        let hub = site.hub()?;
        let limit = hub.max_frame_bytes as usize;
        let too_large = || {
            Fault::new(
                ErrorCode::TooLarge,
                format!("the body is over {limit} bytes; send less, or raise max_message_size"),
            )
        };
        let stated = request
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        if stated > Some(limit) {
            return Err(too_large().into());
        }
        let late =
            || Fault::new(ErrorCode::TimedOut, "the body comes too slowly; send less at once".to_owned());
        let read = async {
            let (mut pieces, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
            let (allowance, mut share, mut pace) = (&hub.buffers.large_frames, None, None);
            loop {
                let piece = match timeout(PACE_CHECK, pieces.next()).await {
                    Ok(None) => return Ok(Self { bytes: bytes.into(), _share: share }),
                    Ok(Some(piece)) => {
                        piece.map_err(|error| bad_request(format!("cannot read the body: {error}")))?
                    }
                    Err(_) => Bytes::new(),
                };
                if bytes.len() + piece.len() > limit {
                    return Err(too_large());
                }
                if stated.unwrap_or(bytes.len() + piece.len()) > LARGE_BYTES && pace.is_none() {
                    let granted = allowance.share(stated.unwrap_or(limit)).await;
                    (share, pace) = (granted.0, Some(granted.1));
                }
                bytes.extend_from_slice(&piece);
                if let Some(pace) = pace.as_mut().filter(|_| !piece.is_empty()) {
                    pace.heard = Instant::now();
                }
                if pace.is_some_and(|pace| allowance.is_held_up_by(bytes.len(), pace)) {
                    return Err(late());
                }
            }
        };
        Ok(timeout(BODY_TIME, read).await.map_err(|_| late())??)
    }
}

impl Body {
    /// Under any content type, since curl's usual one is not JSON's. An empty body is an empty object.
    pub(super) fn settings(&self) -> Result<Settings, Fault> {
        match self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii() {
            [] => Ok(Settings::new()),
            json if json.len() > MAX_SETTINGS_BYTES => {
                Err(Fault::new(ErrorCode::TooLarge, "the settings are over 1 MiB".to_owned()))
            }
            json => serde_json::from_slice(json).map_err(|error| {
                bad_request(format!("the body is no JSON object such as {{\"max_messages\": 1000}}: {error}"))
            }),
        }
    }
}
