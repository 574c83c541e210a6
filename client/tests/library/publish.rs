//! Receipts, batching and the window.

use futures_util::FutureExt;
use mq_client::{Error, ErrorCode, Fault, MAX_BATCH, Message, Priority, Receipt};
use mq_protocol::Outcome;
use mq_protocol::frame::{Closed, Continuity};

use crate::mock::{Broker, FULL, MAX_FRAME_BYTES, STORED, receive, soon};
use crate::{eager, ms, scripted};

#[tokio::test]
async fn the_descriptor_arrives_with_an_id_and_a_time() {
    let broker = Broker::start();
    let publisher = eager().connect(broker.address()).await.unwrap().publisher("q").unwrap();
    let mut sent =
        Message::new("a").with_priority(Priority::HIGHEST).with_expiry(ms(5)).with_attribute("n", 3);
    soon(publisher.publish(sent.clone())).await.unwrap();
    soon(publisher.publish(sent.clone())).await.unwrap();
    let found = broker.messages("q");
    assert!(found[0].id.is_some() && found[0].id != found[1].id && found[0].created.is_some());
    (sent.id, sent.created) = (found[0].id, found[0].created);
    assert_eq!(found[0], sent);
}

#[tokio::test]
async fn each_message_of_a_batch_gets_its_own_answer() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let publisher = client.publisher("q").unwrap();
    let mut receipts = Vec::new();
    for payload in ["a", "b", "c"] {
        receipts.push(publisher.send(payload).await.unwrap());
    }
    let handle = peer.open_stream(Continuity::New).await.handle;
    assert_eq!(receive!(peer, Publish).messages.len(), 3);
    assert!(receipts[0].peek().is_none());
    peer.answer(handle, 0, &[STORED, FULL, Outcome::Accepted(Receipt::Shed)]).await;
    assert_eq!(soon(&mut receipts[2]).await.unwrap(), Receipt::Shed);
    assert_eq!(receipts[0].peek().unwrap().unwrap(), Receipt::Stored);
    let refusal = receipts[1].peek().unwrap().unwrap_err();
    assert_eq!((refusal.to_string().as_str(), refusal.may_be_stored()), ("queue-full: no room", false));
}

#[tokio::test]
async fn a_flush_reports_a_refusal_once() {
    let broker = Broker::start();
    let publisher = eager().connect(broker.address()).await.unwrap().publisher("q").unwrap();
    for payload in ["a", "refuse", "b"] {
        publisher.send(payload).await.unwrap();
    }
    assert_eq!(soon(publisher.flush()).await.unwrap_err().code(), Some(ErrorCode::QueueFull));
    assert_eq!(broker.payloads("q"), ["a", "b"]);
    publisher.send("c").await.unwrap();
    soon(publisher.flush()).await.unwrap();
}

#[tokio::test]
async fn a_full_window_holds_the_sender_until_a_receipt() {
    for settings in [eager().window(2), eager().window_bytes(2500)] {
        let (client, mut peer, _listener) = scripted(settings).await;
        let (publisher, payload) = (client.publisher("q").unwrap(), "x".repeat(1000));
        publisher.send(&*payload).await.unwrap();
        publisher.send(&*payload).await.unwrap();
        assert!(publisher.send("cancelled".repeat(100)).now_or_never().is_none());
        let handle = peer.open_stream(Continuity::New).await.handle;
        peer.expect_payloads(0, &[&payload, &payload]).await;
        peer.answer(handle, 0, &[STORED]).await;
        soon(publisher.send(&*payload)).await.unwrap();
        peer.expect_payloads(2, &[&payload]).await;
    }
}

#[tokio::test]
async fn an_atomic_batch_is_accepted_whole_even_past_the_window() {
    let broker = Broker::start();
    let publisher = eager().window(2).connect(broker.address()).await.unwrap().publisher("q").unwrap();
    assert_eq!(soon(publisher.publish_atomic(["a", "b", "c"])).await.unwrap(), [Receipt::Stored; 3]);
    assert!(soon(publisher.publish_atomic(["d", "refuse"])).await.is_err());
    assert_eq!(soon(publisher.publish_atomic([""; 0])).await.unwrap(), []);
    let error = publisher.publish_atomic(vec!["e"; MAX_BATCH + 1]).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::TooLarge));
    assert_eq!(broker.payloads("q"), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_message_that_no_frame_can_carry_fails_alone() {
    let broker = Broker::start();
    let publisher = eager().connect(broker.address()).await.unwrap().publisher("q").unwrap();
    publisher.send("before").await.unwrap();
    let huge = publisher.send(vec![0; MAX_FRAME_BYTES as usize]).await.unwrap();
    soon(publisher.publish("after")).await.unwrap();
    assert_eq!(huge.await.unwrap_err().code(), Some(ErrorCode::TooLarge));
    let wordy = Message::new("").with_source("x".repeat(70_000));
    assert_eq!(publisher.send(wordy).await.unwrap_err().code(), Some(ErrorCode::TooLarge));
    assert_eq!(broker.payloads("q"), ["before", "after"]);
}

#[tokio::test]
async fn a_missing_queue_refuses_until_it_exists() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    assert!(matches!(client.publisher("no spaces"), Err(Error::Invalid(_))));
    let publisher = client.publisher("q").unwrap();
    let receipt = publisher.send("a").await.unwrap();
    let handle = receive!(peer, OpenStream).handle;
    peer.send(Closed::new(handle, Some(Fault::new(ErrorCode::NoSuchQueue, "q".into())))).await;
    assert_eq!(soon(receipt).await.unwrap_err().code(), Some(ErrorCode::NoSuchQueue));
    publisher.send("b").await.unwrap();
    peer.open_stream(Continuity::New).await;
    peer.expect_payloads(0, &["b"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn clones_on_many_tasks_keep_their_order_and_share_frames() {
    const EACH: u32 = 5000;
    let broker = Broker::start();
    let publisher = eager().connect(broker.address()).await.unwrap().publisher("q").unwrap();
    let tasks = [0, 1, 2, 3].map(|task| {
        let publisher = publisher.clone();
        tokio::spawn(async move {
            for number in 0..EACH {
                publisher.send(format!("{task} {number}")).await.unwrap();
            }
            publisher.flush().await.unwrap();
        })
    });
    soon(futures_util::future::try_join_all(tasks)).await.unwrap();
    let mut due = [0; 4];
    for payload in broker.payloads("q") {
        let task = usize::from(payload[0] - b'0');
        assert_eq!(payload, format!("{task} {}", due[task]));
        due[task] += 1;
    }
    assert_eq!(due, [EACH; 4]);
    assert!(broker.publishes() < u64::from(4 * EACH));
}
