//! Slow, stuck and greedy clients, and what they leave for the others.

use mq_client::Client;
use mq_protocol::frame::OpenConsumer;
use mq_tests::{Relay, Site, Wire, drain, fill, numbered};

use crate::{assert_numbers, passage, small};

#[tokio::test(flavor = "multi_thread")]
async fn senders_at_a_full_queue_do_not_send_their_windows_over_and_over() {
    const STATIONS: u64 = 10;
    const EACH: u64 = 2000;
    let site =
        Site::start("[managers.m]\nmemory = '16MiB'\nqueues.q = { max_messages = 20, wait_timeout = '60s' }")
            .await;
    let link = Relay::to(site.address()).await;
    for _ in 0..STATIONS {
        let client = Client::connect(link.address()).await.unwrap();
        tokio::spawn(async move { fill(&client, "q", 0..EACH, passage).await });
    }
    drain(&site.client().await, "q", STATIONS * EACH).await;
    assert!(link.sent_bytes() < 3 * STATIONS * EACH * 512, "{} bytes", link.sent_bytes());
    assert_eq!(site.queue("q").await.refused, 0);
}

#[tokio::test]
async fn consumers_that_do_not_read_hold_up_no_other_queue() {
    let site = Site::start("managers.m.memory = '16MiB'").await;
    let client = site.client().await;
    fill(&client, "bulk", 0..160, |number| numbered(number, 500_000)).await;
    let mut stuck = Vec::new();
    for _ in 0..4 {
        stuck.push(Wire::greeted(site.address()).await);
        stuck.last_mut().unwrap().send(OpenConsumer::new(0, "bulk".to_owned(), 40)).await;
    }
    site.queue_when("bulk", |queue| queue.in_flight == 160).await;
    fill(&client, "q", 0..20_000, small).await;
    assert_numbers(&drain(&client, "q", 20_000).await, 0..20_000);
}

#[tokio::test]
async fn a_lease_also_takes_back_what_a_consumer_never_read() {
    let site = Site::start("managers.m.queues.q = { lease = '1s', max_attempts = 'unlimited' }").await;
    let client = site.client().await;
    fill(&client, "q", 0..400, |number| numbered(number, 100_000)).await;
    let mut stuck = Wire::greeted(site.address()).await;
    stuck.send(OpenConsumer::new(0, "q".to_owned(), 400)).await;
    site.queue_when("q", |queue| queue.in_flight > 0).await;
    let mut consumer = client.consumer("q").prefetch(10).await.unwrap();
    tokio::spawn(async move {
        while let Ok(Some(delivery)) = consumer.recv().await {
            delivery.ack();
        }
    });
    site.queue_when("q", |queue| queue.books.acked == 400).await;
}

#[tokio::test]
async fn a_consumer_that_was_short_of_ram_gets_more_once_another_lets_go() {
    let site = Site::start("managers.m.memory = '4MiB'").await;
    let client = site.client().await;
    fill(&client, "greedy", 0..2000, small).await;
    fill(&client, "q", 0..500, small).await;
    let greedy = client.consumer("greedy").prefetch(2000).await.unwrap();
    site.queue_when("greedy", |queue| queue.in_flight > 1000).await;
    let _modest = client.consumer("q").await.unwrap();
    site.queue_when("q", |queue| queue.in_flight == 16).await;
    greedy.close().await.unwrap();
    drain(&client, "greedy", 2000).await;
    site.queue_when("q", |queue| queue.in_flight == 500).await;
}

#[tokio::test]
async fn large_frames_that_trickle_give_way_to_those_that_wait() {
    let site = Site::start("managers.m.memory = '16MiB'").await;
    let mut trickling = Vec::new();
    for _ in 0..2 {
        trickling.push(Wire::greeted(site.address()).await);
        trickling.last_mut().unwrap().send_bytes(&(2u32 << 20).to_le_bytes()).await;
    }
    fill(&site.client().await, "q", 0..1, |number| numbered(number, 500_000)).await;
}
