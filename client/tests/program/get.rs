//! `mq get`.

use std::time::{Duration, Instant};

use mq_client::{Message, Priority};
use mq_protocol::frame::{SettleRun, Verdict};

use crate::mock::{Broker, Listener};
use crate::run::{finish, mq, start};

#[tokio::test]
async fn a_count_takes_exactly_that_many() {
    let broker = Broker::start();
    broker.fill("q", ["a", "b", "c", "d"]);
    for (flags, out) in [("--count 0", ""), ("--count 2", "a\nb\n"), ("--count 1 --delay 1h", "c\n")] {
        assert_eq!(mq(&broker.address(), &format!("get q {flags}"), "").await.with(0, &[]).out, out);
    }
    let rest = mq(&broker.address(), "get q --count 1 --json", "").await.with(0, &[]).json();
    assert_eq!((rest["payload"].as_str(), rest["attempt"].as_u64()), (Some("d"), Some(1)));
    assert_eq!(mq(&broker.address(), "get q --idle 10ms", "").await.with(0, &[]).out, "");
}

#[tokio::test]
async fn its_json_is_what_put_reads() {
    let mut message = Message::new(vec![0xff, b'\n', 0])
        .with_priority(Priority::LOWEST)
        .with_transient(true)
        .with_expiry(Duration::from_micros(61_000_001))
        .with_source("lane")
        .with_kind("passage")
        .with_correlation_id(vec![0x80])
        .with_reply_to("~back")
        .with_attribute("int", i64::MIN)
        .with_attribute("whole", 3.0)
        .with_attribute("sum", 0.1 + 0.2)
        .with_attribute("endless", f64::INFINITY)
        .with_attribute("bytes", b"abc".to_vec())
        .with_attribute("twice", true);
    message.attributes.append("twice", "3");
    message.id = Some(u128::MAX);
    message.created = Some(std::time::UNIX_EPOCH + Duration::from_micros(1_234_567));
    let broker = Broker::start();
    broker.fill("q", [message.clone()]);
    let line = mq(&broker.address(), "get q --count 1 --json", "").await.with(0, &[]).out;
    mq(&broker.address(), "put copy --jsonl", line).await.with(0, &[]);
    assert_eq!(broker.messages("copy"), [message]);
}

#[tokio::test]
async fn what_could_not_be_printed_is_not_acknowledged() {
    let listener = Listener::new();
    let mut child = start(&listener.address(), "get q");
    drop(child.stdout.take());
    let mut peer = listener.accept().await;
    let handle = peer.open_consumer().await.handle;
    peer.deliver(handle, 0, &["a", "b"]).await;
    let runs = peer.confirm_close().await;
    assert!(runs.iter().all(|run| run.verdict == Verdict::Release), "{runs:?}");
    let is_settled =
        |tag| runs.iter().any(|run| (run.first..run.first + u64::from(run.count)).contains(&tag));
    assert!(is_settled(0) && is_settled(1), "{runs:?}");
    assert_eq!(finish(child).await.with(1, &[]).err, "");
}

#[tokio::test]
async fn unconfirmed_acknowledgements_are_a_failure() {
    let listener = Listener::new();
    let child = start(&listener.address(), "get q --count 1");
    let mut peer = listener.accept().await;
    let handle = peer.open_consumer().await.handle;
    peer.deliver(handle, 0, &["a"]).await;
    while !matches!(peer.next().await.unwrap(), mq_protocol::frame::ClientFrame::Close(_)) {}
    drop(peer);
    assert_eq!(finish(child).await.with(1, &["may come again"]).out, "a\n");
}

#[tokio::test]
async fn time_without_a_broker_is_not_idle_time() {
    let listener = Listener::new();
    let child = start(&listener.address(), "get q --idle 1s");
    listener.accept().await.open_consumer().await;
    let mut peer = listener.accept_raw().await;
    let back = Instant::now();
    peer.welcome(600_000).await;
    peer.open_consumer().await;
    peer.confirm_close().await;
    assert!(back.elapsed() >= Duration::from_secs(1), "{:?}", back.elapsed());
    finish(child).await.with(0, &[]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_stops_it_in_good_order() {
    use rustix::process::{Pid, Signal, kill_process};

    for signal in [Signal::INT, Signal::TERM] {
        let listener = Listener::new();
        let child = start(&listener.address(), "get q --delay 1h --prefetch 2");
        let mut peer = listener.accept().await;
        let handle = peer.open_consumer().await.handle;
        peer.deliver(handle, 0, &["a", "b"]).await;
        assert_eq!(crate::mock::receive!(peer, Settle).runs, [SettleRun::new(0, 1, Verdict::Ack)]);
        kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        assert_eq!(peer.confirm_close().await, [SettleRun::new(1, u32::MAX, Verdict::Release)]);
        assert_eq!(finish(child).await.with(0, &[]).out, "a\n");
    }
}
