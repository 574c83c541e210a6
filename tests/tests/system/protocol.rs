//! Clients that break the rules harm only themselves.

use bytes::{Bytes, BytesMut};
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Close, Continuity, Envelope, Frame, Heartbeat, Hello, OpenConsumer, OpenStream,
    Progress, Publish, Query, Ticket,
};
use mq_protocol::{ErrorCode, Fault, Outcome, Receipt};
use mq_tests::{Site, Wire, drain, fill, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{assert_numbers, small};

fn open(handle: u32, epoch: u64, progress: Progress, ticket: Option<Ticket>) -> OpenStream {
    OpenStream::new(handle, "q".to_owned(), "station".to_owned(), epoch, progress, ticket, None)
}

fn publish(first: u64, messages: impl IntoIterator<Item = Bytes>) -> Publish {
    Publish::new(0, first, 0, false, messages.into_iter().map(Envelope::new).collect())
}

async fn goodbye(wire: &mut Wire) -> Fault {
    match wire.next().await {
        Some(BrokerFrame::Goodbye(fault)) => fault,
        other => panic!("{other:?}"),
    }
}

async fn closed(wire: &mut Wire) -> Option<ErrorCode> {
    match wire.next().await {
        Some(BrokerFrame::Closed(closed)) => closed.fault.map(|fault| fault.code),
        other => panic!("{other:?}"),
    }
}

async fn opened(wire: &mut Wire, request: OpenStream) -> (Continuity, Ticket) {
    wire.send(request).await;
    match wire.next().await {
        Some(BrokerFrame::StreamOpened(opened)) => (opened.continuity, opened.ticket),
        other => panic!("{other:?}"),
    }
}

async fn outcomes(wire: &mut Wire) -> Vec<(u32, Outcome)> {
    match wire.next().await {
        Some(BrokerFrame::Receipts(receipts)) => {
            receipts.runs.iter().map(|run| (run.count, run.outcome)).collect()
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_manual_s_conversation_happens_byte_for_byte() {
    let site = Site::start("").await;
    let mut socket = TcpStream::connect(site.address()).await.unwrap();
    let manual = include_str!("../../../docs/protocol.md").lines();
    let lines: Vec<_> = manual.filter(|line| line.starts_with("> ") || line.starts_with("< ")).collect();
    assert_eq!(lines.len(), 12);
    for line in lines {
        let hex = line[2..].split("   ").next().unwrap().replace(' ', "");
        if line.starts_with('>') {
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
            socket.write_all(&bytes.collect::<Vec<_>>()).await.unwrap();
            continue;
        }
        let length = soon(socket.read_u32_le()).await.unwrap();
        let mut body = vec![0; length as usize];
        socket.read_exact(&mut body).await.unwrap();
        let heard: String =
            length.to_le_bytes().iter().chain(&body).map(|byte| format!("{byte:02x}")).collect();
        match hex.strip_prefix("........").and_then(|rest| rest.split_once("..")) {
            Some((head, tail)) => assert!(heard[8..].starts_with(head) && heard.ends_with(tail), "{heard}"),
            None => assert_eq!(heard, hex),
        }
    }
}

#[tokio::test]
async fn a_bad_handshake_or_frame_is_told_why() {
    let site = Site::start("").await;
    let mut wire = Wire::silent(site.address()).await;
    wire.send_bytes(b"GET / HTTP/1.1\r\n\r\n").await;
    assert_eq!(goodbye(&mut wire).await.code, ErrorCode::FrameTooLarge);
    assert_eq!(wire.next().await, None);

    let mut wire = Wire::silent(site.address()).await;
    wire.send(Heartbeat).await;
    assert!(goodbye(&mut wire).await.text.contains("Hello"));

    let (mut wire, mut hello) = (Wire::silent(site.address()).await, Hello::new(0, String::new()));
    (hello.min_version, hello.max_version) = (2, 3);
    wire.send(hello).await;
    assert_eq!(goodbye(&mut wire).await.code, ErrorCode::BadVersion);

    // The length alone is enough.
    let mut wire = Wire::greeted(site.address()).await;
    wire.send_bytes(&u32::MAX.to_le_bytes()).await;
    assert_eq!(goodbye(&mut wire).await.code, ErrorCode::FrameTooLarge);

    let mut wire = Wire::greeted(site.address()).await;
    wire.send_bytes(&[2, 0, 0, 0, 4, 0]).await;
    assert!(goodbye(&mut wire).await.text.contains("Publish.first"));

    let mut wire = Wire::greeted(site.address()).await;
    opened(&mut wire, open(0, 1, Progress::default(), None)).await;
    wire.send(OpenConsumer::new(0, "q".to_owned(), 1)).await;
    assert!(goodbye(&mut wire).await.text.contains("handle 0 is in use"));
}

#[tokio::test]
async fn a_silent_client_is_dropped_and_its_messages_come_back() {
    let site = Site::start("heartbeat = '100ms'").await;
    let client = site.client().await;
    fill(&client, "q", 0..3, small).await;
    let mut wire = Wire::silent(site.address()).await;
    wire.send(Hello::new(0, String::new())).await;
    wire.send(OpenConsumer::new(0, "q".to_owned(), 10)).await;
    while let Some(frame) = wire.next().await {
        if let BrokerFrame::Goodbye(fault) = frame {
            assert_eq!(fault.code, ErrorCode::TimedOut);
        }
    }
    assert_numbers(&drain(&client, "q", 3).await, 0..3);
}

#[tokio::test]
async fn a_malformed_message_is_refused_and_a_skipped_number_ends_only_its_stream() {
    let site = Site::start("").await;
    let mut wire = Wire::greeted(site.address()).await;
    opened(&mut wire, open(0, 1, Progress::default(), None)).await;
    wire.send(publish(
        0,
        [small(0).encode().unwrap(), Bytes::from_static(&[255]), small(2).encode().unwrap()],
    ))
    .await;
    let (stored, bad) = (Outcome::Accepted(Receipt::Stored), Outcome::Refused(ErrorCode::BadMessage));
    assert_eq!(outcomes(&mut wire).await, [(1, stored), (1, bad), (1, stored)]);
    wire.send(publish(9, [small(9).encode().unwrap()])).await;
    assert_eq!(closed(&mut wire).await, Some(ErrorCode::BadFrame));
    wire.send(Query::new(0, "weather".to_owned(), Bytes::new())).await;
    assert_eq!(closed(&mut wire).await, Some(ErrorCode::NoSuchQuery));
    assert_eq!(drain(&site.client().await, "q", 2).await, [0, 2]);
}

#[tokio::test]
async fn a_descriptor_past_its_limit_is_too_large() {
    let site = Site::start("").await;
    let mut wire = Wire::greeted(site.address()).await;
    opened(&mut wire, open(0, 1, Progress::default(), None)).await;
    // The flags, and a length of 65,537.
    wire.send(publish(0, [[&[4, 0x81, 0x80, 4][..], &[0; 65_537]].concat().into()])).await;
    assert_eq!(outcomes(&mut wire).await, [(1, Outcome::Refused(ErrorCode::TooLarge))]);
}

#[tokio::test]
async fn a_stream_learns_what_the_broker_remembers_of_it() {
    let site = Site::start("").await;
    let (mut old, mut new) = (Wire::greeted(site.address()).await, Wire::greeted(site.address()).await);
    let (continuity, ticket) = opened(&mut old, open(0, 1, Progress::default(), None)).await;
    assert_eq!(continuity, Continuity::New);
    old.send(publish(0, [small(0).encode().unwrap()])).await;
    outcomes(&mut old).await;

    assert_eq!(opened(&mut new, open(0, 1, Progress::new(0, 1, 0), Some(ticket))).await.0, Continuity::Known);
    assert_eq!(closed(&mut old).await, Some(ErrorCode::TakenOver));
    // A close that is sent at once still waits for the receipts.
    new.send(publish(0, [0, 1].map(|number| small(number).encode().unwrap()))).await;
    new.send(Close::new(0, 0)).await;
    assert_eq!(outcomes(&mut new).await, [(2, Outcome::Accepted(Receipt::Stored))]);
    assert_eq!(closed(&mut new).await, None);
    assert_eq!(site.queue("q").await.books.accepted, 2);

    assert_eq!(opened(&mut new, open(1, 1, Progress::new(5, 5, 5), Some(ticket))).await.0, Continuity::Gap);
    let foreign = Ticket::new(!ticket.store, ticket.time);
    assert_eq!(
        opened(&mut new, open(2, 2, Progress::new(5, 5, 5), Some(foreign))).await.0,
        Continuity::OtherStore
    );
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so() {
    let site = Site::start("max_connections = 1").await;
    let _first = Wire::greeted(site.address()).await;
    assert_eq!(goodbye(&mut Wire::silent(site.address()).await).await.code, ErrorCode::LimitReached);
}

#[tokio::test]
async fn a_refused_handle_is_taken_until_its_closed_is_written() {
    let site = Site::start("").await;
    let (mut wire, mut both) = (Wire::greeted(site.address()).await, BytesMut::new());
    for queue in ["no name", "q"] {
        ClientFrame::from(OpenConsumer::new(1, queue.to_owned(), 1)).encode(&mut both);
    }
    wire.send_bytes(&both).await;
    assert_eq!(closed(&mut wire).await, Some(ErrorCode::BadName));
    assert!(goodbye(&mut wire).await.text.contains("handle 1 is in use"));
}
