//! What an answer promises, through kills and eviction.

use mq_mqtt::Qos::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use mq_mqtt::{Ack, ClientPacket, Connect, Publish, Reason, ServerPacket, Version};
use mq_tests::{Device, Site, hello, packet};

use super::{assert_quiet, post, start, subscriber};
use crate::{SHORT_WINDOW, assert_numbers};

#[tokio::test]
async fn an_offline_subscriber_gets_every_acknowledged_message_in_order_after_a_kill() {
    let mut site = start("").await;
    let old = Connect { version: Version::V311, ..hello("bus") };
    let mut bus = Device::connect(&site, old.clone()).await;
    assert!(!bus.welcome.session_present);
    bus.subscribe("orders/#", AtLeastOnce).await;
    bus.leave().await;

    let mut centre = Device::passing(&site, Version::V311).await;
    assert_eq!(centre.flood(|_| "orders/1".to_owned(), 0..70_000, 16).await, [Reason::SUCCESS; 70_000]);
    site.bounce(true).await;

    let mut bus = Device::connect(&site, old).await;
    assert!(bus.welcome.session_present);
    assert_numbers(&bus.take_numbers(70_000).await, 0..70_000);
    assert_quiet(&site, &mut bus, "orders/2").await;
}

#[tokio::test]
async fn an_unacknowledged_message_comes_again_with_its_identifier() {
    let mut site = start("").await;
    let mut bus = subscriber(&site, "bus", "orders", AtLeastOnce).await;
    post(&site, packet("orders", AtLeastOnce, "stop")).await;
    let first = bus.receive().await;
    assert!(!first.dup);
    drop(bus);
    assert_eq!(
        Device::connect(&site, hello("bus")).await.receive().await,
        Publish { dup: true, ..first.clone() }
    );
    site.bounce(true).await;
    let again = Device::connect(&site, hello("bus")).await.receive().await;
    assert_eq!((again.packet_id, again.payload), (first.packet_id, first.payload));
}

#[tokio::test]
async fn what_was_in_flight_comes_again_before_a_more_urgent_message() {
    let site = start("").await;
    let mut bus = subscriber(&site, "bus", "orders", ExactlyOnce).await;
    post(&site, packet("orders", ExactlyOnce, "first")).await;
    bus.receive().await;
    bus.leave().await;
    let urgent =
        mq_client::Message::new("urgent").with_topic("orders").with_priority(mq_client::Priority::HIGHEST);
    mq_tests::announce(&site.client().await, [urgent]).await;
    site.handed_over().await;
    assert_eq!(Device::connect(&site, hello("bus")).await.receive().await.payload, "first");
}

async fn release(device: &mut Device, id: u16) {
    device.send(ClientPacket::PubRel(Ack::new(id))).await;
    assert_eq!(device.next().await, Some(ServerPacket::PubComp(Ack::new(id))));
}

#[tokio::test]
async fn a_resend_at_qos_2_is_stored_once_whenever_the_broker_is_killed() {
    let mut site = start("managers.m.queues.tolls.topics = ['toll']").await;
    let lane = async |site: &mut Site, crash| {
        site.bounce(crash).await;
        Device::connect(site, hello("lane")).await
    };
    let passage = |text: &'static str, dup| Publish { dup, ..packet("toll", ExactlyOnce, text) };
    for crash in [true, false] {
        assert_eq!(lane(&mut site, crash).await.publish(passage("one", false)).await, Reason::SUCCESS);
        assert_eq!(lane(&mut site, crash).await.publish(passage("one", true)).await, Reason::SUCCESS);
        release(&mut lane(&mut site, crash).await, 1).await;
        // The identifier is free now, and means another message.
        let mut device = lane(&mut site, crash).await;
        assert_eq!(device.publish(passage("two", true)).await, Reason::SUCCESS);
        release(&mut device, 1).await;
    }
    assert_eq!(site.queue("tolls").await.books.accepted, 4);
}

#[tokio::test]
async fn a_clean_start_forgets_the_identifiers_of_qos_2() {
    let site = start("managers.m.queues.tolls.topics = ['toll']").await;
    for _ in 0..3 {
        let mut lane = Device::connect(&site, Connect { clean_start: true, ..hello("lane") }).await;
        assert_eq!(lane.publish(packet("toll", ExactlyOnce, "passage")).await, Reason::SUCCESS);
    }
    assert_eq!(site.queue("tolls").await.books.accepted, 3);
}

#[tokio::test]
async fn after_pubrel_a_message_is_never_sent_again() {
    let mut site = start(SHORT_WINDOW).await;
    let mut bus = subscriber(&site, "bus", "orders", ExactlyOnce).await;
    post(&site, packet("orders", ExactlyOnce, "stop")).await;
    let ack = Ack::new(bus.receive().await.packet_id);
    bus.send(ClientPacket::PubRec(ack.clone())).await;
    assert_eq!(bus.next().await, Some(ServerPacket::PubRel(ack.clone())));
    for crash in [true, false, true] {
        site.bounce(crash).await;
        bus = Device::connect(&site, hello("bus")).await;
        assert_eq!(bus.next().await, Some(ServerPacket::PubRel(ack.clone())));
        site.all_evicted().await;
    }
    bus.send(ClientPacket::PubComp(ack)).await;
    assert_quiet(&site, &mut bus, "orders").await;
}

#[tokio::test]
async fn an_evicted_session_keeps_its_subscriptions_options() {
    let mut site = start(SHORT_WINDOW).await;
    let mut bus = Device::connect(&site, hello("bus 17/é")).await;
    let options =
        mq_mqtt::SubscriptionOptions { qos: AtLeastOnce, retain_as_published: true, ..Default::default() };
    bus.subscribe_with("orders/+", options, Some(77)).await;
    for is_restarted in [false, true] {
        assert_eq!(site.all_evicted().await.count, 1);
        if is_restarted {
            site.bounce(true).await;
            bus = Device::connect(&site, hello("bus 17/é")).await;
        }
        post(&site, Publish { retain: true, ..packet("orders/1", ExactlyOnce, "stop") }).await;
        let got = bus.take().await;
        assert_eq!((got.qos, got.retain, got.subscription_ids), (AtLeastOnce, true, vec![77]));
        bus.send_bytes(&[]).await;
    }
}

#[tokio::test]
async fn messages_with_no_durable_destination_never_touch_the_disk() {
    let site =
        start("managers.m.queues = { speeds = { storage = 'memory', topics = ['speed'] }, tolls = {} }")
            .await;
    let mut watcher = Device::passing(&site, Version::V5).await;
    watcher.subscribe("#", AtLeastOnce).await;
    let mut radar = Device::passing(&site, Version::V5).await;
    let mark = "a mark to look for on disk";
    radar.send(ClientPacket::Publish(packet("speed", AtMostOnce, mark))).await;
    for (topic, qos) in [("speed", AtLeastOnce), ("other", AtLeastOnce), ("other", ExactlyOnce)] {
        assert_eq!(radar.publish(packet(topic, qos, mark)).await, Reason::SUCCESS);
    }
    for _ in 0..4 {
        assert_eq!(watcher.take().await.payload, mark);
    }
    let is_on_disk = || {
        let mut search = std::process::Command::new("grep");
        search.args(["-rqaF", mark]).arg(site.data_dir()).status().unwrap().success()
    };
    post(&site, packet("$queue/tolls", AtLeastOnce, "this one syncs the log")).await;
    assert!(!is_on_disk());
    post(&site, packet("$queue/tolls", AtLeastOnce, mark)).await;
    assert!(is_on_disk());
}
