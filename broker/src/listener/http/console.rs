//! The web console's files, which are in the program.

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use mq_protocol::ErrorCode;

use super::failure::Problem;

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/console/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "console.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "format.js",
    "history.js",
    "charts.js",
    "verdicts.js",
    "csv.js",
    "views/overview.js",
    "views/queue.js",
    "views/messages.js",
    "views/sessions.js",
    "views/channels.js",
    "views/calculator.js",
    "views/parts.js",
    "views/sign-in.js",
    "vendor/uplot.js",
    "vendor/uplot.css",
];

pub(super) async fn file(method: Method, uri: Uri) -> Response {
    let wanted =
        Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("index.html");
    let Some((path, text)) = FILES.iter().find(|(path, _)| *path == wanted && method.is_safe()) else {
        let text = "there is nothing at this path; /openapi.json lists the API".to_owned();
        return Problem::respond(StatusCode::NOT_FOUND, ErrorCode::BadRequest, text);
    };
    let kind = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(CONTENT_TYPE, kind)], *text).into_response()
}
