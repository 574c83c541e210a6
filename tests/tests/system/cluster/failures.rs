//! Servers and brokers that die, pause and come back.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mq_client::{Client, Receipt, Spool};
use mq_tests::{Cluster, Relay, drain, fill, number_of, soon, take};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{TOLLS, alarm, both, broker, log_of, pair, pair_on, served};
use crate::{assert_numbers, next, passage, small};

/// The promise. The servers' timers take up most of it, whatever the machine.
const RESUMES_WITHIN: Duration = Duration::from_secs(10);
/// Their election takes 4 to 9 s. In version 2.9 it takes as long again each time that a server which is behind stands
/// first, and then the brokers can only be quick to follow.
const FOLLOWS_WITHIN: Duration = Duration::from_secs(3);
/// What a broker held that has died with the leader can take this long to come again.
const RECLAIMS_WITHIN: Duration = Duration::from_secs(8);
/// With more, the test would time the draining of a backlog.
const MAX_BACKLOG: u64 = 2000;

#[derive(Default)]
struct Traffic {
    receipts: AtomicU64,
    /// How many different messages have been consumed.
    consumed: watch::Sender<u64>,
    is_over: AtomicBool,
}

impl Traffic {
    async fn publish(&self, client: &Client) {
        let publisher = client.publisher("tolls").unwrap();
        while !self.is_over.load(Relaxed) {
            let (first, mut pending) = (self.receipts.load(Relaxed), Vec::new());
            self.has_consumed(first.saturating_sub(MAX_BACKLOG)).await;
            for number in first..first + 200 {
                pending.push(publisher.send(passage(number)).await.unwrap());
            }
            for receipt in pending {
                assert_eq!(soon(receipt).await.unwrap(), Receipt::Replicated);
                self.receipts.fetch_add(1, Relaxed);
            }
        }
    }

    async fn consume(&self, client: &Client) {
        let (mut consumer, mut seen, mut last_new) =
            (client.consumer("tolls").await.unwrap(), BTreeSet::new(), None);
        loop {
            let delivery = next(&mut consumer).await;
            let number = number_of(delivery.payload());
            assert!(seen.insert(number) || delivery.redelivered(), "{number} has come twice, unflagged");
            assert!(
                delivery.redelivered() || last_new.replace(number) < Some(number),
                "{number} is out of order"
            );
            self.consumed.send_replace(seen.len() as u64);
            delivery.ack();
        }
    }

    async fn has_consumed(&self, count: u64) {
        soon(self.consumed.subscribe().wait_for(|&consumed| consumed >= count)).await.unwrap();
    }

