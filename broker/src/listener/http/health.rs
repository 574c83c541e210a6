//! The checks for supervisors and load balancers. Anybody may ask.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use mq_protocol::{ErrorCode, Fault};

use super::Site;

type Verdict = (StatusCode, String);

/// Fails only when a restart would help. A long recovery or stop must not be cut short.
pub(super) async fn live(State(site): State<Arc<Site>>) -> Verdict {
    verdict(examine(&site).await.err().filter(|fault| fault.code == ErrorCode::StorageFailed))
}

pub(super) async fn ready(State(site): State<Arc<Site>>) -> Verdict {
    verdict(examine(&site).await.err())
}

async fn examine(site: &Site) -> Result<(), Fault> {
    for manager in &site.hub()?.managers {
        if manager.call(|manager| manager.has_failed()).await? {
            return Err(Fault::new(ErrorCode::StorageFailed, "a manager has stopped writing".to_owned()));
        }
    }
    Ok(())
}

fn verdict(fault: Option<Fault>) -> Verdict {
    fault.map_or((StatusCode::OK, "ok\n".to_owned()), |fault| {
        (StatusCode::SERVICE_UNAVAILABLE, fault.text + "\n")
    })
}
