//! Competing consumers: `$queue/NAME` and shared subscriptions.

use mq_mqtt::Qos::{AtLeastOnce, ExactlyOnce};
use mq_mqtt::{Ack, ClientPacket, Connect, Reason, Version};
use mq_tests::{Device, fill, hello, number_of, packet};

use super::{assert_quiet, post, start, subscriber};
use crate::{SHORT_WINDOW, assert_numbers, small};

#[tokio::test]
async fn a_queue_is_consumed_by_subscribing_to_it() {
    let site = start("").await;
    fill(&site.client().await, "jobs", 0..2000, small).await;
    let mut worker = Device::connect(&site, hello("worker")).await;
    assert_eq!(worker.subscribe("$queue/jobs", ExactlyOnce).await, Reason::granted(AtLeastOnce));
    assert_numbers(&worker.take_numbers(1000).await, 0..1000);
    site.queue_when("jobs", |queue| queue.books.depth == 1000).await;
    worker.leave().await;

    // The subscription is part of its session.
    let mut worker = Device::connect(&site, hello("worker")).await;
    let refused = worker.receive().await;
    assert_eq!(refused.topic, "$queue/jobs");
    worker
        .send(ClientPacket::PubAck(Ack {
            reason: Reason::PAYLOAD_FORMAT_INVALID,
            ..Ack::new(refused.packet_id)
        }))
        .await;
    // Those that it had left unanswered come after their back-off.
    let mut rest = [worker.take_numbers(999).await, vec![number_of(&refused.payload)]].concat();
    rest.sort_unstable();
    assert_numbers(&rest, 1000..2000);
    assert_eq!(site.queue_when("jobs", |queue| queue.books.depth == 0).await.books.dead_lettered, 1);
}

#[tokio::test]
async fn a_queue_that_does_not_exist_is_refused_where_none_is_made() {
    let site = start("managers.m.auto_create = false").await;
    let mut device = Device::passing(&site, Version::V5).await;
    assert_eq!(device.subscribe("$queue/jobs", AtLeastOnce).await, Reason::TOPIC_FILTER_INVALID);
    assert_eq!(device.publish(packet("$queue/jobs", AtLeastOnce, "")).await, Reason::TOPIC_NAME_INVALID);
}

#[tokio::test]
async fn a_group_shares_its_messages_and_takes_back_what_a_member_leaves() {
    let site = start("").await;
    let member = async |name| {
        let mut device = Device::connect(&site, Connect { receive_maximum: Some(5), ..hello(name) }).await;
        device.subscribe("$share/billing/toll/#", AtLeastOnce).await;
        device
    };
    let (mut idle, mut busy) = (member("idle").await, member("busy").await);
    let mut other = subscriber(&site, "other", "$share/audit/toll/#", AtLeastOnce).await;
    Device::passing(&site, Version::V5).await.flood(|_| "toll/17".to_owned(), 0..100, 16).await;

    let mut numbers = busy.take_numbers(95).await;
    assert!(!numbers.contains(&number_of(&idle.receive().await.payload)));
    drop(idle);
    numbers.extend(busy.take_numbers(5).await);
    numbers.sort_unstable();
    assert_numbers(&numbers, 0..100);
    assert_numbers(&other.take_numbers(100).await, 0..100);
    assert_quiet(&site, &mut busy, "toll/18").await;
}

#[tokio::test]
async fn a_group_keeps_messages_while_its_members_are_away() {
    let mut site = start(SHORT_WINDOW).await;
    subscriber(&site, "clerk", "$share/billing/toll", AtLeastOnce).await.leave().await;
    site.all_evicted().await;
    post(&site, packet("toll", AtLeastOnce, "passage")).await;
    site.bounce(true).await;
    assert_eq!(Device::connect(&site, hello("clerk")).await.take().await.payload, "passage");
}

#[tokio::test]
async fn members_that_never_return_do_not_fill_their_group() {
    let site = start("").await;
    for number in 0..1100 {
        subscriber(&site, &format!("clerk-{number}"), "$share/billing/toll", AtLeastOnce).await.leave().await;
    }
    post(&site, packet("toll", AtLeastOnce, "passage")).await;
    assert_eq!(Device::connect(&site, hello("clerk-1099")).await.take().await.payload, "passage");
}

#[tokio::test]
async fn a_group_ends_with_its_last_passing_member() {
    let site = start("").await;
    let mut clerk = Device::passing(&site, Version::V311).await;
    clerk.subscribe("$share/billing/toll", AtLeastOnce).await;
    assert_quiet(&site, &mut clerk, "toll").await;
    clerk.leave().await;
    site.sessions_when(|sessions| sessions.count == 0).await;
}