    /// Waits until messages that are published from now on have been consumed, and all before them.
    async fn flows(&self, cluster: &Cluster, after: &str, follows_within: Duration) {
        let (started, target) = (Instant::now(), self.receipts.load(Relaxed) + 600);
        let mut election = Duration::ZERO;
        while *self.consumed.borrow() < target {
            election = if cluster.has_leaders().await { election } else { started.elapsed() };
            drop(timeout(Duration::from_millis(100), self.has_consumed(target)).await);
        }
        let outcome =
            format!("after {after}: leaders in {election:.1?}, service in {:.1?}", started.elapsed());
        println!("{outcome}");
        assert!(started.elapsed() < RESUMES_WITHIN.max(election + follows_within), "{outcome}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn under_load_a_leader_dies_a_broker_dies_and_a_server_pauses() {
    let (mut cluster, mut sites) = pair_on(Cluster::start().await, TOLLS).await;
    let (client, traffic) = (Client::connect(both(&sites)).await.unwrap(), Traffic::default());
    let log = log_of(&sites[0].queue("tolls").await).to_owned();
    let faults = async {
        traffic.flows(&cluster, "the start", FOLLOWS_WITHIN).await;
        let (leader, _) = cluster.stream(&log).await;
        cluster.kill(leader);
        traffic.flows(&cluster, "its leader was killed", FOLLOWS_WITHIN).await;
        cluster.restart(leader);

        sites[0].keep_address();
        sites[0].kill().await;
        traffic.flows(&cluster, "its broker was killed", FOLLOWS_WITHIN).await;
        sites[0].restart().await;

        let (leader, _) = cluster.stream(&log).await;
        cluster.set_paused(leader, true);
        traffic.flows(&cluster, "its leader was paused", FOLLOWS_WITHIN).await;
        cluster.set_paused(leader, false);
        cluster.stream(&log).await;
        traffic.flows(&cluster, "that went on", FOLLOWS_WITHIN).await;

        let (leader, _) = cluster.stream(&log).await;
        cluster.kill(leader);
        sites[1].kill().await;
        traffic.flows(&cluster, "its leader and its broker were killed together", RECLAIMS_WITHIN).await;
        traffic.is_over.store(true, Relaxed);
        &sites[0]
    };
    let all = async {
        let (site, ()) = tokio::join!(soon(faults), traffic.publish(&client));
        let receipts = traffic.receipts.load(Relaxed);
        site.queue_when("tolls", |tolls| tolls.books.accepted >= receipts && tolls.books.depth == 0).await
    };
    let books = tokio::select! {
        tolls = all => tolls.books,
        () = traffic.consume(&client) => unreachable!(),
    };
    let receipts = traffic.receipts.load(Relaxed);
    let deposals = sites.iter().map(|site| site.log().matches("is behind").count()).sum::<usize>();
    println!("{receipts} messages; a leader was found behind {deposals} time(s)");
    assert_eq!([*traffic.consumed.borrow(), books.accepted, books.acked], [receipts; 3]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn without_a_quorum_publishers_wait_or_spool_and_are_told_why() {
    let mut cluster = Cluster::start().await;
    let mut site = broker(&cluster, &format!("{TOLLS}[managers.m.queues.local]\ntopics = ['local']")).await;
    let client = site.client().await;
    fill(&client, "tolls", 0..100, small).await;
    (0..2).for_each(|server| cluster.kill(server));

    let publisher = client.publisher("tolls").unwrap();
    let waiting = publisher.send(small(100)).await.unwrap();
    let spool = Spool::builder(site.path("spool")).open("tolls", site.address()).await.unwrap();
    assert_eq!(Receipt::from(spool.publish(small(101)).await.unwrap()), Receipt::Spooled);
    let http = site.http();
    let meanwhile = async {
        while !soon(publisher.held_up()).await.contains("no quorum") {}
        let status = site
            .status_when(|status| alarm(status, "cluster").is_some_and(|why| why.contains("no quorum")))
            .await;
        assert!(!status.queue("tolls").unwrap().replication.as_ref().unwrap().available);
        fill(&client, "local", 0..500, small).await;
        fill(&client, "$topics", 500..1000, |number| small(number).with_topic("local")).await;
        assert_numbers(&drain(&client, "local", 1000).await, 0..1000);
    };
    let (refusal, ()) =
        tokio::join!(http.send("POST /api/v1/queues/tolls/messages", small(102).payload), meanwhile);
    assert_eq!((refusal.status, &refusal.json()["code"]), (503, &"unavailable".into()));
    assert_eq!(http.send("POST /api/v1/queues/tolls/fetch?wait=1ms", "").await.status, 503);
    assert!(format!("{:?}", spool.status()).contains("tolls@m: "), "{:#?}", spool.status());

    (0..2).for_each(|server| cluster.restart(server));
    assert_eq!(soon(waiting).await.unwrap(), Receipt::Replicated);
    soon(spool.drained()).await.unwrap();
    site.bounce(false).await;
    let status = served(&site).await;
    // The books may lack the last bundles for a moment, and the request that was sent away may have been stored.
    let (client, mut numbers) = (site.client().await, Vec::new());
    let mut consumer = soon(client.consumer("tolls")).await.unwrap();
    while numbers.len() < 102 {
        numbers.extend(take(&mut consumer, 1).await.into_iter().filter(|&number| number != 102));
    }
    numbers.sort_unstable();
    assert!(site.queue("tolls").await.books.accepted <= 103);
    assert_numbers(&numbers, 0..102);
    assert_eq!(status.managers[0].alarms, []);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_resend_is_stored_once_when_the_first_is_long_consumed_and_the_window_has_passed() {
    let (cluster, [mut first, second]) = pair(&format!("duplicate_window = '1s'\n{TOLLS}")).await;
    let relay = Relay::to(first.address()).await;
    let client = Client::connect(relay.address()).await.unwrap();
    let publisher = client.publisher("tolls").unwrap();
    publisher.publish(small(0)).await.unwrap();
    relay.swallow_replies();
    for number in 1..100 {
        drop(publisher.send(small(number)).await.unwrap());
    }
    second.queue_when("tolls", |tolls| tolls.books.accepted == 100).await;
    first.kill().await;
    relay.sever();

    // Others' bundles push them out of the log, which takes the dead broker's seat to be cleared.
    let other = second.client().await;
    for number in 100..170 {
        fill(&other, "tolls", number..number + 1, small).await;
    }
    assert_numbers(&drain(&other, "tolls", 170).await, 0..170);
    let (log, started) = (log_of(&second.queue("tolls").await).to_owned(), Instant::now());
    let forgotten = async {
        while cluster.stream(&log).await.1["state"]["messages"] != 64 || started.elapsed().as_secs() < 2 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    soon(forgotten).await;

    relay.cut(second.address());
    soon(publisher.flush()).await.unwrap();
    publisher.publish(small(170)).await.unwrap();
    assert_eq!(second.queue("tolls").await.books.accepted, 171);
    assert_numbers(&drain(&other, "tolls", 1).await, [170]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn what_a_dead_broker_held_comes_again_and_what_a_stopped_one_held_comes_at_once() {
    let (_cluster, [mut first, second]) = pair(TOLLS).await;
    for crash in [true, false] {
        let client = first.client().await;
        fill(&client, "tolls", 0..50, small).await;
        let mut consumer = client.consumer("tolls").await.unwrap();
        assert_numbers(&take(&mut consumer, 20).await, 0..20);
        second.queue_when("tolls", |tolls| (tolls.books.depth, tolls.in_flight) == (30, 30)).await;
        first.bounce(crash).await;
        let brokers = served(&first).await.queue("tolls").unwrap().replication.as_ref().unwrap().brokers;
        assert!(crash || brokers == 2, "a broker that stops gives up its seat");

        let mut heir = second.client().await.consumer("tolls").await.unwrap();
        for number in 20..50 {
            let delivery = next(&mut heir).await;
            assert_eq!((number_of(delivery.payload()), delivery.attempt()), (number, 2));
            delivery.ack();
        }
        soon(heir.close()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_cluster_that_was_wiped_is_reported_and_serves_again() {
    let mut cluster = Cluster::start_with(1, "").await;
    let site = broker(&cluster, TOLLS).await;
    let client = site.client().await;
    fill(&client, "tolls", 0..100, small).await;
    cluster.kill(0);
    cluster.wipe(0);
    cluster.restart(0);
    site.status_when(|status| alarm(status, "damage").is_some()).await;
    fill(&client, "tolls", 100..110, small).await;
    assert_numbers(&drain(&client, "tolls", 10).await, 100..110);
}
