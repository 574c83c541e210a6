//! MQTT and HTTP clients, topics and rights.

use mq_client::{ErrorCode, Message, Receipt};
use mq_mqtt::Qos::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use mq_mqtt::{Ack, ClientPacket, Publish, Reason, ServerPacket, Version};
use mq_tests::{Cluster, Device, Site, drain, hello, packet, password_of, soon};

use super::{TOLLS, pair, served};
use crate::{assert_numbers, register, small};

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_topic_reaches_the_cluster_and_the_brokers_own_subscribers() {
    let config = format!("{TOLLS}topics = ['toll/+']\n[managers.m.queues.local]\ntopics = ['local']");
    let (_cluster, sites) = pair(&config).await;
    let client = sites[0].client().await;
    register(client.session("watcher").subscribe("toll/1")).await;
    let publisher = client.publisher("$topics").unwrap();
    let mut receipts = Vec::new();
    for (number, topic) in (0..).zip(["toll/1", "local", "toll/2", "nowhere", "$queue/tolls", "toll/#"]) {
        receipts
            .push(publisher.publish_to(topic, small(number)).await.map_err(|error| error.code().unwrap()));
    }
    let [replicated, stored, shed] = [Receipt::Replicated, Receipt::Stored, Receipt::Shed].map(Ok);
    assert_eq!(receipts, [replicated, stored, replicated, shed, replicated, Err(ErrorCode::BadTopic)]);
    assert_numbers(&drain(&sites[1].client().await, "tolls", 3).await, [0, 2, 4]);
    assert_numbers(&drain(&client, "local", 1).await, [1]);
    assert_numbers(&sites[0].drain_session("watcher").await, [0]);
    assert_eq!(served(&sites[0]).await.managers[0].topics.unrouted, 1);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn mqtt_clients_publish_at_one_broker_and_consume_at_another() {
    let (_cluster, sites) = pair(&format!("{TOLLS}topics = ['toll/+']")).await;
    let mut lane = Device::passing(&sites[0], Version::V311).await;
    assert_eq!(
        lane.flood(|number| format!("toll/{}", number % 3), 0..3000, 16).await,
        [Reason::SUCCESS; 3000]
    );
    for (number, qos) in [(3000, AtMostOnce), (3001, ExactlyOnce)] {
        lane.send(ClientPacket::Publish(packet("$queue/tolls", qos, small(number).payload))).await;
    }
    let mut clerk = Device::passing(&sites[1], Version::V5).await;
    clerk.subscribe("$queue/tolls", AtLeastOnce).await;
    assert_numbers(&clerk.take_numbers(3002).await, 0..3002);
    sites[0].queue_when("tolls", |tolls| tolls.books.acked == 3002).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn mqtt_keeps_apart_the_messages_that_two_queues_number_alike() {
    let (_cluster, [site, _]) =
        pair(&format!("{TOLLS}[managers.m.queues.fines]\nstorage = 'replicated'")).await;
    let client = site.client().await;
    for (queue, payload) in [("tolls", "the longer of two payloads"), ("fines", "short")] {
        let message = Message::new(payload).with_attribute("for", queue);
        client.publisher(queue).unwrap().publish(message).await.unwrap();
        let mut clerk = Device::passing(&site, Version::V5).await;
        clerk.subscribe(&format!("$queue/{queue}"), AtMostOnce).await;
        let Some(ServerPacket::Publish(publish)) = clerk.next().await else { panic!("no message") };
        assert_eq!(publish.payload, payload);
        assert_eq!(publish.properties.user_properties, [("for".into(), queue.into())]);
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_resend_at_qos_2_is_stored_once_whenever_the_broker_is_killed() {
    let (_cluster, [mut site, _]) = pair(&format!("{TOLLS}topics = ['toll']")).await;
    let mut lane = async || {
        site.bounce(true).await;
        Device::connect(&site, hello("lane")).await
    };
    for text in ["one", "two"] {
        for dup in [false, true] {
            assert_eq!(
                lane().await.publish(Publish { dup, ..packet("toll", ExactlyOnce, text) }).await,
                Reason::SUCCESS
            );
        }
        let mut device = lane().await;
        device.send(ClientPacket::PubRel(Ack::new(1))).await;
        assert_eq!(device.next().await, Some(ServerPacket::PubComp(Ack::new(1))));
    }
    site.client().await.publisher("tolls").unwrap().publish("end").await.unwrap();
    let mut consumer = site.client().await.consumer("tolls").await.unwrap();
    for text in ["one", "two", "end"] {
        assert_eq!(crate::next(&mut consumer).await.payload(), text);
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn http_clients_put_and_fetch() {
    let (_cluster, sites) = pair(TOLLS).await;
    let accepted = sites[0].http().api("POST /queues/tolls/messages", "lane 3").await;
    assert_eq!(accepted["receipts"][0], "replicated");
    let fetched = sites[1].http().api("POST /queues/tolls/fetch?wait=30s&ack=true", "").await;
    assert_eq!(fetched["messages"][0]["payload"], "lane 3");
    assert_eq!(sites[1].http().api("GET /queues/tolls", "").await["acked"], 1);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn rights_hold_on_every_way_in_and_out() {
    let cluster = Cluster::start_with(1, "").await;
    let users = "password_file = 'passwords'\nusers = { admin.role = 'admin', lane.publish = ['toll/1'] }\n";
    let mut site = Site::new(&format!("{users}{}{TOLLS}topics = ['toll/+']", cluster.table()));
    site.add_users(&["admin", "lane"]).await;
    site.restart().await;
    let lane = site.builder().credentials("lane", password_of("lane")).connect(site.address()).await.unwrap();
    let topics = lane.publisher("$topics").unwrap();
    assert_eq!(soon(topics.publish_to("toll/1", "own")).await.unwrap(), Receipt::Replicated);
    let refusals = [
        topics.publish_to("toll/2", "another's").await.err(),
        topics.publish_to("$queue/tolls", "direct").await.err(),
        lane.publisher("tolls").unwrap().publish("direct").await.err(),
        lane.consumer("tolls").await.err(),
    ];
    assert_eq!(refusals.map(|error| error?.code()), [Some(ErrorCode::Forbidden); 4]);
    assert_eq!(site.queue("tolls").await.books.accepted, 1);
}
