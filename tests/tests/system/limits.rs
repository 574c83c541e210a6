//! What a queue does when it, or its manager, is full.

use std::time::{Duration, Instant};

use mq_client::{ErrorCode, Priority, Receipt};
use mq_tests::{Site, drain, fill, numbered, soon};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::{assert_numbers, next, passage, small};

#[tokio::test]
async fn a_full_queue_makes_a_publisher_wait_and_then_refuses() {
    let site = Site::start("managers.m.queues.q = { max_messages = 10, wait_timeout = '200ms' }").await;
    let client = site.client().await;
    // The limit covers all priorities together.
    fill(&client, "q", 0..10, |number| small(number).with_priority(Priority::new(number as u8).unwrap()))
        .await;
    let started = Instant::now();
    let error =
        client.publisher("q").unwrap().publish(small(10).with_priority(Priority::HIGHEST)).await.unwrap_err();
    assert!(started.elapsed() >= Duration::from_millis(200));
    assert_eq!((error.code(), error.may_be_stored()), (Some(ErrorCode::QueueFull), false));
    assert!(error.to_string().contains("q@m: the queue is full at 10 messages"), "{error}");
    let queue = site.queue("q").await;
    assert_eq!((queue.books.accepted, queue.refused), (10, 1));
}

#[tokio::test]
async fn a_waiting_publisher_goes_on_when_there_is_room_and_holds_up_no_other() {
    // The windows that wait are far larger than the waiting room, so the broker has to ask for them again.
    let config = "[managers.m]\nmemory = '4MiB'\nqueues.other = {}\nqueues.q = { max_messages = 500, wait_timeout = 'unlimited' }";
    let site = Site::start(config).await;
    let client = site.client().await;
    let consuming = async {
        site.queue_when("q", |queue| queue.books.depth == 500).await;
        fill(&client, "other", 0..10, small).await;
        drain(&client, "q", 8000).await
    };
    let ((), numbers) = tokio::join!(fill(&client, "q", 0..8000, passage), consuming);
    assert_numbers(&numbers, 0..8000);
    let queue = site.queue("q").await;
    assert_eq!((queue.peak_depth, queue.refused), (500, 0));
}

#[tokio::test]
async fn drop_oldest_keeps_the_newest_and_counts_the_rest() {
    let config =
        "[managers.m]\nmemory = '4MiB'\nqueues.q = { max_messages = 20000, when_full = 'drop-oldest' }";
    let mut site = Site::start(config).await;
    fill(&site.client().await, "q", 0..50_000, small).await;
    site.kill().await;
    site.restart().await;
    assert_eq!(site.queue("q").await.books.shed, 30_000);
    assert_numbers(&drain(&site.client().await, "q", 20_000).await, 30_000..50_000);
}

#[tokio::test]
async fn drop_oldest_sheds_the_newcomer_when_all_else_is_with_a_consumer() {
    let site = Site::start("managers.m.queues.q = { max_messages = 1, when_full = 'drop-oldest' }").await;
    let client = site.client().await;
    fill(&client, "q", 0..1, small).await;
    let _held = next(&mut client.consumer("q").await.unwrap()).await;
    assert_eq!(client.publisher("q").unwrap().publish("late").await.unwrap(), Receipt::Shed);
    assert_eq!(site.queue("q").await.books.shed, 1);
}

#[tokio::test]
async fn an_atomic_batch_is_accepted_whole_or_not_at_all() {
    let site = Site::start("managers.m.queues.q = { max_messages = 10, when_full = 'refuse' }").await;
    let client = site.client().await;
    let publisher = client.publisher("q").unwrap();
    // One persistent message makes the whole batch durable.
    let mixed = (0..6).map(|number| small(number).with_transient(number > 0));
    assert_eq!(publisher.publish_atomic(mixed).await.unwrap(), [Receipt::Stored; 6]);
    let refusal = |result: Result<_, mq_client::Error>| result.unwrap_err().code().unwrap();
    assert_eq!(refusal(publisher.publish_atomic((6..11).map(small)).await), ErrorCode::QueueFull);
    assert_eq!(refusal(publisher.publish_atomic((6..17).map(small)).await), ErrorCode::TooLarge);
    publisher.publish_atomic((6..10).map(small)).await.unwrap();
    assert_numbers(&drain(&client, "q", 10).await, 0..10);
}

