//! Disk comes back, and stays within its budget.

use mq_client::ErrorCode;
use mq_tests::{Site, drain, fill};

use crate::{assert_numbers, passage};

const SEGMENT: u64 = 256 << 10;
const SMALL_SEGMENTS: &str = "[managers.m]\nsegment_size = '256KiB'";

#[tokio::test]
async fn disk_use_returns_to_its_baseline_after_a_drain() {
    let site = Site::start(SMALL_SEGMENTS).await;
    let client = site.client().await;
    fill(&client, "q", 0..100_000, passage).await;
    assert!(site.disk_bytes() > 100_000 * 512);
    drain(&client, "q", 100_000).await;
    site.status_when(|_| site.disk_bytes() <= 4 * SEGMENT + (1 << 20)).await;
}

#[tokio::test]
async fn a_few_old_messages_do_not_pin_the_log() {
    let mut site = Site::start(SMALL_SEGMENTS).await;
    let client = site.client().await;
    for round in 0..100 {
        fill(&client, "forgotten", round..round + 1, passage).await;
        fill(&client, "busy", 0..400, passage).await;
    }
    drain(&client, "busy", 40_000).await;
    site.status_when(|_| site.disk_bytes() <= 12 * SEGMENT).await;
    site.kill().await;
    site.restart().await;
    assert_numbers(&drain(&site.client().await, "forgotten", 100).await, 0..100);
}

#[tokio::test]
async fn at_its_disk_budget_a_manager_refuses_and_recovers_when_drained() {
    let site = Site::start("[managers.m]\ndisk = '16MiB'\nqueues.q.wait_timeout = '100ms'").await;
    let client = site.client().await;
    for _ in 0..2 {
        let publisher = client.publisher("q").unwrap();
        for number in 0..30_000 {
            drop(publisher.send(passage(number)).await.unwrap());
        }
        assert_eq!(publisher.flush().await.unwrap_err().code(), Some(ErrorCode::DiskFull));
        assert!(site.disk_bytes() <= 16 << 20, "{} bytes", site.disk_bytes());
        let depth = site.queue("q").await.books.depth;
        assert!(depth > 12_000, "{depth}");
        assert!(drain(&client, "q", depth).await.is_sorted());
        site.status_when(|status| {
            status.managers[0].alarms.is_empty() && status.managers[0].disk_bytes < 8 << 20
        })
        .await;
    }
}

#[tokio::test]
async fn a_rejection_does_not_stall_a_queue_that_has_filled_the_disk() {
    let site =
        Site::start("[managers.m]\ndisk = '8MiB'\nqueues.q = { in_flight = 1, when_full = 'refuse' }").await;
    let client = site.client().await;
    let publisher = client.publisher("q").unwrap();
    for number in 0..15_000 {
        drop(publisher.send(passage(number)).await.unwrap());
    }
    assert_eq!(publisher.flush().await.unwrap_err().code(), Some(ErrorCode::DiskFull));
    let mut consumer = client.consumer("q").await.unwrap();
    for _ in 0..20 {
        crate::next(&mut consumer).await.reject("bad");
    }
    site.queue_when("dead-letter", |queue| queue.books.depth == 20).await;
}
