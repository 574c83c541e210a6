//! Who has sent a request.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mq_protocol::frame::Credentials;
use mq_protocol::{ErrorCode, Fault};
use mq_tls::Certified;
use parking_lot::Mutex;
use tracing::Instrument;

use super::Site;
use super::failure::Failure;
use super::seats::Seat;
use crate::operations::Operator;
use crate::security::Pass;

/// The other end of a connection.
pub(super) struct Remote {
    pub(super) address: SocketAddr,
    pub(super) certified: Option<Certified>,
    pub(super) seat: Seat,
    /// What it last signed in with. Others' wrong guesses then cannot make it wait for a hash.
    pub(super) proven: Mutex<Option<(Option<Credentials>, Pass)>>,
}

/// A handler's way to the broker.
pub(super) type Caller = Extension<Operator>;

/// Gives the request its [`Caller`] and its pass, and breaks it off if that is revoked.
pub(super) async fn sign_in(
    State(site): State<Arc<Site>>,
    Extension(remote): Extension<Arc<Remote>>,
    request: Request,
    next: Next,
) -> Response {
    // A page that has a form of its own does not want the browser's.
    let wants_prompt = !request.headers().contains_key("x-requested-with");
    let span = tracing::info_span!("request", address = %remote.address);
    let mut response =
        serve(&site, &remote, request, next).instrument(span).await.map_err(Failure).into_response();
    if wants_prompt && response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"WeirMQ\", charset=\"UTF-8\""));
    }
    response
}

async fn serve(site: &Site, remote: &Remote, mut request: Request, next: Next) -> Result<Response, Fault> {
    let malformed = || {
        Fault::new(
            ErrorCode::Unauthenticated,
            "send the user and the password by Basic authentication".to_owned(),
        )
    };
    let credentials =
        request.headers().get(AUTHORIZATION).map(|value| basic(value).ok_or_else(malformed)).transpose()?;
    let (hub, proven) = (site.hub()?.clone(), remote.proven.lock().take());
    let mut pass = match proven {
        Some((earlier, pass)) if earlier == credentials && pass.holds() => pass,
        _ => site.gate.sign_in(credentials.clone(), remote.certified.clone()).await?,
    };
    *remote.proven.lock() = Some((credentials, pass.clone()));
    let busy = remote.seat.occupy();
    request.extensions_mut().insert(busy.clone());
    request.extensions_mut().insert(Operator::new(hub, pass.user().cloned()));
    request.extensions_mut().insert(pass.clone());
    let response = tokio::select! {
        response = next.run(request) => response,
        fault = pass.revoked() => return Err(fault),
    };
    // A failure may be only the revocation's doing.
    if response.status().is_server_error() && !pass.holds() {
        Err(pass.revoked().await)
    } else {
        Ok(response)
    }
}

pub(crate) fn basic(value: &HeaderValue) -> Option<Credentials> {
    let (_, encoded) =
        value.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    pair.split_once(':').map(|(user, password)| Credentials::new(user, password))
}
