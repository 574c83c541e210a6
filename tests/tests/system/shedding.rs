//! Shedding through the real programs. How well it holds delays and loads is the simulator's to check.

use std::time::Duration;

use mq_client::{Message, Receipt};
use mq_tests::{Site, soon};

use crate::next;
use crate::programs::mq;

const SPEEDS: &str = "[managers.m.queues.speeds]
    max_messages = 100
    shed = { policy = 'semantic', attribute = '$.speed', utility = [{ from = 0, to = 50, value = 0.2 }, { from = 50, to = 250, value = 1 }] }";

async fn printed(site: &Site, arguments: &str) -> String {
    String::from_utf8(mq(site, arguments, "").await.stdout).unwrap()
}

fn reading(speed: u64) -> Message {
    Message::new(format!(r#"{{"speed": {speed}}}"#))
}

#[tokio::test]
async fn a_full_queue_keeps_the_valuable_and_counts_the_rest_across_a_kill() {
    let mut site = Site::start(SPEEDS).await;
    let publisher = site.client().await.publisher("speeds").unwrap();
    for (speeds, receipt) in [
        (0..50, Receipt::Stored),
        (0..50, Receipt::Stored),
        (0..5, Receipt::Shed),
        (50..150, Receipt::Stored),
    ] {
        for speed in speeds {
            assert_eq!(soon(publisher.publish(reading(speed))).await.unwrap(), receipt);
        }
    }
    assert_eq!(soon(publisher.publish("no JSON")).await.unwrap(), Receipt::Shed);
    site.bounce(true).await;

    let text = printed(&site, "status").await;
    assert!(text.contains("speeds shed by reason: 106 full"), "{text}");
    assert!(text.contains("speeds shed by utility: 1 at 0, 105 at 0.2"), "{text}");
    let mut consumer = site.client().await.consumer("speeds").await.unwrap();
    for speed in 50..150 {
        let delivery = next(&mut consumer).await;
        assert_eq!(delivery.payload(), &reading(speed).payload);
        delivery.ack();
    }
}

#[tokio::test]
async fn survivors_of_random_drop_show_their_weights() {
    let site = Site::start("managers.m.queues.q = { max_messages = 50, shed = { policy = 'random' } }").await;
    assert!(mq(&site, "put q", &"line\n".repeat(1000)).await.status.success());
    let lines = printed(&site, "get q --json --count 50").await;
    let weight = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["weight"].as_f64().unwrap();
    assert_eq!(lines.lines().map(weight).sum::<f64>(), 1000.0);
}

#[tokio::test]
async fn a_slow_consumer_brings_a_plan_into_force_until_the_flood_ends() {
    let site =
        Site::start(&SPEEDS.replace("max_messages = 100", "storage = 'memory'\nmax_delay = '500ms'")).await;
    let client = site.client().await;
    let (publisher, mut consumer) =
        (client.publisher("speeds").unwrap(), client.consumer("speeds").await.unwrap());
    tokio::spawn(async move {
        while let Ok(Some(delivery)) = consumer.recv().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
            delivery.ack();
        }
    });
    let flood = async {
        for speed in (0..100).cycle() {
            drop(publisher.publish(reading(speed)).await);
        }
    };
    let text = tokio::select! {
        () = flood => unreachable!(),
        text = async {
            site.queue_when("speeds", |queue| queue.shed_by_reason.contains_key("overload")).await;
            printed(&site, "status").await
        } => text,
    };
    assert!(
        text.contains("; keeping ") && text.contains(", dropping ") && text.contains(" each, load "),
        "{text}"
    );
    site.queue_when("speeds", |queue| queue.shedding.as_ref().is_some_and(|shedding| !shedding.active)).await;
    assert_eq!(soon(publisher.publish(reading(0))).await.unwrap(), Receipt::Buffered);
}
