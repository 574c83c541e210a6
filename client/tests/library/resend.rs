//! What becomes of unanswered messages when a connection is lost.

use mq_client::{Error, ErrorCode, Fault, Receipt};
use mq_protocol::frame::{Closed, Continuity, Progress, Resend, Ticket};

use crate::mock::{Broker, STORED, Vacancy, receive, soon};
use crate::{eager, ms, scripted};

#[tokio::test]
async fn only_the_unanswered_are_resent_and_under_their_first_stamps() {
    let (client, mut peer, listener) = scripted(eager().name("lane-3")).await;
    let publisher = client.publisher("q").unwrap();
    let (a, b) = (publisher.send("a").await.unwrap(), publisher.send("b").await.unwrap());
    let first = peer.open_stream(Continuity::New).await;
    peer.expect_payloads(0, &["a", "b"]).await;
    peer.answer(first.handle, 0, &[STORED]).await;
    soon(a).await.unwrap();
    drop(peer);

    let mut peer = listener.accept().await;
    let again = peer.open_stream(Continuity::Known).await;
    assert_eq!((again.origin.as_str(), again.epoch), ("lane-3", first.epoch));
    assert_eq!((again.progress, again.ticket), (Progress::new(1, 2, 1), Some(Ticket::new(1, 1))));
    peer.expect_payloads(1, &["b"]).await;
    peer.answer(again.handle, 1, &[STORED]).await;
    assert_eq!(soon(b).await.unwrap(), Receipt::Stored);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_message_is_stored_once_and_in_order_across_many_cuts() {
    let broker = Broker::start();
    broker.cut_every(5);
    let client = eager().window(64).connect(broker.address()).await.unwrap();
    let publisher = client.publisher("q").unwrap();
    let payloads: Vec<_> = (0..10_000).map(|number| number.to_string()).collect();
    for payload in &payloads {
        soon(publisher.send(payload.as_str())).await.unwrap();
    }
    soon(publisher.flush()).await.unwrap();
    soon(client.close()).await.unwrap();
    assert_eq!(broker.payloads("q"), payloads);
}

#[tokio::test]
async fn a_lapsed_position_is_unknown_and_never_guessed() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let publisher = client.publisher("q").unwrap();
    let sent = publisher.send("sent").await.unwrap();
    peer.open_stream(Continuity::New).await;
    peer.expect_payloads(0, &["sent"]).await;
    drop(peer);
    let mut peer = listener.accept().await;
    publisher.send("new").await.unwrap();
    peer.open_stream(Continuity::Lapsed).await;
    assert!(soon(sent).await.unwrap_err().may_be_stored());
    peer.expect_payloads(1, &["new"]).await;
}

#[tokio::test]
async fn the_broker_can_ask_for_messages_again() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let publisher = client.publisher("q").unwrap();
    publisher.send("a").await.unwrap();
    publisher.send("b").await.unwrap();
    let handle = peer.open_stream(Continuity::New).await.handle;
    peer.expect_payloads(0, &["a", "b"]).await;
    peer.send(Resend::new(handle, 1, None)).await;
    peer.expect_payloads(1, &["b"]).await;
}

#[tokio::test]
async fn a_stopping_broker_or_a_wrong_receipt_fails_no_message() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let receipt = client.publisher("q").unwrap().send("a").await.unwrap();
    let stopping = Fault::new(ErrorCode::ShuttingDown, String::new());
    for round in 0..3 {
        let handle = peer.open_stream(Continuity::Known).await.handle;
        peer.expect_payloads(0, &["a"]).await;
        match round {
            0 => peer.send(stopping.clone()).await,
            1 => peer.send(Closed::new(handle, Some(stopping.clone()))).await,
            _ => peer.answer(handle, 0, &[STORED, STORED]).await,
        }
        assert_eq!(peer.next().await, None);
        peer = listener.accept().await;
    }
    let handle = peer.open_stream(Continuity::Known).await.handle;
    peer.expect_payloads(0, &["a"]).await;
    peer.answer(handle, 0, &[STORED]).await;
    assert_eq!(soon(receipt).await.unwrap(), Receipt::Stored);
}

#[tokio::test]
async fn giving_up_tells_the_sent_from_the_unsent() {
    let (client, mut peer, _listener) = scripted(eager().give_up_after(ms(20))).await;
    let sent = client.publisher("q").unwrap().send("sent").await.unwrap();
    peer.open_stream(Continuity::New).await;
    peer.expect_payloads(0, &["sent"]).await;
    let unsent = client.publisher("r").unwrap().send("unsent").await.unwrap();
    receive!(peer, OpenStream);
    drop(peer);
    assert!(soon(client.close()).await.is_err());
    assert!(matches!(sent.await, Err(Error::Unknown(_))));
    assert!(matches!(unsent.await, Err(Error::Unreachable { .. })));
}

#[tokio::test]
async fn a_publisher_works_again_after_giving_up() {
    let vacancy = Vacancy::new();
    let client = eager().give_up_after(ms(20)).connect_lazy(vacancy.address()).unwrap();
    let publisher = client.publisher("q").unwrap();
    assert!(matches!(soon(publisher.publish("lost")).await, Err(Error::Unreachable { .. })));
    let broker = Broker::on(vacancy.listen());
    // An attempt that began before the broker did may still fail.
    soon(async { while publisher.publish("kept").await.is_err() {} }).await;
    assert_eq!(broker.payloads("q"), ["kept"]);
}
