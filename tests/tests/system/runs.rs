//! Like messages are handled in runs, and none takes on its neighbour's traits, whichever thread runs the manager.

use bytes::BytesMut;
use mq_client::Receipt;
use mq_mqtt::Qos::{AtLeastOnce, AtMostOnce};
use mq_mqtt::{ClientPacket, Publish, Version};
use mq_tests::{Device, MQTT, Site, drain, hello, numbered, packet, soon};

use crate::{assert_numbers, small};

async fn start(threads: &str) -> Site {
    let mut site = Site::new(MQTT);
    site.set_env("MQ_THREADS", threads);
    site.restart().await;
    site
}

/// A thousand values of four bits, each of which mostly repeats the one before.
fn streaks() -> Vec<u8> {
    let (mut random, mut traits) = (fastrand::Rng::with_seed(10), 0);
    let mut next = || {
        traits ^= u8::from(random.u8(..6) == 0) << random.u8(..4);
        traits
    };
    (0..1000).map(|_| next()).collect()
}

#[tokio::test]
async fn each_message_of_a_batch_gets_its_own_receipt() {
    for threads in ["1", "3"] {
        let mut site = start(threads).await;
        let is_transient: Vec<_> = streaks().iter().map(|traits| traits & 1 == 1).collect();
        let publisher = site.client().await.publisher("q").unwrap();
        let mut receipts = Vec::new();
        for (number, &is_transient) in (0..).zip(&is_transient) {
            receipts.push(publisher.send(small(number).with_transient(is_transient)).await.unwrap());
        }
        let receipts = soon(futures_util::future::try_join_all(receipts)).await.unwrap();
        let expected = |&is_transient| if is_transient { Receipt::Buffered } else { Receipt::Stored };
        assert_eq!(receipts, is_transient.iter().map(expected).collect::<Vec<_>>());

        site.bounce(true).await;
        let stored: Vec<u64> = (0..1000).filter(|&number| !is_transient[number as usize]).collect();
        assert_numbers(&drain(&site.client().await, "q", stored.len() as u64).await, stored);
        site.stop().await;
    }
}

#[tokio::test]
async fn each_packet_of_a_burst_keeps_its_own_topic_qos_and_properties() {
    let compose = |(number, traits): (u16, u8)| {
        let topic = ["lane/1", "lane/2"][usize::from(traits & 1)];
        let qos = if traits & 2 == 0 { AtLeastOnce } else { AtMostOnce };
        let payload = numbered(number.into(), 16 + usize::from(number % 5)).payload;
        let mut publish = Publish { packet_id: number, ..packet(topic, qos, payload) };
        publish.properties.content_type = (traits & 4 != 0).then(|| "text/plain".into());
        publish.properties.user_properties.push(("class".into(), (traits >> 3).to_string().into()));
        publish
    };
    let burst: Vec<_> = (1..).zip(streaks()).map(compose).collect();
    let mut bytes = BytesMut::new();
    burst.iter().for_each(|publish| ClientPacket::Publish(publish.clone()).encode(Version::V5, &mut bytes));

    // The first topic's messages go straight to the temporary session, unless some of the second's are ahead of them.
    for (threads, is_temporary) in [("1", false), ("3", false), ("1", true), ("3", true)] {
        let site = start(threads).await;
        let mut subscribers = Vec::new();
        for (name, filter) in [("all", "lane/+"), ("second", "lane/2")] {
            let mut device = match is_temporary && name == "all" {
                true => Device::passing(&site, Version::V5).await,
                false => Device::connect(&site, hello(name)).await,
            };
            device.subscribe(filter, AtLeastOnce).await;
            subscribers.push((device, filter));
        }
        let mut lane = Device::passing(&site, Version::V5).await;
        lane.send_bytes(&bytes).await;
        for (mut device, filter) in subscribers {
            for sent in burst.iter().filter(|sent| filter == "lane/+" || sent.topic == filter) {
                assert_eq!(Publish { packet_id: sent.packet_id, ..device.take().await }, *sent);
            }
        }
    }
}