#[tokio::test]
async fn an_oversized_message_is_refused_alone() {
    let site = Site::start("max_message_size = '200KiB'").await;
    let client = site.client().await;
    let publisher = client.publisher("q").unwrap();
    let mut receipts = Vec::new();
    for (number, bytes) in [(0, 200 << 10), (1, (200 << 10) + 1), (2, 5 << 20), (3, 8)] {
        receipts.push(publisher.send(numbered(number, bytes)).await.unwrap());
    }
    let results = soon(futures_util::future::join_all(receipts)).await;
    for error in results[1..3].iter().map(|result| result.as_ref().unwrap_err()) {
        assert_eq!(error.code(), Some(ErrorCode::TooLarge));
        assert!(error.to_string().contains("max_message_size"), "{error}");
    }
    assert_eq!(drain(&client, "q", 2).await, [0, 3]);
}

#[tokio::test]
async fn a_greedy_queue_stops_at_the_budget_and_cannot_take_a_reservation() {
    let site = Site::start(
        "[managers.m]
         memory = '16MiB'
         sessions.memory = '256KiB'
         queues.greedy = { storage = 'memory', when_full = 'refuse' }
         queues.sized = { storage = 'memory', sizing = { rate = 10, service_time = '1ms', message_size = '512B' } }",
    )
    .await;
    let client = site.client().await;
    let greedy = client.publisher("greedy").unwrap();
    for number in 0..30_000 {
        drop(greedy.send(passage(number)).await.unwrap());
    }
    assert_eq!(greedy.flush().await.unwrap_err().code(), Some(ErrorCode::MemoryFull));
    let limit = site.queue("sized").await.limit_messages.unwrap();
    fill(&client, "sized", 0..limit, passage).await;
    let status = site.status_when(|_| true).await;
    assert!(status.managers[0].memory_bytes <= 16 << 20);
    assert!(status.queue("greedy").unwrap().books.depth > 5000);
}

#[tokio::test]
async fn max_queues_bounds_the_queues_made_on_first_use() {
    let site = Site::start("managers.m.max_queues = 2").await;
    let client = site.client().await;
    fill(&client, "first", 0..1, small).await;
    let error = client.publisher("second").unwrap().publish("x").await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::LimitReached));
}

#[tokio::test]
async fn drop_oldest_drops_nothing_when_that_would_not_make_room() {
    let site = Site::start("managers.m.queues.q = { max_messages = 10, when_full = 'drop-oldest' }").await;
    let client = site.client().await;
    fill(&client, "q", 0..10, small).await;
    let _holder = client.consumer("q").prefetch(6).await.unwrap();
    let receipts = client.publisher("q").unwrap().publish_atomic((10..15).map(small)).await.unwrap();
    assert_eq!(receipts, [Receipt::Shed; 5]);
    assert_eq!(drain(&client, "q", 4).await, [6, 7, 8, 9]);
}

#[tokio::test]
async fn a_transient_message_too_large_for_the_log_costs_a_stop_no_other() {
    let queue = "queues.q = { topics = ['t'], shed.policy = 'random' }";
    let mut site = Site::start(&format!("[managers.m]\nsegment_size = '64KiB'\n{queue}")).await;
    let topics = site.client().await.publisher("$topics").unwrap();
    for message in [numbered(0, 48 << 10).with_attribute("more", "x".repeat(20 << 10)), small(1)] {
        topics.publish_to("t", message.with_transient(true)).await.unwrap();
    }
    assert_eq!(site.signal(Signal::TERM).await, Some(1));
    assert!(site.log().contains("no room for 1 transient"), "{}", site.log());
    site.restart().await;
    assert_numbers(&drain(&site.client().await, "q", 1).await, [1]);
}

#[tokio::test]
async fn connections_leave_the_log_its_file_descriptors() {
    let site = Site::start("managers.m.segment_size = '64KiB'").await;
    let (client, few) = (site.client().await, Rlimit { current: Some(300), maximum: Some(300) });
    prlimit(Pid::from_raw(site.pid() as i32), Resource::Nofile, few).unwrap();
    let (mut crowd, mut refusals) = (Vec::new(), 0);
    for _ in 0..400 {
        match soon(site.builder().connect(site.address())).await {
            Ok(other) => crowd.push(other),
            Err(error) => refusals += usize::from(error.to_string().contains("limit on open files")),
        }
    }
    assert!(crowd.len() > 100 && refusals > 100, "{} are in, and {refusals} were told why not", crowd.len());
    fill(&client, "q", 0..2000, passage).await;
    assert_numbers(&drain(&client, "q", 2000).await, 0..2000);
}
