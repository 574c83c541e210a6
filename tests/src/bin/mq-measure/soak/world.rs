//! The servers of a soak, and what its clients have been told.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mq_client::{Client, Message, Tls};
use mq_tests::{Authority, Cluster, Relay, Site, password_of, soon};

const STATION: &str = "
    [managers.edge]
    memory = '32MiB'
    channels.up = { from = 'lanes', to = 'mq://CENTRE/uplinked', compress = true }
    queues.lanes.storage = 'persistent'
    [peers.'CENTRE']
    user = 'admin'
    password_env = 'UPLINK_PASSWORD'";

pub(super) struct World {
    pub(super) centre: Site,
    pub(super) station: Site,
    /// The station's line to the centre.
    pub(super) relay: Relay,
    /// It signs in as `lane-1`.
    pub(super) certificate: Tls,
    _cluster: Cluster,
    end: Instant,
    /// By the queue in which the messages must be.
    receipts: RefCell<BTreeMap<&'static str, u64>>,
    connections: Cell<u64>,
}

impl World {
    pub(super) async fn start(end: Instant) -> Self {
        let cluster = Cluster::start().await;
        let config = [include_str!("centre.toml"), &cluster.table(), "duplicate_window = '30s'"].concat();
        let mut centre = Site::new(&config);
        let authority = Authority::new(&centre, "ca");
        authority.issue("broker");
        centre.add_users(&["admin"]).await;
        centre.restart().await;
        centre
            .queue_when("payments", |queue| queue.replication.as_ref().is_some_and(|own| own.available))
            .await;

        let relay = Relay::to(centre.address()).await;
        let mut station = Site::new(&STATION.replace("CENTRE", &relay.address().to_string()));
        station.set_env("UPLINK_PASSWORD", &password_of("admin"));
        station.restart().await;
        let (certificate, (receipts, connections)) =
            (authority.trusted_as("lane-1", &authority), Default::default());
        Self { centre, station, relay, certificate, _cluster: cluster, end, receipts, connections }
    }

    pub(super) fn is_over(&self) -> bool {
        self.end <= Instant::now()
    }

    /// Does something again and again, at most once in so many milliseconds, and gives it the number of its turn.
    pub(super) async fn repeat(&self, millis: u64, act: impl AsyncFn(u64)) {
        let mut ticks = tokio::time::interval(Duration::from_millis(millis));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for turn in (0..).take_while(|_| !self.is_over()) {
            ticks.tick().await;
            act(turn).await;
        }
    }

    /// A new connection to the centre.
    pub(super) async fn client(&self) -> Client {
        self.count_connection();
        self.centre.client().await
    }

    /// Puts messages on a connection of their own. Every third one vanishes without a goodbye.
    pub(super) async fn put(
        &self,
        queue: &'static str,
        turn: u64,
        count: u64,
        message: impl Fn(u64) -> Message,
    ) {
        let client = self.client().await;
        mq_tests::fill(&client, queue, 0..count, message).await;
        self.count_receipts(queue, count);
        if !turn.is_multiple_of(3) {
            soon(client.close()).await.expect("a clean close");
        }
    }

    pub(super) fn count_connection(&self) {
        self.connections.update(|count| count + 1);
    }

    pub(super) fn count_receipts(&self, queue: &'static str, count: u64) {
        *self.receipts.borrow_mut().entry(queue).or_default() += count;
    }

    pub(super) fn connections(&self) -> u64 {
        self.connections.get()
    }

    pub(super) fn receipts(&self) -> BTreeMap<&'static str, u64> {
        self.receipts.borrow().clone()
    }

    pub(super) async fn stop(mut self) {
        self.station.stop().await;
        self.centre.stop().await;
    }
}
