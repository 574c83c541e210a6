//! The task that keeps a client connected.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::dialling::Backoff;
use tokio::time::{self, Instant};

use super::{Hub, Servers, Socket};
use crate::builder::Settings;
use crate::state::Break;
use crate::{Error, ErrorCode, Result, random};

/// An attempt that starts just before it is time to give up still gets this long.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);

/// Starts the driver on the present runtime. Without a socket, it opens one first.
pub(crate) fn spawn_driver(servers: Servers, settings: Arc<Settings>, socket: Option<Socket>) -> Arc<Hub> {
    let hub = Arc::new(Hub::default());
    if socket.is_some() {
        hub.handle_connect();
    }
    let backoff = Backoff::new(settings.first_pause, settings.longest_pause);
    let chance = fastrand::Rng::with_seed(random::unique_u64());
    let driver =
        Driver { hub: Arc::clone(&hub), servers, settings, backoff, chance, outage_start: Instant::now() };
    tokio::spawn(driver.run(socket));
    hub
}

struct Driver {
    hub: Arc<Hub>,
    servers: Servers,
    settings: Arc<Settings>,
    backoff: Backoff,
    chance: fastrand::Rng,
    /// When a working broker was last heard.
    outage_start: Instant,
}

impl Driver {
    async fn run(mut self, mut first_socket: Option<Socket>) {
        let hub = Arc::clone(&self.hub);
        let mut pause = Duration::ZERO;
        loop {
            let attempt = match first_socket.take() {
                Some(socket) => Ok(socket),
                None => tokio::select! {
                    attempt = self.connect_after(pause) => attempt,
                    () = hub.serve_offline() => return,
                },
            };
            match attempt {
                Ok(socket) => self.serve(socket).await,
                Err(error) => self.handle_failed_attempt(&error),
            }
            if self.hub.is_done() {
                return;
            }
            pause = self.backoff.next_pause(self.chance.f64()).min(self.patience());
        }
    }

    async fn connect_after(&mut self, pause: Duration) -> Result<Socket> {
        time::sleep(pause).await;
        let timeout = self.settings.connect_timeout.min(self.patience().max(SHORTEST_ATTEMPT));
        self.servers.connect(&self.settings, timeout).await
    }

    async fn serve(&mut self, mut socket: Socket) {
        let server = self.servers.present().to_owned();
        tracing::debug!(server, "connected");
        self.hub.handle_connect();
        let Err(cause) = socket.run(&self.hub).await else { return };
        tracing::warn!(server, %cause, "connection lost");
        self.hub.handle_disconnect();
        let is_unwelcome =
            matches!(cause.get_ref().and_then(|cause| cause.downcast_ref()), Some(Break::Unwelcome(_)));
        if is_unwelcome || self.hub.stall().is_some() {
            self.servers.pass_over();
        } else if socket.proven {
            // It gets the next attempt too, since only its store can recognise what is resent.
            self.outage_start = socket.heard;
            self.backoff.reset();
        } else {
            // A broker that shakes hands and then fails every time is as good as none.
            self.servers.pass_over();
            self.handle_failed_attempt(&Error::Unreachable { server, cause: cause.into() });
        }
    }

    fn handle_failed_attempt(&self, error: &Error) {
        match error.code() {
            Some(ErrorCode::Unauthenticated) => {
                tracing::warn!(%error, "the broker refuses this client; trying again")
            }
            _ => tracing::debug!(%error, "attempt to connect failed"),
        }
        if self.settings.give_up_after.is_some_and(|limit| self.outage_start.elapsed() >= limit) {
            self.hub.give_up(error);
        }
    }

    /// The time left before giving up. There is no hurry if that is past, or never comes.
    fn patience(&self) -> Duration {
        let left =
            self.settings.give_up_after.and_then(|limit| limit.checked_sub(self.outage_start.elapsed()));
        left.unwrap_or(Duration::MAX)
    }
}

/// Also runs when the runtime drops the task, so that nobody waits for a driver that is gone.
impl Drop for Driver {
    fn drop(&mut self) {
        self.hub.end();
    }
}
