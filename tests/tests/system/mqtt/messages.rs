//! One set of messages under both protocols.

use mq_client::Message;
use mq_mqtt::Qos::{AtLeastOnce, AtMostOnce};
use mq_mqtt::{ClientPacket, Connect, MessageProperties, Publish, Reason, SubscriptionOptions, Version};
use mq_tests::{Device, announce, hello, packet, soon};

use super::{assert_quiet, post, start, subscriber};
use crate::next;

#[tokio::test]
async fn every_property_reaches_a_subscriber_through_a_kill() {
    let mut site = start("").await;
    subscriber(&site, "bus", "orders", AtLeastOnce).await.leave().await;
    let pairs = [("via", "depot"), ("by", "noon"), ("via", "bridge")];
    let properties = MessageProperties {
        is_utf8: Some(true),
        expiry: Some(3600),
        content_type: Some("text/plain".into()),
        response_topic: Some("answers/17".into()),
        correlation_data: Some(vec![0, 255].into()),
        user_properties: pairs.map(|(name, value)| (name.into(), value.into())).into(),
    };
    post(&site, Publish { properties: properties.clone(), ..packet("orders", AtLeastOnce, "go") }).await;
    site.bounce(true).await;
    let got = Device::connect(&site, hello("bus")).await.take().await.properties;
    assert!(got.expiry.is_some_and(|left| (3400..=3600).contains(&left)), "{got:?}");
    assert_eq!(got, MessageProperties { expiry: got.expiry, ..properties });
}

#[tokio::test]
async fn selectors_read_user_properties() {
    let site =
        start("managers.m.queues.speeding.topics = [{ filter = 'toll/+', selector = 'speed > 120' }]").await;
    for speed in ["99", "131", "fast"] {
        let mut passage = packet("toll/17", AtLeastOnce, speed);
        passage.properties.user_properties.push(("speed".into(), speed.into()));
        post(&site, passage).await;
    }
    assert_eq!(site.queue("speeding").await.books.accepted, 1);
    let mut consumer = soon(site.client().await.consumer("speeding")).await.unwrap();
    assert_eq!(next(&mut consumer).await.payload(), "131");
}

#[tokio::test]
async fn a_native_message_reaches_an_mqtt_subscriber_with_its_attributes() {
    let site = start("").await;
    let mut bus = subscriber(&site, "bus", "orders/#", AtLeastOnce).await;
    let large = vec![7; 300_000];
    let order = Message::new(large.clone())
        .with_topic("orders/17")
        .with_attribute("stop", 4)
        .with_attribute("urgent", true);
    announce(&site.client().await, [order]).await;
    let got = bus.take().await;
    assert_eq!((&*got.topic, got.qos, got.payload == large), ("orders/17", AtLeastOnce, true));
    assert_eq!(
        got.properties.user_properties,
        [("stop".into(), "4".into()), ("urgent".into(), "true".into())]
    );
}

#[tokio::test]
async fn a_native_service_answers_an_mqtt_request() {
    let site = start("").await;
    let mut bus = subscriber(&site, "bus", "answers/17", AtLeastOnce).await;
    let mut question = packet("$queue/fares", AtLeastOnce, "how much?");
    question.properties.response_topic = Some("answers/17".into());
    question.properties.correlation_data = Some("q1".into());
    assert_eq!(bus.publish(question).await, Reason::SUCCESS);

    let client = site.client().await;
    let request = next(&mut soon(client.consumer("fares")).await.unwrap()).await;
    assert_eq!(request.message().source.as_deref(), Some("bus"));
    soon(client.reply(request.message(), "two euros")).await.unwrap();
    let answer = bus.take().await;
    assert_eq!((answer.payload, answer.properties.correlation_data), ("two euros".into(), Some("q1".into())));
}

#[tokio::test]
async fn aliases_work_both_ways() {
    let site = start("").await;
    let mut bus = Device::connect(&site, Connect { topic_alias_max: 1, ..hello("bus") }).await;
    bus.subscribe("fleet/#", AtMostOnce).await;
    let mut centre = Device::passing(&site, Version::V5).await;
    for topic in ["fleet/17", "", "fleet/18", ""] {
        centre
            .send(ClientPacket::Publish(Publish { topic_alias: Some(3), ..packet(topic, AtMostOnce, "") }))
            .await;
    }
    for expected in [("fleet/17", Some(1)), ("", Some(1)), ("fleet/18", None), ("fleet/18", None)] {
        let got = bus.take().await;
        assert_eq!((&*got.topic, got.topic_alias), expected);
    }
}

#[tokio::test]
async fn overlapping_subscriptions_give_one_message_and_no_local_holds_back_the_clients_own() {
    let site = start("").await;
    let mut bus = Device::connect(&site, hello("bus")).await;
    let options = |qos| SubscriptionOptions { qos, no_local: true, ..SubscriptionOptions::default() };
    bus.subscribe_with("chat/#", options(AtMostOnce), Some(1)).await;
    bus.subscribe_with("chat/+", options(AtLeastOnce), Some(2)).await;
    assert_eq!(bus.publish(packet("chat/a", AtLeastOnce, "own")).await, Reason::SUCCESS);
    post(&site, packet("chat/a", AtLeastOnce, "another's")).await;
    let got = bus.take().await;
    assert_eq!((got.payload, got.qos, got.subscription_ids), ("another's".into(), AtLeastOnce, vec![1, 2]));
    assert_quiet(&site, &mut bus, "chat/b").await;
}
