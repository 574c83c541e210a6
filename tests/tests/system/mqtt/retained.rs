//! Retained messages.

use std::collections::BTreeSet;

use mq_client::Message;
use mq_mqtt::Qos::AtLeastOnce;
use mq_mqtt::{Publish, RetainHandling, SubscriptionOptions, Version};
use mq_tests::{Device, Site, announce, number_of, numbered, packet};

use super::{assert_quiet, post, start, subscriber};

async fn retain(site: &Site, topic: &str, payload: &'static str) {
    post(site, Publish { retain: true, ..packet(topic, AtLeastOnce, payload) }).await;
}

#[tokio::test]
async fn the_latest_of_each_topic_is_kept_through_kills_until_it_is_cleared() {
    let mut site = start("").await;
    for (topic, payload) in [("gate/1", "open"), ("gate/2", "open"), ("gate/3", "open"), ("sign/1", "80")] {
        retain(&site, topic, payload).await;
    }
    site.bounce(false).await;
    retain(&site, "gate/1", "shut").await;
    retain(&site, "gate/2", "").await;
    for client_id in ["first", "second"] {
        site.bounce(true).await;
        let mut device = subscriber(&site, client_id, "gate/+", AtLeastOnce).await;
        for expected in [("gate/1", "shut"), ("gate/3", "open")] {
            let got = device.take().await;
            assert_eq!(
                (&*got.topic, &got.payload[..], got.retain),
                (expected.0, expected.1.as_bytes(), true)
            );
        }
        assert_quiet(&site, &mut device, "gate/4").await;
    }
}

#[tokio::test]
async fn a_subscription_says_when_it_wants_them() {
    let site = start("").await;
    retain(&site, "gate", "open").await;
    let mut device = Device::passing(&site, Version::V5).await;
    use RetainHandling::{Always, IfNew, Never};
    for (retain_handling, is_sent) in [(IfNew, true), (IfNew, false), (Never, false), (Always, true)] {
        let options =
            SubscriptionOptions { qos: AtLeastOnce, retain_handling, ..SubscriptionOptions::default() };
        device.subscribe_with("gate", options, None).await;
        if is_sent {
            assert_eq!(device.take().await.payload, "open");
        }
        assert_quiet(&site, &mut device, "gate").await;
    }
    retain(&site, "gate", "shut").await;
    assert!(!device.take().await.retain);
}

#[tokio::test]
async fn several_times_the_ram_budget_reaches_a_new_subscriber() {
    let site = start("managers.m.memory = '8MiB'").await;
    let position = |number| numbered(number, 2000).with_topic(format!("bus/{number}")).with_retain(true);
    announce(&site.client().await, (0..15_000).map(position)).await;
    let mut map = Device::passing(&site, Version::V311).await;
    map.subscribe("bus/+", AtLeastOnce).await;
    let mut seen = BTreeSet::new();
    while seen.len() < 15_000 {
        assert!(seen.insert(number_of(&map.take().await.payload)));
    }
    assert_quiet(&site, &mut map, "bus/0").await;
}

#[tokio::test]
async fn a_session_gets_them_all_though_its_limit_is_less_than_a_page() {
    let site = start("managers.m.sessions.max_messages = 20").await;
    let position = |number| numbered(number, 16).with_topic(format!("bus/{number:03}")).with_retain(true);
    announce(&site.client().await, (0..300).map(position)).await;
    let mut map = subscriber(&site, "map", "bus/+", AtLeastOnce).await;
    crate::assert_numbers(&map.take_numbers(300).await, 0..300);
}

#[tokio::test]
async fn an_expired_one_is_not_sent() {
    let site = start("managers.m.queues.clock.topics = ['gate']").await;
    let brief = Message::new("open")
        .with_topic("gate")
        .with_retain(true)
        .with_expiry(std::time::Duration::from_millis(50));
    announce(&site.client().await, [brief]).await;
    site.queue_when("clock", |queue| queue.books.expired == 1).await;
    assert_quiet(&site, &mut subscriber(&site, "late", "gate", AtLeastOnce).await, "gate").await;
}
