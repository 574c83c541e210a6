//! What is there after SIGKILL, a clean stop, and damage.

use std::collections::VecDeque;

use mq_client::{Client, ErrorCode, Receipt};
use mq_tests::{Relay, Site, drain, fill, number_of, soon};

use crate::{assert_numbers, next, passage, small};

/// Small segments and a small index, so that a kill finds recycling, paging or a checkpoint under way.
const BUSY: &str = "[managers.m]\nmemory = '8MiB'\nsegment_size = '256KiB'";

#[tokio::test]
async fn every_stored_message_comes_back_in_order_after_each_kill() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut site = Site::start(BUSY).await;
    let mut stored = Vec::new();
    for round in 0..20 {
        // Each round's queue is created a moment before its kill.
        let (client, queue) = (site.client().await, format!("q{round}"));
        let publisher = client.publisher(&queue).unwrap();
        let (wanted, mut pending) = (1 << random.u32(0..15), VecDeque::new());
        let (mut sent, mut receipts) = (0, 0);
        while receipts < wanted {
            while pending.len() < 2000 {
                pending.push_back(publisher.send(passage(sent)).await.unwrap());
                sent += 1;
            }
            assert_eq!(soon(pending.pop_front().unwrap()).await.unwrap(), Receipt::Stored);
            receipts += 1;
        }
        site.kill().await;
        receipts += pending.iter().take_while(|receipt| matches!(receipt.peek(), Some(Ok(_)))).count() as u64;
        site.restart().await;
        stored.push((queue, receipts..=sent));
    }
    let client = site.client().await;
    for (queue, bounds) in stored {
        let books = site.queue(&queue).await.books;
        assert!(bounds.contains(&books.depth) && books.lost == 0, "{queue}: {books:?} for {bounds:?}");
        assert_numbers(&drain(&client, &queue, books.depth).await, 0..books.depth);
    }
    assert_eq!(site.status_when(|_| true).await.managers[0].alarms, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_carry_on_through_kills_and_nothing_is_stored_twice() {
    const COUNT: u64 = 120_000;
    let mut random = fastrand::Rng::with_seed(2);
    let mut site = Site::start(&format!("{BUSY}\nqueues.q.max_attempts = 'unlimited'")).await;
    let link = Relay::to(site.address()).await;
    let (station, centre) =
        (Client::connect(link.address()).await.unwrap(), Client::connect(link.address()).await.unwrap());
    let mut consumer = centre.consumer("q").await.unwrap();
    let publishing = tokio::spawn(async move { fill(&station, "q", 0..COUNT, passage).await });
    let (mut seen, mut distinct, mut last_first) = (vec![false; COUNT as usize], 0, None);
    let mut kill_at = 1;
    while distinct < COUNT {
        let delivery = next(&mut consumer).await;
        let number = number_of(delivery.payload());
        let again = std::mem::replace(&mut seen[number as usize], true);
        if !delivery.redelivered() {
            assert!(
                !again && last_first.replace(number) < Some(number),
                "{number} is doubled or out of order"
            );
        }
        distinct += u64::from(!again);
        delivery.ack();
        if distinct == kill_at {
            site.kill().await;
            site.restart().await;
            link.cut(site.address());
            kill_at += random.u64(5000..15_000);
        }
    }
    publishing.await.unwrap();
    tokio::spawn(async move {
        while let Ok(Some(delivery)) = consumer.recv().await {
            delivery.ack();
        }
    });
    let books = site.queue_when("q", |queue| queue.books.depth == 0).await.books;
    assert_eq!((books.accepted, books.acked), (COUNT, COUNT));
}

#[tokio::test]
async fn a_hybrid_queue_keeps_order_across_its_spill_and_a_clean_stop() {
    let mut site = Site::start("managers.m.queues.q.ram_messages = 1500").await;
    let client = site.client().await;
    let transient = |number| small(number).with_transient(number % 7 != 0);
    fill(&client, "q", 0..5000, transient).await;
    // Draining to below the buffer's size puts new messages in RAM again, behind those on disk.
    assert_numbers(&drain(&client, "q", 4000).await, 0..4000);
    fill(&client, "q", 5000..9000, transient).await;
    assert_numbers(&drain(&client, "q", 1200).await, 4000..5200);
    site.stop().await;
    site.restart().await;
    assert_numbers(&drain(&site.client().await, "q", 3800).await, 5200..9000);
    assert_eq!(site.queue("q").await.books.lost, 0);
}

#[tokio::test]
async fn a_kill_takes_only_what_was_buffered() {
    let mut site = Site::start("managers.m.queues.q.ram_messages = 100").await;
    fill(&site.client().await, "q", 0..300, |number| small(number).with_transient(number % 2 == 1)).await;
    site.kill().await;
    site.restart().await;
    assert_eq!(site.queue("q").await.books.depth, 250);
    assert_numbers(&drain(&site.client().await, "q", 250).await, (0..100).step_by(2).chain(100..300));
}

#[tokio::test]
async fn the_books_go_on_across_a_stop_and_count_what_a_memory_queue_held() {
    let mut site = Site::start("managers.m.queues.q.storage = 'memory'").await;
    let client = site.client().await;
    fill(&client, "q", 0..10, small).await;
    drain(&client, "q", 4).await;
    site.stop().await;
    site.restart().await;
    let books = site.queue("q").await.books;
    assert_eq!((books.accepted, books.acked, books.depth, books.lost), (10, 4, 0, 6));
}

#[tokio::test]
async fn a_queue_that_left_the_configuration_can_still_be_drained() {
    let mut site = Site::start("managers.m.queues.old = {}").await;
    fill(&site.client().await, "old", 0..5, small).await;
    site.stop().await;
    site.configure("managers.m.queues.new = {}");
    site.restart().await;
    let client = site.client().await;
    assert_eq!(
        client.publisher("old").unwrap().publish("x").await.unwrap_err().code(),
        Some(ErrorCode::NoSuchQueue)
    );
    assert_numbers(&drain(&client, "old", 5).await, 0..5);
    site.status_when(|status| status.queue("old").is_none()).await;
}

#[tokio::test]
async fn a_backlog_of_ten_budgets_is_recovered_and_drained_within_one() {
    const COUNT: u64 = 400_000;
    const BUDGET: u64 = 4 << 20;
    let mut site = Site::start("managers.m.memory = '4MiB'").await;
    fill(&site.client().await, "q", 0..COUNT, |number| mq_tests::numbered(number, 110)).await;
    site.kill().await;
    site.restart().await;
    let within_budget = |status: mq_protocol::status::Status| status.managers[0].memory_bytes <= BUDGET;
    assert!(
        within_budget(site.status_when(|_| true).await) && site.queue("q").await.payload_bytes > 10 * BUDGET
    );
    for half in [0..COUNT / 2, COUNT / 2..COUNT] {
        assert_numbers(&drain(&site.client().await, "q", COUNT / 2).await, half);
        assert!(within_budget(site.status_when(|_| true).await));
    }
}
