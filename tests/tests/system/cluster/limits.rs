//! Full queues, large messages and overload.

use std::time::Duration;

use mq_client::{ErrorCode, Receipt};
use mq_tests::{Cluster, Site, drain, fill, numbered, soon};

use super::{TOLLS, log_of, pair};
use crate::{assert_numbers, next, small};

async fn code_of(site: &Site, message: mq_client::Message) -> Option<ErrorCode> {
    soon(site.client().await.publisher("tolls").unwrap().publish(message)).await.err()?.code()
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_full_queue_makes_publishers_wait_and_then_refuses_at_every_broker() {
    let (_cluster, sites) = pair(&format!("{TOLLS}max_messages = 100\nwait_timeout = '1s'")).await;
    let client = sites[0].client().await;
    fill(&client, "tolls", 0..100, small).await;
    sites[1].queue_when("tolls", |tolls| tolls.books.depth == 100).await;
    let refusals = tokio::join!(code_of(&sites[0], small(0)), code_of(&sites[1], small(0)));
    assert_eq!(refusals, (Some(ErrorCode::QueueFull), Some(ErrorCode::QueueFull)));
    let far = sites[1].client().await;
    let ((), numbers) = tokio::join!(fill(&client, "tolls", 100..2000, small), drain(&far, "tolls", 2000));
    assert_numbers(&numbers, 0..2000);
    let tolls = sites[0].queue_when("tolls", |tolls| tolls.refused == 2).await;
    assert_eq!((tolls.books.accepted, tolls.peak_depth), (2000, 100));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn the_plan_limits_the_stream_and_that_refuses_messages_larger_than_planned() {
    let sizing = "sizing = { rate = 10, service_time = '1ms', message_size = '512B', outage = '1m' }";
    let (cluster, sites) = pair(&format!("{TOLLS}{sizing}\nwhen_full = 'refuse'")).await;
    let tolls = sites[0].queue("tolls").await;
    let (_, stream) = cluster.stream(log_of(&tolls)).await;
    assert_eq!(stream["config"]["max_bytes"], tolls.plan.unwrap().disk_bytes);
    assert_eq!(stream["config"]["discard"], "new");

    assert_eq!(code_of(&sites[0], numbered(0, 1 << 20)).await, Some(ErrorCode::TooLarge));
    let mut stored = 0;
    while code_of(&sites[0], numbered(stored, 900 << 10))
        .await
        .inspect(|&code| assert_eq!(code, ErrorCode::QueueFull))
        .is_none()
    {
        stored += 1;
    }
    assert!((30..50).contains(&stored), "{stored}");
    assert_numbers(&drain(&sites[1].client().await, "tolls", stored).await, 0..stored);
    soon(async { while code_of(&sites[0], numbered(0, 900 << 10)).await.is_some() {} }).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_broker_sheds_for_the_load_of_another() {
    let policy = "max_delay = '1s'\nshed = { policy = 'semantic', attribute = 'speed', utility = [{ to = 90, value = 0.1 }, { from = 90, value = 1 }] }";
    let (_cluster, sites) = pair(&format!("{TOLLS}{policy}")).await;
    let mut consumer = sites[0].client().await.consumer("tolls").await.unwrap();
    let consume = async {
        loop {
            let delivery = next(&mut consumer).await;
            tokio::time::sleep(Duration::from_millis(4)).await;
            delivery.ack();
        }
    };
    // The first broker alone is offered less than the consumer can do.
    let offer = async |site: &Site, at_once| {
        let (publisher, mut receipts) = (site.client().await.publisher("tolls").unwrap(), Vec::new());
        for tick in 0..300 {
            for speed in (0..at_once).map(|place: i64| (tick * at_once + place) * 37 % 100) {
                receipts
                    .push((speed, publisher.send(small(0).with_attribute("speed", speed)).await.unwrap()));
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        let mut shed = Vec::new();
        for (speed, receipt) in receipts {
            shed.extend((soon(receipt).await.unwrap() == Receipt::Shed).then_some(speed));
        }
        shed
    };
    let (light, heavy) = tokio::select! {
        shed = async { tokio::join!(offer(&sites[0], 1), offer(&sites[1], 12)) } => shed,
        () = consume => unreachable!(),
    };
    assert!(light.len() > 60 && heavy.len() > 720, "{} and {} were shed", light.len(), heavy.len());
    let valuable = light.iter().chain(&heavy).filter(|&&speed| speed >= 90).count();
    assert!(valuable * 15 < light.len() + heavy.len(), "{valuable} of the most valuable were shed");
    let tolls = sites[0].queue_when("tolls", |tolls| tolls.books.accepted == 3900).await;
    assert_eq!(tolls.shed_by_reason["overload"], (light.len() + heavy.len()) as u64);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_broker_that_starts_with_a_smaller_plan_deletes_nothing() {
    let (cluster, sites) = pair(TOLLS).await;
    fill(&sites[0].client().await, "tolls", 0..90, |number| numbered(number, 900 << 10)).await;
    let sizing = "sizing = { rate = 1, service_time = '1ms', message_size = '1B' }";
    let small_plan = super::broker(&cluster, &format!("{TOLLS}{sizing}")).await;
    assert_numbers(&drain(&small_plan.client().await, "tolls", 90).await, 0..90);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_broker_with_a_weaker_configuration_takes_nothing_from_the_others() {
    let cluster = Cluster::start().await;
    let _first = super::broker(&cluster, TOLLS).await;
    let table = cluster.table().replace("replicas = 3", "replicas = 1");
    let weaker = Site::start(&format!("{table}duplicate_window = '1s'\n{TOLLS}")).await;
    let status = super::served(&weaker).await;
    let tolls = status.queue("tolls").unwrap();
    let config = &cluster.stream(log_of(tolls)).await.1["config"];
    assert_eq!([&config["num_replicas"], &config["duplicate_window"]], [3u64, 600_000_000_000]);
    assert_eq!(tolls.replication.as_ref().unwrap().replicas, 3);
    assert!(weaker.log().contains("keeps its num_replicas"));
}
