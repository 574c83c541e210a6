//! The classic toll case: 333.3 messages a second of 512 bytes, and a 15-minute outage.

use mq_client::ErrorCode;
use mq_tests::{Site, drain, fill};

use crate::{assert_numbers, passage};

const SIZING: &str = "sizing = { rate = 333.3, service_time = '1ms', cv = 1, message_size = '512B', \
                      percentile = 99, burst = 3, outage = '15m' }";

#[tokio::test]
async fn a_sized_queue_holds_the_whole_outage_within_its_plan() {
    let site = Site::start(&format!("[managers.centre.queues.tolls]\n{SIZING}\nwhen_full = 'refuse'")).await;
    let client = site.client().await;
    fill(&client, "tolls", 0..300_000, passage).await;
    let queue = site.queue("tolls").await;
    let (plan, limit) = (queue.plan.unwrap(), queue.limit_messages.unwrap());
    assert_eq!((queue.books.depth, queue.refused), (300_000, 0));
    assert!(queue.memory_bytes <= plan.memory_bytes, "{} B of RAM", queue.memory_bytes);
    assert!(site.disk_bytes() <= plan.disk_bytes, "{} B of disk", site.disk_bytes());

    fill(&client, "tolls", 300_000..limit, passage).await;
    let error = client.publisher("tolls").unwrap().publish(passage(limit)).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::QueueFull));
    assert_numbers(&drain(&client, "tolls", limit).await, 0..limit);
}

#[tokio::test]
async fn the_plan_takes_every_burst_and_the_classic_five_mebibytes_only_the_small_ones() {
    let config = format!(
        "[managers.centre.queues.sized]\n{SIZING}\n\
         [managers.centre.queues.capped]\nmax_bytes = '5MiB'\nwait_timeout = '50ms'"
    );
    let site = Site::start(&config).await;
    let client = site.client().await;
    for (queue, burst, expected) in [
        ("sized", 1000, 1000),
        ("sized", 2000, 2000),
        ("sized", 20_000, 20_000),
        ("capped", 1000, 1000),
        ("capped", 2000, 2000),
        ("capped", 20_000, 10_240),
    ] {
        let publisher = client.publisher(queue).unwrap();
        let (mut receipts, mut accepted) = (Vec::new(), Vec::new());
        for number in 0..burst {
            receipts.push((number, publisher.send(passage(number)).await.unwrap()));
        }
        for (number, receipt) in receipts {
            match receipt.await {
                Ok(_) => accepted.push(number),
                Err(error) => assert_eq!(error.code(), Some(ErrorCode::QueueFull)),
            }
        }
        assert_numbers(&accepted, 0..expected);
        assert_numbers(&drain(&client, queue, expected).await, accepted);
    }
    assert_eq!((site.queue("sized").await.refused, site.queue("capped").await.refused), (0, 20_000 - 10_240));
}

#[tokio::test]
async fn the_planned_cost_of_a_message_covers_one_that_has_a_frame_and_a_sync_to_itself() {
    const COUNT: u64 = 3000;
    let site =
        Site::start("[managers.centre]\nsegment_size = '64KiB'\nqueues.toll-passages-north = {}").await;
    let client = mq_client::Client::builder().name("s".repeat(100)).connect(site.address()).await.unwrap();
    let publisher = client.publisher("toll-passages-north").unwrap();
    for number in 0..COUNT {
        publisher.publish(passage(number)).await.unwrap();
    }
    let segments = std::fs::read_dir(site.data_dir().join("centre")).unwrap().count() as u64 - 2;
    let (ready, index_bytes) = (3, 96);
    assert!((segments - ready - 1) * (64 << 10) / COUNT + index_bytes <= 512 + 320, "{segments} segments");
}
