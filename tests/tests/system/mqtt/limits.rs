//! Full queues, slow subscribers, and overload.

use mq_mqtt::Qos::{AtLeastOnce, ExactlyOnce};
use mq_mqtt::{ClientPacket, Connect, Reason, ServerPacket, Version};
use mq_tests::{Device, drain, hello, packet};

use super::{assert_quiet, post, start, subscriber};
use crate::assert_numbers;

const CAPPED: &str =
    "managers.m.queues.tolls = { max_messages = 100, when_full = 'refuse', topics = ['toll'] }";

#[tokio::test]
async fn a_full_queue_answers_0x97_in_version_5() {
    for topic in ["toll", "$queue/tolls"] {
        let mut site = start(CAPPED).await;
        let reasons = Device::passing(&site, Version::V5).await.flood(|_| topic.to_owned(), 0..150, 16).await;
        assert_eq!(reasons, [&[Reason::SUCCESS; 100][..], &[Reason::QUOTA_EXCEEDED; 50]].concat());
        assert_eq!(site.queue("tolls").await.refused, 50);
        site.bounce(true).await;
        assert_numbers(&drain(&site.client().await, "tolls", 100).await, 0..100);
        assert_eq!(site.queue("tolls").await.books.depth, 0);
    }
}

#[tokio::test]
async fn a_full_queue_gives_no_puback_in_version_3() {
    let site = start(CAPPED).await;
    let reasons = Device::passing(&site, Version::V311).await.flood(|_| "toll".to_owned(), 0..150, 16).await;
    assert_eq!(reasons, [Reason::SUCCESS; 100]);
    assert!(site.queue("tolls").await.refused > 0);
    assert_numbers(&drain(&site.client().await, "tolls", 100).await, 0..100);
    assert_eq!(site.queue("tolls").await.books.depth, 0);
}

#[tokio::test]
async fn in_version_3_no_later_message_overtakes_one_that_was_refused() {
    let site = start("managers.m.queues.tolls = { max_bytes = '100B', when_full = 'refuse' }").await;
    let (mut lane, mut bytes) = (Device::passing(&site, Version::V311).await, bytes::BytesMut::new());
    for (packet_id, size) in [(1, 60), (2, 60), (3, 10)] {
        let publish = mq_mqtt::Publish { packet_id, ..packet("$queue/tolls", AtLeastOnce, vec![0; size]) };
        ClientPacket::Publish(publish).encode(Version::V311, &mut bytes);
    }
    lane.send_bytes(&bytes).await;
    lane.dismissal().await;
    assert_eq!(
        site.queue_when("tolls", |queue| queue.books.accepted + queue.refused == 3).await.books.accepted,
        1
    );
}

#[tokio::test]
async fn subscribers_that_acknowledge_nothing_leave_others_the_ram_for_large_messages() {
    let site = start("").await;
    let mut idlers = Vec::new();
    for number in 0..20 {
        idlers.push(
            Device::connect(&site, Connect { receive_maximum: Some(1), ..hello(&format!("idler-{number}")) })
                .await,
        );
        idlers[number].subscribe("maps", AtLeastOnce).await;
    }
    let mut keen = subscriber(&site, "keen", "maps", AtLeastOnce).await;
    for round in 0..4 {
        post(&site, packet("maps", AtLeastOnce, vec![round; 1 << 20])).await;
        if round == 0 {
            futures_util::future::join_all(idlers.iter_mut().map(Device::receive)).await;
        }
        assert_eq!(keen.take().await.payload[0], round);
    }
}

#[tokio::test]
async fn a_queue_that_makes_publishers_wait_holds_their_pubacks_back() {
    let site =
        start("managers.m.queues.tolls = { max_messages = 100, wait_timeout = '1m', topics = ['toll'] }")
            .await;
    let mut lane = Device::passing(&site, Version::V311).await;
    let centre = async {
        site.queue_when("tolls", |queue| queue.books.depth == 100).await;
        drain(&site.client().await, "tolls", 3000).await
    };
    let (reasons, numbers) = tokio::join!(lane.flood(|_| "toll".to_owned(), 0..3000, 512), centre);
    assert_eq!(reasons, [Reason::SUCCESS; 3000]);
    assert_numbers(&numbers, 0..3000);
}

