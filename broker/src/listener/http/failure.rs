//! A fault as a response.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use mq_protocol::{ErrorCode, Fault};
use serde::Serialize;
use utoipa::ToSchema;

pub(super) struct Failure(pub(super) Fault);

/// Why a request has failed.
#[derive(Serialize, ToSchema)]
pub(super) struct Problem {
    /// Its kind, for programs, such as `queue-full`.
    code: &'static str,
    /// The place, the cause and the fix, for people.
    error: String,
}

impl Problem {
    pub(super) fn respond(status: StatusCode, code: ErrorCode, error: String) -> Response {
        let retry = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        (status, retry.then_some([(RETRY_AFTER, "1")]), Json(Self { code: code.name(), error }))
            .into_response()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorCode::*;
        let status = match self.0.code {
            BadMessage | BadTopic | BadSelector | BadName | BadRequest | BadFrame => StatusCode::BAD_REQUEST,
            Unauthenticated => StatusCode::UNAUTHORIZED,
            Forbidden => StatusCode::FORBIDDEN,
            NoSuchQueue | NoSuchManager | NoSuchSession | NoSuchQuery => StatusCode::NOT_FOUND,
            TimedOut => StatusCode::REQUEST_TIMEOUT,
            Conflict | TakenOver => StatusCode::CONFLICT,
            TooLarge | FrameTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            QueueFull | MemoryFull | LimitReached => StatusCode::TOO_MANY_REQUESTS,
            Busy | ShuttingDown | Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Problem::respond(status, self.0.code, self.0.text)
    }
}

pub(super) async fn wrong_method(method: Method) -> Response {
    let text = format!("this path takes no {method}; /openapi.json lists what it does take");
    Problem::respond(StatusCode::METHOD_NOT_ALLOWED, ErrorCode::BadRequest, text)
}
