//! Retries, leases, attempt counts and dead letters.

use std::time::{Duration, Instant};

use mq_client::{Client, Delivery, Value};
use mq_tests::{Relay, Site, drain, fill, number_of};

use crate::{assert_numbers, next, small};

fn note(letter: &Delivery, name: &str) -> Value {
    letter.message().attributes.get(&format!("dead-letter.{name}")).unwrap().clone()
}

#[tokio::test]
async fn retries_back_off_and_end_in_the_dead_letter_queue() {
    let site = Site::start("managers.m.queues.q = { max_attempts = 4, backoff.first = '40ms' }").await;
    let client = site.client().await;
    fill(&client, "q", 0..1, small).await;
    let mut consumer = client.consumer("q").await.unwrap();
    let mut failed = Instant::now();
    for (attempt, pause) in [(1, 0), (2, 40), (3, 80), (4, 160)] {
        let delivery = next(&mut consumer).await;
        assert!(failed.elapsed() >= Duration::from_millis(pause));
        assert_eq!((delivery.attempt(), delivery.redelivered()), (attempt, attempt > 1));
        failed = Instant::now();
        delivery.retry();
    }
    let letter = next(&mut client.consumer("dead-letter").await.unwrap()).await;
    assert_eq!((note(&letter, "queue"), note(&letter, "attempts")), ("q".into(), 4.into()));
    assert!(matches!(note(&letter, "reason"), Value::Text(reason) if reason.starts_with("max-attempts")));
    assert_eq!(site.queue("q").await.books.dead_lettered, 1);
}

#[tokio::test]
async fn a_rejected_message_keeps_its_reason_and_outlives_its_expiry() {
    let mut site = Site::start("").await;
    let client = site.client().await;
    fill(&client, "q", 0..1, |number| small(number).with_expiry(Duration::from_secs(3600))).await;
    next(&mut client.consumer("q").await.unwrap()).await.reject("no such plate");
    let mut letters = client.consumer("dead-letter").await.unwrap();
    let held = next(&mut letters).await;
    site.kill().await;
    drop(held);
    site.restart().await;
    let letter = next(&mut site.client().await.consumer("dead-letter").await.unwrap()).await;
    assert_eq!(note(&letter, "reason"), "rejected: no such plate".into());
    assert_eq!((number_of(letter.payload()), letter.message().expiry), (0, None));
    assert_eq!((site.queue("q").await.books.dead_lettered, site.queue("q").await.books.depth), (1, 0));
}

#[tokio::test]
async fn messages_stay_parked_while_the_dead_letter_queue_is_full() {
    let mut site = Site::start("[managers.m.queues]\nq = {}\ndead-letter.max_messages = 2").await;
    let client = site.client().await;
    fill(&client, "q", 0..6, small).await;
    let mut consumer = client.consumer("q").limit(5).await.unwrap();
    for _ in 0..5 {
        next(&mut consumer).await.reject("bad");
    }
    consumer.close().await.unwrap();
    site.queue_when("q", |queue| queue.parked == 3).await;
    site.kill().await;
    site.restart().await;
    let client = site.client().await;
    assert_eq!(drain(&client, "q", 1).await, [5]);
    assert_eq!(drain(&client, "dead-letter", 5).await, [0, 1, 2, 3, 4]);
    assert_eq!(site.queue("q").await.books.dead_lettered, 5);
}

#[tokio::test]
async fn a_lease_takes_a_message_from_a_stuck_consumer() {
    let site = Site::start("managers.m.queues.q = { lease = '300ms', backoff.first = '0s' }").await;
    let client = site.client().await;
    let started = Instant::now();
    fill(&client, "q", 0..1, small).await;
    let mut stuck = client.consumer("q").limit(1).await.unwrap();
    let late = next(&mut stuck).await;
    let mut other = client.consumer("q").await.unwrap();
    let again = next(&mut other).await;
    assert!(again.attempt() == 2 && started.elapsed() >= Duration::from_millis(300));
    late.reject("too late to count");
    stuck.close().await.unwrap();
    assert_eq!(site.queue("q").await.books.depth, 1);
}

#[tokio::test]
async fn closing_a_consumer_charges_nothing_for_what_it_never_saw() {
    let site = Site::start("").await;
    let client = site.client().await;
    fill(&client, "q", 0..100, small).await;
    for number in 0..10 {
        let mut consumer = client.consumer("q").await.unwrap();
        let delivery = next(&mut consumer).await;
        assert_eq!((number_of(delivery.payload()), delivery.attempt()), (number, 1));
        delivery.ack();
        consumer.close().await.unwrap();
    }
}

