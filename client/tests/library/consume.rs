//! Credit, verdicts, and a consumer's end.

use futures_util::{FutureExt, StreamExt};
use mq_client::{Consumer, ConsumerBuilder, Delivery, Error, ErrorCode, Fault};
use mq_protocol::frame::{Closed, OpenConsumer, SettleRun, Verdict};

use crate::mock::{Broker, Peer, receive, soon};
use crate::{eager, ms, scripted};

async fn attach(builder: ConsumerBuilder, peer: &mut Peer) -> (Consumer, OpenConsumer) {
    let (consumer, open) = tokio::join!(soon(builder), peer.open_consumer());
    (consumer.unwrap(), open)
}

async fn next(consumer: &mut Consumer) -> Delivery {
    soon(consumer.recv()).await.unwrap().unwrap()
}

#[tokio::test]
async fn verdicts_go_in_runs_with_the_credit_that_they_earn() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (consumer, open) = attach(client.consumer("q").prefetch(7), &mut peer).await;
    assert_eq!(open.credit, 7);
    peer.deliver(open.handle, 0, &["m"; 7]).await;
    let mut consumer = consumer.map(Result::unwrap);
    let mut held = soon(consumer.by_ref().take(7).collect::<Vec<_>>()).await.into_iter();
    held.by_ref().take(2).for_each(Delivery::ack);
    held.next().unwrap().retry_after(ms(250));
    held.next().unwrap().reject("€".repeat(1000));
    held.next().unwrap().release();
    held.next().unwrap().retry();
    drop(held);
    let settle = receive!(peer, Settle);
    let runs = [
        SettleRun::new(0, 2, Verdict::Ack),
        SettleRun::new(2, 1, Verdict::Retry(Some(250))),
        SettleRun::new(3, 1, Verdict::Reject("€".repeat(341))),
        SettleRun::new(4, 1, Verdict::Release),
        SettleRun::new(5, 2, Verdict::Retry(None)),
    ];
    assert_eq!((settle.credit, &settle.runs[..]), (7, &runs[..]));
}

#[tokio::test]
async fn a_limit_is_never_overdrawn() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q").prefetch(2).limit(3), &mut peer).await;
    peer.deliver(open.handle, 0, &["a", "b"]).await;
    [next(&mut consumer).await, next(&mut consumer).await].into_iter().for_each(Delivery::ack);
    assert_eq!((open.credit, receive!(peer, Settle).credit), (2, 1));
    peer.deliver(open.handle, 2, &["c"]).await;
    next(&mut consumer).await.ack();
    assert_eq!(receive!(peer, Settle).credit, 0);
    assert!(consumer.recv().await.unwrap().is_none());
}

#[tokio::test]
async fn closing_releases_the_unseen_and_waits_for_the_broker() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver(open.handle, 0, &["a", "b"]).await;
    next(&mut consumer).await.ack();
    let mut closing = Box::pin(consumer.close());
    assert!((&mut closing).now_or_never().is_none());
    let runs = [SettleRun::new(1, u32::MAX, Verdict::Release), SettleRun::new(0, 1, Verdict::Ack)];
    assert_eq!(receive!(peer, Settle).runs, runs);
    receive!(peer, Close);
    assert!((&mut closing).now_or_never().is_none());
    peer.deliver(open.handle, 2, &["on its way"]).await;
    peer.send(Closed::new(open.handle, None)).await;
    soon(closing).await.unwrap();
}

#[tokio::test]
async fn a_dropped_consumer_stays_for_what_it_handed_out() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver(open.handle, 0, &["a", "b"]).await;
    let held = next(&mut consumer).await;
    drop(consumer);
    assert_eq!(receive!(peer, Settle).runs, [SettleRun::new(1, u32::MAX, Verdict::Release)]);
    held.ack();
    assert_eq!(peer.confirm_close().await, [SettleRun::new(0, 1, Verdict::Ack)]);
}

#[tokio::test]
async fn a_verdict_from_a_lost_connection_settles_no_other_message() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver(open.handle, 0, &["old", "unseen"]).await;
    let old = next(&mut consumer).await;
    drop(peer);
    let mut peer = listener.accept().await;
    let handle = peer.open_consumer().await.handle;
    peer.deliver(handle, 0, &["new"]).await;
    let new = next(&mut consumer).await;
    assert_eq!(new.payload(), "new");
    old.ack();
    new.retry();
    assert_eq!(receive!(peer, Settle).runs, [SettleRun::new(0, 1, Verdict::Retry(None))]);
}

#[tokio::test]
async fn a_close_that_is_never_confirmed_says_so() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver(open.handle, 0, &["a"]).await;
    next(&mut consumer).await.ack();
    drop(peer);
    assert!(matches!(soon(consumer.close()).await, Err(Error::Interrupted)));
}

#[tokio::test]
async fn a_fault_refuses_a_consumer_or_ends_its_stream() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    assert!(matches!(client.consumer("q").prefetch(0).await, Err(Error::Invalid(_))));
    let gone = |handle| Closed::new(handle, Some(Fault::new(ErrorCode::NoSuchQueue, "q".into())));
    let (refused, ()) = tokio::join!(soon(client.consumer("q")), async {
        let handle = receive!(peer, OpenConsumer).handle;
        peer.send(gone(handle)).await;
    });
    assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::NoSuchQueue));
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.send(gone(open.handle)).await;
    assert!(soon(consumer.next()).await.unwrap().is_err());
    assert!(consumer.next().await.is_none());
}

#[tokio::test]
async fn a_malformed_message_is_retried_and_the_consumer_goes_on() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver_encoded(open.handle, 0, vec![vec![0xff].into()]).await;
    assert!(matches!(soon(consumer.recv()).await, Err(Error::Protocol(_))));
    assert_eq!(receive!(peer, Settle).runs, [SettleRun::new(0, 1, Verdict::Retry(None))]);
    peer.deliver(open.handle, 1, &["good"]).await;
    assert_eq!(next(&mut consumer).await.payload(), "good");
}

#[tokio::test]
async fn deliveries_beyond_the_credit_end_the_connection() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (_consumer, open) = attach(client.consumer("q").prefetch(1), &mut peer).await;
    peer.deliver(open.handle, 0, &["a", "b"]).await;
    assert_eq!(peer.next().await, None);
}

#[tokio::test]
async fn closing_the_client_wakes_a_waiting_consumer() {
    let broker = Broker::start();
    broker.fill("q", ["a"]);
    let client = eager().connect(broker.address()).await.unwrap();
    let mut consumer = soon(client.consumer("q")).await.unwrap();
    assert!(!next(&mut consumer).await.redelivered());
    let again = next(&mut consumer).await;
    assert_eq!((again.attempt(), again.redelivered()), (2, true));
    again.ack();
    let (end, closed) = tokio::join!(soon(consumer.recv()), soon(client.close()));
    assert!(end.unwrap().is_none() && closed.is_ok() && broker.messages("q").is_empty());
}

#[tokio::test]
async fn a_consumer_reports_unconfirmed_settlements_after_its_client_has_closed() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (mut consumer, open) = attach(client.consumer("q"), &mut peer).await;
    peer.deliver(open.handle, 0, &["a"]).await;
    next(&mut consumer).await.ack();
    drop(peer);
    soon(client.close()).await.unwrap();
    assert!(matches!(consumer.close().await, Err(Error::Interrupted)));
}
