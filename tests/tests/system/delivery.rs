//! What consumers get, and in which order.

use std::time::{Duration, SystemTime};

use mq_client::{ErrorCode, Message, Priority, Receipt};
use mq_tests::{Site, drain, fill, number_of, soon};

use crate::{assert_numbers, next, small};

fn ranked(number: u64, level: u8) -> Message {
    small(number).with_priority(Priority::new(level).unwrap())
}

#[tokio::test]
async fn the_whole_descriptor_survives_a_restart() {
    let mut site = Site::start("").await;
    let mut message = Message::new(vec![0, 255, 10])
        .with_source("station-17/lane-3")
        .with_kind("passage")
        .with_priority(Priority::HIGHEST)
        .with_expiry(Duration::from_secs(3600))
        .with_correlation_id("abc")
        .with_reply_to("answers")
        .with_attribute("speed", 88.5)
        .with_attribute("plate", "京A 12345");
    (message.id, message.created) = (Some(7), Some(SystemTime::UNIX_EPOCH + Duration::from_micros(5)));
    site.client().await.publisher("q").unwrap().publish(message.clone()).await.unwrap();
    site.kill().await;
    site.restart().await;
    let delivery = next(&mut site.client().await.consumer("q").await.unwrap()).await;
    assert_eq!((delivery.message(), delivery.attempt()), (&message, 1));
}

#[tokio::test]
async fn a_receipt_says_where_the_message_is() {
    let site = Site::start(
        "[managers.m.queues]
         memory.storage = 'memory'
         persistent.storage = 'persistent'
         hybrid.ram_messages = 2",
    )
    .await;
    let client = site.client().await;
    for (queue, transient, expected) in [
        ("memory", false, Receipt::Buffered),
        ("persistent", true, Receipt::Stored),
        ("hybrid", false, Receipt::Stored),
        ("hybrid", true, Receipt::Buffered),
        ("hybrid", true, Receipt::Stored),
    ] {
        let receipt = client.publisher(queue).unwrap().publish(small(0).with_transient(transient)).await;
        assert_eq!(receipt.unwrap(), expected, "{queue}, transient: {transient}");
    }
}

#[tokio::test]
async fn managers_keep_their_queues_apart() {
    let site = Site::start("[managers.station]\n[managers.centre.queues.tolls]").await;
    let client = site.client().await;
    fill(&client, "tolls", 0..3, small).await;
    fill(&client, "tolls@centre", 3..5, small).await;
    assert_eq!(drain(&client, "tolls@centre", 2).await, [3, 4]);
    assert_eq!(drain(&client, "tolls@station", 3).await, [0, 1, 2]);
    for (queue, code) in
        [("other@centre", ErrorCode::NoSuchQueue), ("tolls@nowhere", ErrorCode::NoSuchManager)]
    {
        let error = client.publisher(queue).unwrap().publish("x").await.unwrap_err();
        assert_eq!(error.code(), Some(code));
        assert!(error.to_string().contains(queue), "{error}");
    }
}

#[tokio::test]
async fn higher_priorities_leave_first_and_each_keeps_its_order() {
    let mut site = Site::start("").await;
    fill(&site.client().await, "q", 0..30_000, |number| ranked(number, (number % 10) as u8)).await;
    site.stop().await;
    site.restart().await;
    let expected = (0..10).rev().flat_map(|level| (level..30_000).step_by(10));
    assert_numbers(&drain(&site.client().await, "q", 30_000).await, expected);
}

#[tokio::test]
async fn an_alarm_waits_for_one_window_of_a_backlog_at_most() {
    let site = Site::start("").await;
    let client = site.client().await;
    fill(&client, "q", 0..10_000, |number| ranked(number, 0)).await;
    let mut consumer = client.consumer("q").prefetch(20).await.unwrap();
    site.queue_when("q", |queue| queue.in_flight == 20).await;
    fill(&client, "q", 0..1, |_| ranked(u64::MAX, 9)).await;
    let mut ahead = 0;
    while let delivery = next(&mut consumer).await
        && number_of(delivery.payload()) != u64::MAX
    {
        delivery.ack();
        ahead += 1;
    }
    assert_eq!(ahead, 20);
}

