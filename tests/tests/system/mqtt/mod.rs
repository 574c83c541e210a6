//! MQTT clients, alone and beside native ones.

mod connections;
mod durability;
mod limits;
mod messages;
mod queues;
mod retained;
mod stock_clients;

use mq_mqtt::{Publish, Qos, Reason, Version};
use mq_tests::{Device, MQTT, Site, hello, packet};

async fn start(config: &str) -> Site {
    Site::start(&format!("{MQTT}{config}")).await
}

/// A client that resumes or makes a lasting session, and subscribes.
async fn subscriber(site: &Site, client_id: &str, filter: &str, qos: Qos) -> Device {
    let mut device = Device::connect(site, hello(client_id)).await;
    assert_eq!(device.subscribe(filter, qos).await, Reason::granted(qos));
    device
}

/// Publishes from a connection of its own.
async fn post(site: &Site, publish: Publish) {
    let reason = Device::passing(site, Version::V5).await.publish(publish).await;
    assert!(!reason.is_error(), "{reason}");
}

/// Shows that nothing is on its way to a subscriber of this topic, by sending it something.
async fn assert_quiet(site: &Site, device: &mut Device, topic: &str) {
    post(site, packet(topic, Qos::AtLeastOnce, "the end")).await;
    assert_eq!(device.take().await.payload, "the end");
}
