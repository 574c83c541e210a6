//! A broker behind a relay, either of which may be out of order for a while.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::{Relay, Site};

pub(super) struct Post {
    pub(super) site: Site,
    relay: Relay,
    is_dead: bool,
    out_until: Option<Instant>,
}

impl Post {
    pub(super) async fn start(config: String) -> Self {
        let site = Site::start(&config).await;
        Self { relay: Relay::to(site.address()).await, site, is_dead: false, out_until: None }
    }

    /// Where others reach it.
    pub(super) fn door(&self) -> SocketAddr {
        self.relay.address()
    }

    /// Counts 1, unless it is dead already.
    pub(super) async fn kill(&mut self, outage: Duration) -> u64 {
        if std::mem::replace(&mut self.is_dead, true) {
            return 0;
        }
        self.site.kill().await;
        // Its port may soon be another's.
        self.relay.sever();
        self.out_until = Some(Instant::now() + outage);
        1
    }

    /// Counts 1, unless it is out of order already.
    pub(super) fn cut_off(&mut self, outage: Duration, random: &mut Rng) -> u64 {
        match random.u8(..3) {
            _ if self.out_until.is_some() => return 0,
            0 => self.relay.sever(),
            1 => self.relay.swallow(),
            _ => self.relay.swallow_replies(),
        }
        self.out_until = Some(Instant::now() + outage);
        1
    }

    /// Puts it in order, if its outage is over by then.
    pub(super) async fn recover(&mut self, now: Instant) {
        if self.out_until.take_if(|until| *until <= now).is_none() {
            return;
        }
        if std::mem::take(&mut self.is_dead) {
            self.site.restart().await;
        }
        self.relay.cut(self.site.address());
    }
}
