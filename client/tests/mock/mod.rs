//! Stand-ins for a broker, on loopback sockets that the test opens.
//!
//! A test plays the broker frame by frame with a [`Peer`], or leaves that to a [`Broker`].

#![allow(dead_code, reason = "each test program uses its own part")]

mod broker;
mod peer;
mod sessions;

use std::time::Duration;

pub(crate) use broker::Broker;
use mq_protocol::{ErrorCode, Outcome, Receipt};
pub(crate) use peer::{Listener, Peer, Vacancy, receive};

pub(crate) const STORED: Outcome = Outcome::Accepted(Receipt::Stored);
pub(crate) const SHED: Outcome = Outcome::Accepted(Receipt::Shed);
pub(crate) const FULL: Outcome = Outcome::Refused(ErrorCode::QueueFull);
pub(crate) const MAX_FRAME_BYTES: u32 = 2 << 20;

/// Fails the test where it would otherwise hang.
pub(crate) async fn soon<T>(event: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), event).await.expect("the event never came")
}
