//! Tells browsers what a page may do, and turns away those that another site has sent.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use mq_protocol::{ErrorCode, Fault};

use super::Site;
use super::failure::Failure;

const ALWAYS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
];
const PREFLIGHT: [(HeaderName, &str); 2] = [
    (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, x-requested-with"),
];

pub(super) async fn check_browser(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let admitted = site.gate.policy().http.admit(request.headers());
    let origin = request.headers().get(header::ORIGIN).filter(|_| admitted.is_ok()).cloned();
    let mut response = match admitted {
        Err(cause) => Failure(Fault::new(ErrorCode::Forbidden, cause.to_owned())).into_response(),
        Ok(()) if origin.is_some() && request.method() == Method::OPTIONS => {
            (StatusCode::NO_CONTENT, PREFLIGHT).into_response()
        }
        Ok(()) => next.run(request).await,
    };
    response.headers_mut().extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.headers_mut().extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}
