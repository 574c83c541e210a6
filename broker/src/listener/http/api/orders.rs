//! What an administrator may have done.

use axum::body::Body as Stream;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::stream::try_unfold;
use mq_protocol::Fault;
use mq_protocol::admin::{Effect, Order};
use mq_protocol::frame::EndSession;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Answer;
use super::input::{Body, Nothing, Path, Query};
use crate::listener::http::caller::Caller;
use crate::listener::http::errand::{Errand, HANDLE};
use crate::listener::http::failure::Failure;
use crate::listener::http::seats::Busy;
use crate::operations::Backup;
use crate::security::Pass;

/// Declares a queue, which then survives restarts.
#[utoipa::path(
    put, path = "/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    request_body(content = Object, description = "The keys of a queue's table in a configuration file"),
    responses((status = CREATED, description = "It is declared", body = Effect))
)]
pub(super) async fn create(
    caller: Caller,
    _: Query<Nothing>,
    Path(queue): Path<String>,
    body: Body,
) -> Result<impl IntoResponse, Failure> {
    Ok((StatusCode::CREATED, Json(caller.order(Order::create(queue, body.settings()?)).await?)))
}

/// Changes the settings of a queue that the configuration file does not declare.
#[utoipa::path(
    patch, path = "/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    request_body(content = Object, description = "The keys to set, and with null those to remove"),
    responses((status = OK, description = "It is done, and durable", body = Effect))
)]
pub(super) async fn change(
    caller: Caller,
    _: Query<Nothing>,
    Path(queue): Path<String>,
    body: Body,
) -> Answer<Effect> {
    Ok(Json(caller.order(Order::change(queue, body.settings()?)).await?))
}

/// Sends a queue's clients away, purges it, and forgets it.
#[utoipa::path(
    delete, path = "/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    responses((status = OK, description = "It is done, and durable", body = Effect))
)]
pub(super) async fn delete(caller: Caller, _: Query<Nothing>, Path(queue): Path<String>) -> Answer<Effect> {
    Ok(Json(caller.order(Order::delete(queue)).await?))
}

/// Stops a queue's deliveries. It still takes messages.
#[utoipa::path(
    post, path = "/queues/{queue}/pause", tag = "queues", params(("queue" = String, Path)),
    responses((status = OK, description = "It is done, and durable", body = Effect))
)]
pub(super) async fn pause(caller: Caller, _: Query<Nothing>, Path(queue): Path<String>) -> Answer<Effect> {
    Ok(Json(caller.order(Order::pause(queue)).await?))
}

/// Starts a queue's deliveries again.
#[utoipa::path(
    post, path = "/queues/{queue}/resume", tag = "queues", params(("queue" = String, Path)),
    responses((status = OK, description = "It is done, and durable", body = Effect))
)]
pub(super) async fn resume(caller: Caller, _: Query<Nothing>, Path(queue): Path<String>) -> Answer<Effect> {
    Ok(Json(caller.order(Order::resume(queue)).await?))
}

/// Removes the messages that wait in a queue now.
#[utoipa::path(
    post, path = "/queues/{queue}/purge", tag = "queues", params(("queue" = String, Path)),
    responses((status = OK, description = "It is done, and durable", body = Effect))
)]
pub(super) async fn purge(caller: Caller, _: Query<Nothing>, Path(queue): Path<String>) -> Answer<Effect> {
    Ok(Json(caller.order(Order::purge(queue)).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Moving {
    /// Another queue of the same manager.
    to: String,
    /// The most to move.
    count: Option<u64>,
}

/// Moves the messages that wait in a queue now to another.
#[utoipa::path(
    post, path = "/queues/{queue}/move", tag = "queues", params(("queue" = String, Path), Moving),
    responses((status = OK, description = "So much is done, and durable", body = Effect))
)]
pub(super) async fn move_messages(
    caller: Caller,
    Path(queue): Path<String>,
    Query(Moving { to, count }): Query<Moving>,
) -> Answer<Effect> {
    Ok(Json(caller.order(Order::move_to(queue, to, count)).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Replaying {
    /// Whose dead letters, unless it is the first manager.
    manager: Option<String>,
    /// Only those that came from this queue.
    from: Option<String>,
    /// The most to move.
    count: Option<u64>,
}

/// Moves dead letters back to the queues that they came from.
#[utoipa::path(
    post, path = "/dead-letters/replay", tag = "queues", params(Replaying),
    responses((status = OK, description = "So much is done, and durable", body = Effect))
)]
pub(super) async fn replay(
    caller: Caller,
    Query(Replaying { manager, from, count }): Query<Replaying>,
) -> Answer<Effect> {
    Ok(Json(caller.order(Order::replay(manager, from, count)).await?))
}

/// Ends the session NAME or NAME@MANAGER, and purges its messages. Its owner may too.
#[utoipa::path(
    delete, path = "/sessions/{session}", tag = "sessions", params(("session" = String, Path)),
    responses((status = NO_CONTENT, description = "It has ended"))
)]
pub(super) async fn end_session(
    caller: Caller,
    _: Query<Nothing>,
    Path(session): Path<String>,
) -> Result<StatusCode, Failure> {
    let errand = Errand::new(&caller);
    errand.send(EndSession::new(HANDLE, session)).await?;
    errand.conclude().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A backup of every manager, for `mq-broker restore`.
#[utoipa::path(
    post, path = "/backup", tag = "state",
    responses((status = OK, description = "If it fails on the way, the connection is cut", content_type = "application/x-tar"))
)]
pub(super) async fn backup(
    caller: Caller,
    _: Query<Nothing>,
    Extension(pass): Extension<Pass>,
    Extension(busy): Extension<Busy>,
) -> Result<impl IntoResponse, Failure> {
    let next = async |(mut backup, mut pass, busy): (Backup, Pass, Busy)| {
        let piece = tokio::select! {
            biased;
            fault = pass.revoked() => Err(fault),
            piece = backup.next() => piece,
        };
        Ok::<_, Fault>(piece?.map(|piece| (piece, (backup, pass, busy))))
    };
    let headers = [
        (CONTENT_TYPE, "application/x-tar"),
        (CONTENT_DISPOSITION, "attachment; filename=\"weirmq-backup.tar\""),
    ];
    Ok((headers, Stream::from_stream(try_unfold((caller.backup().await?, pass, busy), next))))
}
