//! How long a command stays to forward what its spool holds.

use std::time::Duration;

use clap::Args;
use mq_client::Spool;
use mq_client::spool::{LinkState, SpoolStatus};
use tokio::time::{self, Instant};

use crate::failure::Failure;
use crate::flags::positive_duration;
use crate::output::note;
use crate::server::Server;

const LOOK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Args)]
pub(crate) struct Forwarding {
    /// Stay until the broker has answered every message in the spool, however long it is away
    #[arg(long, requires = "spool")]
    pub(super) drain: bool,
    /// Give up on that after this long, and exit 1
    #[arg(long, value_name = "TIME", value_parser = positive_duration, requires = "drain")]
    drain_timeout: Option<Duration>,
}

impl Forwarding {
    /// Forwards for as long as the flags say, and closes the spool. The status has the link as it was before that.
    ///
    /// `opened` is the status with which this run began.
    pub(crate) async fn finish(
        &self,
        spool: &Spool,
        opened: &SpoolStatus,
        server: &Server,
    ) -> (SpoolStatus, Result<(), Failure>) {
        let giving_up = async {
            match (self.drain, self.drain_timeout) {
                (false, _) => standstill(spool, server.patience()).await,
                (true, Some(timeout)) => time::sleep(timeout).await,
                (true, None) => explain_delays(spool).await,
            }
        };
        // If the spool has failed, closing it says why.
        tokio::select! {
            _ = spool.drained() => {}
            () = giving_up => {}
        }
        let (last_seen, closed) = (spool.status(), spool.close().await);
        let mut status = spool.status();
        (status.link, status.reason) = (last_seen.link, last_seen.reason);
        status.alarms.iter().for_each(|alarm| note(format_args!("warning: {alarm}")));
        let dropped = status.drops.undeliverable - opened.drops.undeliverable;
        let outcome = match (closed, status.accounts.held) {
            (Ok(()), held @ 1..) if self.drain => Err(Failure::Undrained(held)),
            (Ok(()), _) if self.drain && dropped > 0 => Err(Failure::Undeliverable(dropped)),
            (closed, _) => closed.map_err(Failure::from),
        };
        (status, outcome)
    }
}

/// Waits until no broker will take messages, or none has taken any for so long.
async fn standstill(spool: &Spool, patience: Duration) {
    let (mut least_held, mut since) = (u64::MAX, Instant::now());
    loop {
        let status = spool.status();
        if status.accounts.held < least_held {
            (least_held, since) = (status.accounts.held, Instant::now());
        }
        if matches!(status.link, LinkState::Down | LinkState::Refused) || since.elapsed() >= patience {
            return;
        }
        time::sleep(LOOK_PAUSE).await;
    }
}

/// Says why a wait with no end goes on, once for each kind of hindrance in a row. It never returns.
async fn explain_delays(spool: &Spool) {
    let mut explained = None;
    loop {
        let SpoolStatus { link, reason, .. } = spool.status();
        if let Some(reason) = reason
            && explained.replace(link) != Some(link)
        {
            note(format_args!("waiting: {reason}"));
        }
        time::sleep(LOOK_PAUSE).await;
    }
}
