//! Carries the frames of the declared channels between their two ends.
//!
//! ```text
//! source manager <-- OpenChannel, answers --- link --- stream, messages --> destination manager
//! ```
//!
//! A link is a client of both. It keeps no message and makes no decision, so it may fail at any moment. One end is in
//! this process, and the other is too or is behind a connection that this broker dials. Which of the two is the source
//! makes no difference, and that is how commands reach a station behind NAT.

mod board;
mod carrier;
mod dial;
mod ramp;
mod switchboard;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::dialling::Backoff;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub(crate) use self::board::Board;
#[cfg(test)]
pub(crate) use self::switchboard::{Line, Side, Switchboard};
use crate::hub::Hub;

/// Between attempts to dial, or to open a channel.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

/// Starts one link for each broker that channels lead to or from, one for those within this broker, and one for
/// each ramp.
pub(crate) fn start(hub: &Arc<Hub>, stop: &CancellationToken) -> JoinSet<()> {
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    for line in hub.board.lines() {
        by_server.entry(line.settings.server().map(str::to_owned)).or_default().push(line);
    }
    let mut links = JoinSet::new();
    for (server, lines) in by_server {
        let (hub, stop) = (hub.clone(), stop.clone());
        let span = tracing::info_span!("link", to = server.as_deref().unwrap_or("this broker"));
        let life = async move {
            stop.run_until_cancelled(carrier::run(&hub, server.as_deref(), &lines)).await;
        };
        links.spawn(life.instrument(span));
    }
    for cluster in hub.gateways.iter().flatten().map(|gateway| &gateway.settings) {
        for address in (0..cluster.queues.len()).map(|queue| cluster.address(queue)) {
            let (hub, stop) = (hub.clone(), stop.clone());
            links.spawn(async move {
                if let Some(Err(fault)) =
                    stop.run_until_cancelled(ramp::run(&hub, &address)).await.filter(|_| !stop.is_cancelled())
                {
                    tracing::warn!(
                        "what is moved to {address} stays on this broker until it starts again: {fault}"
                    );
                }
            });
        }
    }
    links
}
