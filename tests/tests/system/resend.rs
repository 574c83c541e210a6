//! A sender that cannot tell whether its message arrived.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use mq_client::{Client, Error, ErrorCode, Receipt};
use mq_tests::{Relay, Site, drain, fill, soon};

use crate::{assert_numbers, passage, small};

#[tokio::test]
async fn each_of_a_thousand_concurrent_publishes_learns_its_true_fate_across_a_cut() {
    let config = "[managers.m.queues]\nopen = {}\nfull = { max_messages = 100, when_full = 'refuse' }";
    let site = Site::start(config).await;
    let link = Relay::to(site.address()).await;
    let client = Client::connect(link.address()).await.unwrap();
    let publishers = [client.publisher("open").unwrap(), client.publisher("full").unwrap()];
    for publisher in &publishers {
        publisher.publish(passage(5000)).await.unwrap();
    }

    link.swallow_replies();
    let mut calls = Vec::new();
    for number in 0..1000 {
        let publisher = publishers[number as usize % 2].clone();
        let call = async move { publisher.publish(passage(number)).await };
        match number % 10 {
            // Cancelled after its first step, and before it.
            2 | 3 => assert!(call.now_or_never().is_none()),
            4 => drop(call),
            _ => calls.push((number, tokio::spawn(call))),
        }
    }
    site.queue_when("open", |queue| queue.books.depth > 300).await;
    site.queue_when("full", |queue| queue.refused > 300).await;
    assert!(calls.iter().all(|(_, call)| !call.is_finished()), "a receipt came before the broker's word");
    // Room appears, but a message that was refused must get that answer again.
    let mut queued = drain(&site.client().await, "full", 50).await;
    link.cut(site.address());

    let (mut stored, mut refused) = (BTreeSet::new(), BTreeSet::new());
    for (number, call) in calls {
        match soon(call).await.unwrap() {
            Ok(Receipt::Stored) => stored.insert(number),
            Err(error) if error.code() == Some(ErrorCode::QueueFull) => refused.insert(number),
            other => panic!("{number}: {other:?}"),
        };
    }
    for queue in ["open", "full"] {
        queued.extend(drain(&client, queue, site.queue(queue).await.books.depth).await);
    }
    queued.retain(|&number| number != 5000);
    let distinct: BTreeSet<u64> = queued.iter().copied().collect();
    assert_eq!(distinct.len(), queued.len(), "a message is stored twice");
    assert!(distinct.is_superset(&stored) && distinct.is_disjoint(&refused) && refused.len() > 200);
    assert!(distinct.difference(&stored).all(|number| matches!(number % 10, 2 | 3)));
}

#[tokio::test]
async fn a_resend_is_stored_once_after_a_kill_and_after_a_stop() {
    let mut site = Site::start("").await;
    let link = Relay::to(site.address()).await;
    let publisher = Client::connect(link.address()).await.unwrap().publisher("q").unwrap();
    for round in 0..2 {
        let first = round * 101;
        publisher.publish(small(first)).await.unwrap();
        link.swallow_replies();
        for number in first + 1..first + 101 {
            drop(publisher.send(small(number)).await.unwrap());
        }
        site.queue_when("q", |queue| queue.books.depth == first + 101).await;
        fill(&site.client().await, "synced", 0..1, small).await;
        if round == 0 {
            site.kill().await
        } else {
            site.stop().await
        }
        site.restart().await;
        link.cut(site.address());
        soon(publisher.flush()).await.unwrap();
    }
    assert_eq!(site.queue("q").await.books.accepted, 202);
    assert_numbers(&drain(&site.client().await, "q", 202).await, 0..202);
}

#[tokio::test]
async fn a_resend_to_a_lapsed_position_is_unknown() {
    for rule in ["per_user = 1", "keep = '1ms'"] {
        let mut site = Site::start(&format!("managers.m.resends.{rule}")).await;
        let link = Relay::to(site.address()).await;
        let publisher = Client::connect(link.address()).await.unwrap().publisher("q").unwrap();
        publisher.publish(small(0)).await.unwrap();
        link.swallow_replies();
        let unanswered = publisher.send(small(1)).await.unwrap();
        site.queue_when("q", |queue| queue.books.depth == 2).await;
        let later = site.client().await.publisher("q").unwrap();
        later.publish(small(2)).await.unwrap();
        for _ in 0..2 {
            site.stop().await;
            site.restart().await;
        }
        link.cut(site.address());
        assert!(matches!(soon(unanswered).await, Err(Error::Unknown { .. })), "{rule}");
        publisher.publish(small(3)).await.unwrap();
        assert_numbers(&drain(&site.client().await, "q", 4).await, 0..4);
    }
}
