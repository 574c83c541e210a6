//! What can be seen of a broker.

use axum::Json;
use mq_protocol::admin::{Estimate, EstimateQuery, QueueDetail};
use mq_protocol::status::{
    Alarm, ChannelStatus, ManagerStatus, OriginKey, OriginPage, OriginsQuery, PoolStatus, QueueStatus,
    SessionPage, SessionsQuery, Status,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use super::input::{Path, Query};
use crate::listener::http::caller::Caller;
use crate::operations::bad_request;
use crate::security::Role;

/// Something of one manager's.
#[derive(Serialize, ToSchema)]
pub(super) struct Of<T> {
    /// That manager.
    manager: String,
    #[serde(flatten)]
    item: T,
}

async fn list<T>(caller: &Caller, items: fn(ManagerStatus) -> Vec<T>) -> Answer<Vec<Of<T>>> {
    let each = |manager: ManagerStatus| {
        let name = manager.name.clone();
        items(manager).into_iter().map(move |item| Of { manager: name.clone(), item })
    };
    Ok(Json(caller.status().await?.managers.into_iter().flat_map(each).collect()))
}

/// The whole broker, as `mq status --json` prints it.
#[utoipa::path(get, path = "/status", tag = "state", responses((status = OK, description = "The status", body = Status)))]
pub(super) async fn status(caller: Caller) -> Answer<Status> {
    Ok(Json(caller.status().await?))
}

/// Every manager's queues.
#[utoipa::path(get, path = "/queues", tag = "queues", responses((status = OK, description = "The queues", body = Vec<QueueStatus>)))]
pub(super) async fn queues(caller: Caller) -> Answer<Vec<QueueStatus>> {
    Ok(Json(caller.status().await?.queues))
}

/// One queue, with its settings and its tail.
#[utoipa::path(
    get, path = "/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    responses((status = OK, description = "The queue", body = QueueDetail))
)]
pub(super) async fn queue(caller: Caller, Path(queue): Path<String>) -> Answer<QueueDetail> {
    Ok(Json(caller.queue(&queue).await?))
}

/// A page of a manager's sessions. It wakes none.
#[utoipa::path(
    get, path = "/sessions", tag = "sessions", params(SessionsQuery),
    responses((status = OK, description = "The page", body = SessionPage))
)]
pub(super) async fn sessions(caller: Caller, Query(query): Query<SessionsQuery>) -> Answer<SessionPage> {
    Ok(Json(caller.sessions(query).await?))
}

/// Every manager's channels.
#[utoipa::path(get, path = "/channels", tag = "state", responses((status = OK, description = "The channels", body = [Of<ChannelStatus>])))]
pub(super) async fn channels(caller: Caller) -> Answer<Vec<Of<ChannelStatus>>> {
    list(&caller, |manager| manager.channels).await
}

/// Every manager's pools.
#[utoipa::path(get, path = "/pools", tag = "state", responses((status = OK, description = "The pools", body = [Of<PoolStatus>])))]
pub(super) async fn pools(caller: Caller) -> Answer<Vec<Of<PoolStatus>>> {
    list(&caller, |manager| manager.pools).await
}

/// All that needs an operator's attention.
#[utoipa::path(get, path = "/alarms", tag = "state", responses((status = OK, description = "The alarms", body = [Of<Alarm>])))]
pub(super) async fn alarms(caller: Caller) -> Answer<Vec<Of<Alarm>>> {
    list(&caller, |manager| manager.alarms).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct OriginsPlace {
    /// The manager, if not the first.
    manager: Option<String>,
    /// The `next` of the page before, as JSON.
    after: Option<String>,
}

/// A page of the spools and channels that forward to a manager, with their accounts and gaps.
#[utoipa::path(
    get, path = "/origins", tag = "state", params(OriginsPlace),
    responses((status = OK, description = "The page", body = OriginPage))
)]
pub(super) async fn origins(caller: Caller, Query(place): Query<OriginsPlace>) -> Answer<OriginPage> {
    let after = place.after.map(|json| serde_json::from_str::<OriginKey>(&json)).transpose();
    let mut query = OriginsQuery::default();
    (query.manager, query.after) =
        (place.manager, after.map_err(|error| bad_request(format!("after: {error}")))?);
    Ok(Json(caller.origins(query).await?))
}

/// The plan that a queue would have for some traffic, and the configuration that gives it.
#[utoipa::path(
    get, path = "/estimate", tag = "state", params(EstimateQuery),
    responses((status = OK, description = "The plan", body = Estimate))
)]
pub(super) async fn estimate(caller: Caller, Query(query): Query<EstimateQuery>) -> Answer<Estimate> {
    Ok(Json(caller.estimate(query).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Identity {
    /// Absent if the broker has no users.
    user: Option<String>,
    /// `admin` or `read-only`, if it has a role.
    role: Option<&'static str>,
}

/// Whom the broker takes the caller for.
#[utoipa::path(get, path = "/whoami", tag = "state", responses((status = OK, description = "The user", body = Identity)))]
pub(super) async fn whoami(caller: Caller) -> Json<Identity> {
    let role = caller.user.as_ref().map_or(Some(Role::Admin), |user| user.role());
    let role = role.map(|role| if role == Role::Admin { "admin" } else { "read-only" });
    Json(Identity { user: caller.name().map(str::to_owned), role })
}