#[tokio::test]
async fn low_priorities_get_their_share_under_a_flood_of_high_ones() {
    let site = Site::start("[managers.m.queues]\nfair.low_priority_share = 0.1\nstrict = {}").await;
    let client = site.client().await;
    for (queue, each) in [("fair", 50), ("strict", 0)] {
        fill(&client, queue, 0..6000, |number| ranked(number % 3, [0, 4, 9][number as usize % 3])).await;
        let levels = drain(&client, queue, 1000).await;
        let count = |level| levels.iter().filter(|&&found| found == level).count();
        assert_eq!((count(0), count(1)), (each, each), "{queue}");
    }
}

#[tokio::test]
async fn consumers_compete_and_get_no_more_than_their_credit() {
    let site = Site::start("").await;
    let client = site.client().await;
    let mut idle = client.consumer("q").prefetch(5).await.unwrap();
    let mut others = [client.consumer("q").await.unwrap(), client.consumer("q").await.unwrap()];
    fill(&client, "q", 0..205, small).await;
    let (mut numbers, mut shares) = (Vec::new(), [0; 2]);
    while numbers.len() < 200 {
        let [first, second] = &mut others;
        let (which, delivery) =
            tokio::select! { one = next(first) => (0, one), one = next(second) => (1, one) };
        shares[which] += 1;
        numbers.push(number_of(delivery.payload()));
        delivery.ack();
    }
    assert!(shares.iter().all(|&share| share >= 40), "{shares:?}");
    assert_eq!(site.queue_when("q", |queue| queue.books.acked == 200).await.in_flight, 5);
    for _ in 0..5 {
        let delivery = next(&mut idle).await;
        numbers.push(number_of(delivery.payload()));
        delivery.ack();
    }
    numbers.sort_unstable();
    assert_numbers(&numbers, 0..205);
}

#[tokio::test]
async fn in_flight_caps_all_consumers_together() {
    let site = Site::start("managers.m.queues.q.in_flight = 7").await;
    let client = site.client().await;
    let _consumers = [client.consumer("q").await.unwrap(), client.consumer("q").await.unwrap()];
    fill(&client, "q", 0..100, small).await;
    assert_eq!(site.queue("q").await.in_flight, 7);
}

#[tokio::test]
async fn expired_messages_go_with_no_consumer_and_are_never_delivered() {
    let site =
        Site::start("[managers.m]\nmemory = '4MiB'\nqueues.q = {}\nqueues.brief.expiry = '20ms'").await;
    let client = site.client().await;
    // So many that most of the index is on disk when they expire.
    let odd_ones_expire = |number| match number % 2 {
        0 => small(number),
        _ => small(number).with_expiry(Duration::from_millis(700)),
    };
    fill(&client, "q", 0..40_000, odd_ones_expire).await;
    fill(&client, "brief", 0..10, |number| small(number).with_expiry(Duration::from_secs(3600))).await;
    site.queue_when("brief", |queue| queue.books.expired == 10).await;
    site.queue_when("q", |queue| queue.books.expired == 20_000).await;
    assert_numbers(&drain(&client, "q", 20_000).await, (0..40_000).step_by(2));
}

#[tokio::test]
async fn a_reply_finds_its_request_and_its_queue_goes_afterwards() {
    let site = Site::start("managers.m.queues.tariffs = {}").await;
    let (server, client) = (site.client().await, site.client().await);
    let mut requests = server.consumer("tariffs").await.unwrap();
    tokio::spawn(async move {
        while let Ok(Some(request)) = requests.recv().await {
            server.reply(request.message(), small(2 * number_of(request.payload()))).await.unwrap();
            request.ack();
        }
    });
    let tariffs = client.requester("tariffs").await.unwrap();
    let ask = |number| tariffs.request(small(number), Duration::from_secs(60));
    let replies = soon(futures_util::future::try_join_all((0..50).map(ask))).await.unwrap();
    assert_numbers(
        &replies.iter().map(|reply| number_of(&reply.payload)).collect::<Vec<_>>(),
        (0..100).step_by(2),
    );
    assert_eq!(site.status_when(|_| true).await.queues.len(), 3);
    drop(tariffs);
    site.status_when(|status| status.queues.len() == 2).await;
}