#[tokio::test]
async fn only_the_poison_message_is_dead_lettered_though_the_broker_restarts() {
    const POISON: u64 = 7;
    const FIRST_PAUSE: Duration = Duration::from_millis(30);
    let mut site = Site::start("managers.m.queues.q = { max_attempts = 5, backoff.first = '30ms' }").await;
    fill(&site.client().await, "q", 0..60, small).await;
    let (mut processed, mut attempts, mut died) = (Vec::new(), Vec::new(), None::<Instant>);
    while attempts.len() < 5 {
        let link = Relay::to(site.address()).await;
        let client = Client::connect(link.address()).await.unwrap();
        let mut consumer = client.consumer("q").prefetch(20).await.unwrap();
        let poison = loop {
            let delivery = next(&mut consumer).await;
            match number_of(delivery.payload()) {
                POISON => break delivery,
                number => processed.push(number),
            }
            delivery.ack();
        };
        assert!(died.is_none_or(|died| died.elapsed() >= FIRST_PAUSE * (1 << (attempts.len() - 1))));
        attempts.push(poison.attempt());
        // The consumer dies: it gives no verdict, and never comes back.
        died = Some(Instant::now());
        drop(link);
        site.queue_when("q", |queue| queue.consumers == 0).await;
        if attempts.len() == 3 {
            // This receipt follows the sync of the back-off.
            fill(&site.client().await, "q", 60..61, small).await;
            site.kill().await;
            site.restart().await;
        }
    }
    assert_eq!(attempts, [1, 2, 3, 4, 5]);
    let client = site.client().await;
    assert_eq!(drain(&client, "dead-letter", 1).await, [POISON]);
    processed.extend(drain(&client, "q", site.queue("q").await.books.depth).await);
    processed.sort_unstable();
    processed.dedup();
    assert_numbers(&processed, (0..61).filter(|&number| number != POISON));
    assert_eq!(site.queue("q").await.books.dead_lettered, 1);
}

#[tokio::test]
async fn a_broker_that_stops_or_crashes_dead_letters_no_bystander() {
    for crash in [false, true] {
        let mut site = Site::start("managers.m.queues.q.max_attempts = 1").await;
        let client = site.client().await;
        fill(&client, "q", 0..50, small).await;
        let mut consumer = client.consumer("q").await.unwrap();
        let _held = next(&mut consumer).await;
        if crash {
            site.kill().await
        } else {
            site.stop().await
        }
        site.restart().await;
        assert_numbers(&drain(&site.client().await, "q", 50).await, 0..50);
    }
}

#[tokio::test]
async fn a_link_that_drops_twice_does_not_bring_one_message_at_a_time() {
    let site = Site::start("managers.m.queues.q.backoff.first = '0s'").await;
    fill(&site.client().await, "q", 0..1000, small).await;
    for _ in 0..2 {
        let link = Relay::to(site.address()).await;
        let _consumer = Client::connect(link.address()).await.unwrap().consumer("q").await.unwrap();
        fill(&site.client().await, "q", 0..1, small).await;
        site.queue_when("q", |queue| queue.in_flight > 1000).await;
        drop(link);
        site.queue_when("q", |queue| queue.consumers == 0).await;
    }
    let _consumer = site.client().await.consumer("q").await.unwrap();
    site.queue_when("q", |queue| queue.in_flight == 256).await;
}

#[tokio::test]
async fn messages_that_back_off_hold_up_no_higher_priority() {
    let site = Site::start("managers.m.queues.q.in_flight = 5").await;
    let client = site.client().await;
    fill(&client, "q", 0..6, small).await;
    let mut consumer = client.consumer("q").await.unwrap();
    for _ in 0..5 {
        next(&mut consumer).await.retry_after(Duration::from_secs(3600));
    }
    site.queue_when("q", |queue| queue.delayed == 5).await;
    fill(&client, "q", 9..10, |number| small(number).with_priority(mq_client::Priority::HIGHEST)).await;
    assert_eq!(number_of(next(&mut consumer).await.payload()), 9);
}

#[tokio::test]
async fn a_dead_letter_that_can_never_fit_raises_an_alarm() {
    let site = Site::start("[managers.m.queues]\nq = {}\ndead-letter.max_bytes = '10B'").await;
    let client = site.client().await;
    fill(&client, "q", 0..1, small).await;
    next(&mut client.consumer("q").await.unwrap()).await.reject("bad");
    let status = site.status_when(|status| !status.managers[0].alarms.is_empty()).await;
    assert!(status.managers[0].alarms[0].text.contains("raise max_bytes"));
}
