//! `mq bench`.

use mq_protocol::frame::{Answer, Continuity};

use crate::mock::{Broker, Listener, STORED, receive};
use crate::run::{finish, mq, start};

#[tokio::test]
async fn it_reports_on_every_message_and_leaves_the_queue_empty() {
    let broker = Broker::start();
    let report = mq(&broker.address(), "bench --json", "").await.with(0, &[]).json();
    println!("{report:#}");
    assert_eq!((report["messages"].as_u64(), report["receipt"].as_str()), (Some(200_000), Some("stored")));
    assert!(report["messages_per_second"].as_f64().unwrap() > 0.0);
    assert!(
        ["p50", "p90", "p99", "p999", "max"]
            .map(|name| report["latency_seconds"][name].as_f64().unwrap())
            .is_sorted()
    );
    assert!(broker.messages("bench").is_empty());
}

#[tokio::test]
async fn a_rate_sets_the_pace() {
    let ended =
        mq(&Broker::start().address(), "bench --count 21 --rate 200 --message-size 0B --json", "").await;
    assert!(ended.with(0, &[]).json()["seconds"].as_f64().unwrap() >= 0.1);
}

#[tokio::test]
async fn latency_counts_from_the_intended_send_time() {
    // Every message is due at once, so the last waits for all the round trips before its own.
    let arguments = "bench --count 2000 --rate 1e9 --window 1 --json";
    let report = mq(&Broker::start().address(), arguments, "").await.with(0, &[]).json();
    let latency = |name: &str| report["latency_seconds"][name].as_f64().unwrap();
    assert!(latency("p50") > 0.002, "{report:#}");
}

#[tokio::test]
async fn it_leaves_a_queue_in_use_alone() {
    let broker = Broker::start();
    broker.fill("q", ["precious"]);
    mq(&broker.address(), "bench q", "").await.with(1, &["q is in use"]);
    assert_eq!(broker.payloads("q"), ["precious"]);
}

#[tokio::test]
async fn messages_out_of_order_fail_the_run() {
    let listener = Listener::new();
    let child = start(&listener.address(), "bench --count 2");
    let (mut sender, mut receiver) = (listener.accept().await, listener.accept().await);
    let query = receive!(receiver, Query).handle;
    receiver.send(Answer::new(query, false, "{}".into())).await;
    let consumer = receiver.open_consumer().await.handle;
    let stream = sender.open_stream(Continuity::New).await.handle;
    let reversed = receive!(sender, Publish).messages.into_iter().rev().map(|sent| sent.message).collect();
    sender.answer(stream, 0, &[STORED; 2]).await;
    receiver.deliver_encoded(consumer, 0, reversed).await;
    receiver.confirm_close().await;
    assert_eq!(finish(child).await.with(1, &["message 1 (512 bytes) arrived when 0 was due"]).out, "");
}
