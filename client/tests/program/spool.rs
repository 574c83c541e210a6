//! `mq put --spool` and `mq spool`.

use std::fs::File;

use mq_protocol::frame::{ClientFrame, Closed, Continuity, StreamOpened, Ticket};
use mq_protocol::{ErrorCode, Outcome};

use crate::mock::{Listener, Vacancy};
use crate::run::{command, finish, mq};

#[tokio::test]
async fn lines_are_spooled_and_the_report_says_what_is_left_and_why() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let (directory, server) = (folder.path().display(), vacancy.address());
    mq(&server, &format!("spool {directory}"), "").await.with(2, &["there is no spool"]);

    let put = format!("put q --spool {directory} --give-up-after 1h");
    let out = mq(&server, &put, "a\nb\n").await.with(0, &[]).out;
    assert!(
        out.starts_with("q: 2 spooled\nspool: 2 held;") && out.contains("cannot reach a broker"),
        "{out}"
    );
    let report = mq(&server, &format!("{put} --json"), "c\n").await.with(0, &[]).json();
    assert_eq!((&report["receipts"]["spooled"], &report["spool"]["held"]), (&1.into(), &3.into()));

    let status = mq(&server, &format!("spool {directory} --json"), "").await.with(0, &[]).json();
    assert_eq!((&status["accepted"], &status["link"]), (&3.into(), &"closed".into()));
    let drain = format!("spool {directory} --drain --drain-timeout 50ms");
    mq(&server, &drain, "").await.with(1, &["still holds 3"]);
    mq(&server, &format!("put other --spool {directory}"), "").await.with(2, &["forwards to q"]);
}

#[tokio::test]
async fn a_full_spool_names_the_lines_that_it_did_not_take() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let put = format!("put q --spool {} --max-messages 2 --wait-timeout 10ms", folder.path().display());
    let texts = ["accepted: lines 1-2", "line 3: queue-full: the spool for q is full at 2 messages"];
    mq(&vacancy.address(), &put, "a\nb\nc\n").await.with(1, &texts);
}

/// Serves one connection, and refuses every message for good.
async fn refuse_all(listener: &Listener) {
    let mut peer = listener.accept().await;
    while let Some(frame) = peer.next().await {
        match frame {
            ClientFrame::OpenStream(open) => {
                peer.send(StreamOpened::new(open.handle, Ticket::new(1, 1), Continuity::New)).await;
            }
            ClientFrame::Publish(publish) => {
                let outcomes = vec![Outcome::Refused(ErrorCode::TooLarge); publish.messages.len()];
                peer.answer(publish.handle, publish.first, &outcomes).await;
            }
            ClientFrame::Close(close) => return peer.send(Closed::new(close.handle, None)).await,
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_drain_that_drops_an_undeliverable_message_exits_1() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let (directory, server) = (folder.path().display(), vacancy.address());
    mq(&server, &format!("put q --spool {directory} --when-full drop-oldest"), "a\n").await.with(0, &[]);
    File::create(folder.path().join("diverted-old.jsonl")).unwrap().set_len(64 << 20).unwrap();
    let (listener, drain) = (vacancy.listen(), format!("spool {directory} --drain"));
    tokio::join!(mq(&server, &drain, ""), refuse_all(&listener)).0.with(1, &["dropped 1 message(s)"]);
    // The next run has dropped nothing.
    mq(&server, &drain, "").await.with(0, &[]);
}

#[tokio::test]
async fn a_spool_forwards_where_it_last_did_unless_told_otherwise() {
    let (folder, first, second) = (tempfile::tempdir().unwrap(), Vacancy::new(), Vacancy::new());
    let directory = folder.path().display();
    let put = format!("put q --spool {directory}");
    for server in [first.address(), second.address()] {
        mq(&server, &put, "a\n").await.with(0, &[]);
        let status = mq(&server, &format!("spool {directory} --json"), "").await.json();
        assert_eq!(status["servers"], serde_json::json!([server]));
    }
    let out = finish(command(&put).spawn().unwrap()).await.with(0, &[]).out;
    assert!(out.contains(&second.address()), "{out}");

    let (listener, drain) =
        (second.listen(), command(&format!("spool {directory} --drain")).spawn().unwrap());
    let out = tokio::join!(finish(drain), refuse_all(&listener)).0.with(0, &[]).out;
    assert!(out.contains("2 diverted"), "{out}");
}
