//! `mq pub` and `mq sub`.

use mq_client::{ErrorCode, Fault, SessionWhenFull, Subscription};
use mq_protocol::Outcome;
use mq_protocol::frame::{Closed, Continuity, Terms};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::mock::{Broker, Listener};
use crate::run::{finish, mq, start};

#[tokio::test]
async fn a_session_gets_what_was_published_while_it_was_away() {
    let server = Broker::start().address();
    let quiet = mq(&server, "sub toll/# --session van --count 0", "").await.with(0, &[]);
    assert_eq!(quiet.out + &quiet.err, "");
    let sent = mq(&server, "pub toll/1", "a\nb\nc\n").await.with(0, &[]);
    assert_eq!(sent.out + &sent.err, "toll/1: 3 stored\n");
    assert_eq!(mq(&server, "sub --session van --count 1", "").await.out, "a\n");
    assert_eq!(mq(&server, "sub --session van --count 1 --show-topic", "").await.out, "toll/1\tb\n");
    let line = mq(&server, "sub --session van --idle 100ms --json", "").await.with(0, &[]);
    assert_eq!((&line.json()["topic"], &line.json()["payload"]), (&json!("toll/1"), &json!("c")));

    mq(&server, "sub --session van --unsubscribe toll/# --unsubscribe x --count 0", "")
        .await
        .with(0, &["no subscription to x"]);
    mq(&server, "sub --session vna --unsubscribe x --count 0", "").await.with(1, &["no session vna"]);
    let shed =
        mq(&server, "pub --jsonl --json", line.out).await.with(0, &["1 shed for want of a subscriber"]);
    assert_eq!(shed.json()["receipts"], json!({"shed": 1}));
}

#[tokio::test]
async fn a_line_may_bring_its_own_topic() {
    let broker = Broker::start();
    mq(&broker.address(), "sub # --session all --count 0", "").await.with(0, &[]);
    let lines = "{\"payload\": \"1\", \"topic\": \"own\"}\n{\"payload\": \"2\"}\n";
    assert_eq!(
        mq(&broker.address(), "pub usual --jsonl --json", lines).await.with(0, &[]).json()["topic"],
        "usual"
    );
    mq(&broker.address(), "pub --jsonl", lines)
        .await
        .with(2, &["topics: 1 stored", "line 2: it has no topic"]);
    let topics: Vec<_> = broker.messages("all").into_iter().map(|message| message.topic.unwrap()).collect();
    assert_eq!(topics, ["own", "usual", "own"]);
}

#[tokio::test]
async fn a_bad_selector_or_topic_exits_2() {
    mq(&Broker::start().address(), "sub t --selector bad", "").await.with(2, &["bad-selector: position 3"]);

    let listener = Listener::new();
    let mut child = start(&listener.address(), "pub a/# --manager centre");
    child.stdin.take().unwrap().write_all(b"m\n").await.unwrap();
    let mut peer = listener.accept().await;
    let open = peer.open_stream(Continuity::New).await;
    assert_eq!(open.destination, "$topics@centre");
    peer.expect_payloads(0, &["m"]).await;
    peer.answer(open.handle, 0, &[Outcome::Refused(ErrorCode::BadTopic)]).await;
    peer.confirm_close().await;
    finish(child).await.with(2, &["line 1: bad-topic"]);
}

#[tokio::test]
async fn the_flags_reach_the_broker_and_a_takeover_exits_1() {
    let listener = Listener::new();
    let flags = "--session van --manager centre --selector n>1 --fresh --expiry 0s --max-messages unlimited";
    let child =
        start(&listener.address(), &format!("sub a b {flags} --max-bytes 1KiB --when-full drop-newest"));
    let mut peer = listener.accept().await;
    let open = peer.open_session(false).await;
    assert_eq!((&*open.session, open.fresh), ("van@centre", true));
    assert_eq!(
        open.terms,
        Terms::new(Some(0), Some(u64::MAX), Some(1024), Some(SessionWhenFull::DropNewest))
    );
    assert_eq!(open.subscriptions, ["a", "b"].map(|filter| Subscription::from(filter).with_selector("n>1")));
    peer.send(Closed::new(open.handle, Some(Fault::new(ErrorCode::TakenOver, "van".into())))).await;
    finish(child).await.with(1, &["taken-over"]);
}

#[tokio::test]
async fn a_session_with_no_subscriptions_earns_a_warning() {
    mq(&Broker::start().address(), "sub --session vna --count 0", "")
        .await
        .with(0, &["created with no subs"]);
}