#[tokio::test]
async fn a_refusal_at_qos_2_leaves_its_identifier_free() {
    let site = start(CAPPED).await;
    let mut lane = Device::connect(&site, hello("lane")).await;
    lane.flood(|_| "toll".to_owned(), 0..100, 16).await;
    assert_eq!(lane.publish(packet("toll", ExactlyOnce, "late")).await, Reason::QUOTA_EXCEEDED);
    drain(&site.client().await, "tolls", 1).await;
    assert_eq!(lane.publish(packet("toll", ExactlyOnce, "late")).await, Reason::SUCCESS);
    assert_eq!(site.queue("tolls").await.books.accepted, 101);
}

#[tokio::test]
async fn a_subscriber_that_reads_nothing_holds_up_nobody() {
    let site = start("managers.m.memory = '16MiB'").await;
    let mut stuck = subscriber(&site, "stuck", "news", AtLeastOnce).await;
    let mut stuck_in_passing = Device::passing(&site, Version::V311).await;
    stuck_in_passing.subscribe("news", mq_mqtt::Qos::AtMostOnce).await;
    let (mut quick, mut centre) =
        (subscriber(&site, "quick", "news", AtLeastOnce).await, Device::passing(&site, Version::V5).await);
    let (reasons, numbers) =
        tokio::join!(centre.flood(|_| "news".to_owned(), 0..20_000, 2000), quick.take_numbers(20_000));
    assert_eq!(reasons, [Reason::SUCCESS; 20_000]);
    assert_numbers(&numbers, 0..20_000);
    assert_numbers(&stuck.take_numbers(20_000).await, 0..20_000);
}

#[tokio::test]
async fn a_client_is_sent_no_more_than_its_receive_maximum_and_packet_size() {
    let site = start("").await;
    let modest = Connect { receive_maximum: Some(2), max_packet_size: Some(100), ..hello("modest") };
    let mut device = Device::connect(&site, modest).await;
    device.subscribe("news", AtLeastOnce).await;
    post(&site, packet("news", AtLeastOnce, vec![0; 100])).await;
    Device::passing(&site, Version::V5).await.flood(|_| "news".to_owned(), 0..3, 16).await;
    site.handed_over().await;
    let first = device.receive().await;
    assert_eq!(first.payload.len(), 16);
    device.receive().await;
    device.send(ClientPacket::PingReq).await;
    assert_eq!(device.next().await, Some(ServerPacket::PingResp));
    device.send(ClientPacket::PubAck(mq_mqtt::Ack::new(first.packet_id))).await;
    assert_numbers(&device.take_numbers(1).await, [2]);
    assert_quiet(&site, &mut device, "news").await;
}

#[tokio::test]
async fn a_queue_sheds_by_the_value_of_a_user_property() {
    let site = start(
        "[managers.m.queues.speeds]
         topics = ['speed']
         max_messages = 50
         shed = { policy = 'semantic', attribute = 'kmh', utility = [{ to = 120, value = 0.1 }, { from = 120, value = 1 }] }",
    )
    .await;
    let mut radar = Device::passing(&site, Version::V5).await;
    for number in 0..500 {
        let mut reading = packet("speed", AtLeastOnce, mq_tests::numbered(number, 16).payload);
        reading
            .properties
            .user_properties
            .push(("kmh".into(), if number % 50 == 0 { "131.5" } else { "80" }.into()));
        assert!(!radar.publish(reading).await.is_error());
    }
    let books = site.queue("speeds").await.books;
    assert_eq!(books.shed + books.depth, 500);
    let kept = drain(&site.client().await, "speeds", books.depth).await;
    assert!(kept.len() <= 50 && (0..10).all(|fast| kept.contains(&(50 * fast))), "{kept:?}");
}
