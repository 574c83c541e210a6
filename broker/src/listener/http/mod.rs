//! HTTP: the API, the metrics, the health checks and the console. `docs/http.md` describes them.
//!
//! ```text
//! connection -> browsers (Host, Origin) -> sign-in -> api -> operations, or an errand that publishes or fetches
//! ```

mod api;
pub(crate) mod caller;
mod console;
mod errand;
mod failure;
mod guard;
mod health;
mod leases;
mod metrics;
mod seats;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::get;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use mq_protocol::{ErrorCode, Fault};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::caller::Remote;
use self::failure::Failure;
use self::leases::Leases;
use self::seats::{Quota, Seat, Seats};
use super::Reserve;
use super::accept::{Entrance, PARTING_TIME, Visitor};
use crate::Config;
use crate::hub::Hub;
use crate::security::Gate;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// For how long a client may take nothing of a response.
const READING_MILLISECONDS: u32 = 60_000;

/// What all HTTP connections share.
pub(crate) struct Site {
    gate: Arc<Gate>,
    /// It is there once the managers have recovered.
    hub: OnceLock<Arc<Hub>>,
    stopping: CancellationToken,
    reserve: Reserve,
    seats: Arc<Seats>,
    errands: Quota,
    leases: Leases,
}

impl Site {
    pub(crate) fn new(config: &Config, gate: Arc<Gate>, stopping: CancellationToken) -> Self {
        let (seats, errands) = (Arc::default(), Quota::new("requests that publish or fetch"));
        Self {
            gate,
            hub: OnceLock::new(),
            stopping,
            reserve: Reserve::of(config),
            seats,
            errands,
            leases: Leases::new(),
        }
    }

    pub(crate) fn open(&self, hub: Arc<Hub>) {
        self.hub.get_or_init(|| hub);
    }

    fn hub(&self) -> Result<&Arc<Hub>, Fault> {
        if self.stopping.is_cancelled() {
            return Err(Fault::new(ErrorCode::ShuttingDown, "the broker is stopping".to_owned()));
        }
        self.hub
            .get()
            .ok_or_else(|| Fault::new(ErrorCode::Busy, "the broker is recovering its data".to_owned()))
    }
}

fn routes(site: &Arc<Site>) -> axum::Router {
    let (api, document) = api::routes();
    let guarded = (api.route("/metrics", get(metrics::scrape)))
        .route_layer(from_fn_with_state(site.clone(), caller::sign_in))
        .route("/openapi.json", get(async move || axum::Json(document)))
        .fallback(console::file)
        .method_not_allowed_fallback(failure::wrong_method)
        .layer(from_fn_with_state(site.clone(), guard::check_browser));
    // Load balancers and supervisors ask under any name, and learn nothing else from these.
    guarded.route("/healthz", get(health::live)).route("/readyz", get(health::ready)).with_state(site.clone())
}

/// Serves until `hang_up` is cancelled.
pub(crate) async fn serve(entrance: Entrance, site: Arc<Site>, hang_up: CancellationToken) {
    let (routes, mut settings) = (routes(&site), http1::Builder::new());
    // The timeout is also how long a connection may be idle before a request.
    settings
        .timer(TokioTimer::new())
        .header_read_timeout(entrance.handshake_timeout)
        .max_buf_size(MAX_HEAD_BYTES);
    let serve = |visitor, seat: Seat| {
        let eviction = seat.eviction.clone();
        let conversation = converse(visitor, seat, settings.clone(), routes.clone(), hang_up.clone());
        eviction.run_until_cancelled_owned(conversation).map(drop)
    };
    let turn_away = |visitor, fault| turn_away(visitor, fault, settings.clone(), hang_up.clone());
    entrance.accept(hang_up.clone(), || site.seats.take(site.reserve.http()), serve, turn_away).await;
}

async fn turn_away(visitor: Visitor, fault: Fault, mut settings: http1::Builder, hang_up: CancellationToken) {
    let Some((socket, _)) = visitor.secure(None, &hang_up).await else { return };
    let refuse =
        service_fn(|_| std::future::ready(Ok::<_, Infallible>(Failure(fault.clone()).into_response())));
    drop(
        timeout(PARTING_TIME, settings.keep_alive(false).serve_connection(TokioIo::new(socket), refuse))
            .await,
    );
}

async fn converse(
    visitor: Visitor,
    seat: Seat,
    settings: http1::Builder,
    routes: axum::Router,
    hang_up: CancellationToken,
) {
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&visitor.socket, READING_MILLISECONDS);
    let (address, routes) = (visitor.address, TowerToHyperService::new(routes));
    let Some((socket, certified)) = visitor.secure(None, &hang_up).await else { return };
    let remote = Arc::new(Remote { address, certified, seat, proven: Default::default() });
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(remote.clone());
        routes.call(request)
    });
    let mut connection = std::pin::pin!(settings.serve_connection(TokioIo::new(socket), service));
    if hang_up.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        drop(timeout(PARTING_TIME, connection).await);
    }
}
