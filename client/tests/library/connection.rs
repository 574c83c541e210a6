//! The handshake, heartbeats, queries and closing.

use mq_client::{Client, Error, ErrorCode, Fault, Receipt};
use mq_protocol::VERSION;
use mq_protocol::frame::{Answer, ClientFrame, Closed, Continuity, Welcome};

use crate::mock::{Broker, Listener, STORED, Vacancy, receive, soon};
use crate::{eager, ms, scripted};

#[tokio::test]
async fn a_failed_first_attempt_names_the_address() {
    let vacancy = Vacancy::new();
    let error = Client::connect(vacancy.address()).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }));
    assert!(error.to_string().contains(&vacancy.address()), "{error}");
}

#[tokio::test]
async fn bad_settings_are_named_before_connecting() {
    let vacancy = Vacancy::new();
    let cases = [
        (eager().name(""), "name"),
        (eager().name("x".repeat(129)), "name"),
        (eager().heartbeat(ms(0)), "heartbeat"),
        (eager().reconnect_backoff(ms(2), ms(1)), "reconnect_backoff"),
        (eager().connect_timeout(ms(0)), "connect_timeout"),
        (eager().window(0), "window"),
        (eager().window_bytes(0), "window_bytes"),
    ];
    for (settings, name) in cases {
        let error = settings.connect(vacancy.address()).await.unwrap_err();
        assert!(matches!(&error, Error::Invalid(text) if text.contains(name)), "{error}");
    }
    for address in [String::new(), format!("mq://{}", vacancy.address()), format!("{}x", vacancy.address())] {
        assert!(Client::connect(address).await.unwrap_err().to_string().contains("HOST:PORT"));
    }
}

#[tokio::test]
async fn the_longest_times_are_usable_settings() {
    let (broker, ever) = (Broker::start(), std::time::Duration::MAX);
    let settings = eager().heartbeat(ever).connect_timeout(ever).give_up_after(ever);
    let settings = settings.reconnect_backoff(ever, ever).window(usize::MAX).window_bytes(usize::MAX);
    let client = settings.connect(broker.address()).await.unwrap();
    assert_eq!(soon(client.publisher("q").unwrap().publish("a")).await.unwrap(), Receipt::Stored);
}

#[tokio::test]
async fn another_protocol_is_told_from_an_absent_broker() {
    let listener = Listener::new();
    let (outcome, _peer) = tokio::join!(Client::connect(listener.address()), async {
        let mut peer = listener.accept_raw().await;
        peer.send_bytes(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
        peer
    });
    assert!(matches!(outcome, Err(Error::Protocol(text)) if text.contains("native listener")));
}

#[tokio::test]
async fn a_refused_handshake_keeps_its_code() {
    let listener = Listener::new();
    let (outcome, ()) = tokio::join!(eager().name("lane-3").connect(listener.address()), async {
        let mut peer = listener.accept_raw().await;
        assert_eq!(receive!(peer, Hello).name, "lane-3");
        peer.send(Fault::new(ErrorCode::BadVersion, "too old".into())).await;
    });
    assert_eq!(outcome.unwrap_err().code(), Some(ErrorCode::BadVersion));
}

#[tokio::test]
async fn a_handshake_that_never_ends_times_out() {
    let listener = Listener::new();
    let error = soon(eager().connect_timeout(ms(20)).connect(listener.address())).await.unwrap_err();
    assert!(error.to_string().contains("no answer within"), "{error}");
}

#[tokio::test]
async fn a_lazy_client_may_start_before_its_broker() {
    let vacancy = Vacancy::new();
    let client = eager().connect_lazy(vacancy.address()).unwrap();
    let receipt = client.publisher("q").unwrap().send("early").await.unwrap();
    assert!(!client.is_connected());
    let broker = Broker::on(vacancy.listen());
    soon(receipt).await.unwrap();
    assert_eq!(broker.payloads("q"), ["early"]);
}

#[tokio::test]
async fn a_silent_broker_gets_heartbeats_and_is_then_left() {
    let listener = Listener::new();
    let _client = eager().connect_lazy(listener.address()).unwrap();
    let mut peer = listener.accept_raw().await;
    peer.welcome(20).await;
    receive!(peer, Heartbeat);
    while let Some(frame) = peer.next().await {
        assert!(matches!(frame, ClientFrame::Heartbeat(_)));
    }
    listener.accept().await;
}

#[tokio::test]
async fn a_bad_frame_costs_only_the_connection() {
    let (_client, mut peer, listener) = scripted(eager()).await;
    for bytes in [&u32::MAX.to_le_bytes()[..], &[1, 0, 0, 0, 200], &[0; 4]] {
        peer.send_bytes(bytes).await;
        assert_eq!(peer.next().await, None);
        peer = listener.accept().await;
    }
    peer.send(Welcome::new(VERSION, 1, 1)).await;
    assert_eq!(peer.next().await, None);
}

#[tokio::test]
async fn a_status_is_asked_for_again_and_joined_from_its_parts() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let (status, _peer) = tokio::join!(soon(client.status()), async {
        let handle = receive!(peer, Query).handle;
        peer.send(Answer::new(handle, true, r#"{"stale"#.into())).await;
        drop(peer);
        let mut peer = listener.accept().await;
        let handle = receive!(peer, Query).handle;
        peer.send(Answer::new(handle, true, r#"{"version": "1"#.into())).await;
        peer.send(Answer::new(handle, false, r#".2", "novelty": 1}"#.into())).await;
        peer
    });
    assert_eq!(status.unwrap().version, "1.2");
}

#[tokio::test]
async fn closing_waits_for_receipts_and_retires_the_stream() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let publisher = client.publisher("q").unwrap();
    let receipt = publisher.send("a").await.unwrap();
    let (closed, ()) = tokio::join!(soon(client.close()), async {
        let handle = peer.open_stream(Continuity::New).await.handle;
        peer.expect_payloads(0, &["a"]).await;
        peer.answer(handle, 0, &[STORED]).await;
        assert_eq!(receive!(peer, Close).confirmed, 1);
        peer.send(Closed::new(handle, None)).await;
        assert_eq!(peer.next().await, None);
    });
    closed.unwrap();
    assert_eq!(receipt.await.unwrap(), Receipt::Stored);
    assert!(matches!(publisher.send("late").await, Err(Error::Closed)));
    assert!(matches!(client.status().await, Err(Error::Closed)));
    client.close().await.unwrap();
}

#[tokio::test]
async fn dropping_everything_still_sends_what_was_taken() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    client.publisher("q").unwrap().send("a").await.unwrap();
    drop(client);
    let handle = peer.open_stream(Continuity::New).await.handle;
    peer.expect_payloads(0, &["a"]).await;
    peer.answer(handle, 0, &[STORED]).await;
    peer.confirm_close().await;
    assert_eq!(peer.next().await, None);
}
