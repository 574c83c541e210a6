//! A recorded conversation, with every kind of frame. A line is `>` for the client or `<` for the broker, the frame in
//! hexadecimal, and its name.

use std::fs;

use bytes::{Bytes, BytesMut};
use mq_protocol::frame::*;
use mq_protocol::{ErrorCode, Fault, Message, Outcome, Receipt, Weight};
use mq_tests::{Site, Wire, password_of};

use super::{fixture, new_fixture};

/// What the client says, each with how many frames then come.
fn script() -> Vec<(ClientFrame, usize)> {
    let text = str::to_owned;
    let envelope = |message: Message| Envelope::new(message.encode().unwrap());
    let passage = Message::new("passage").with_topic("toll/3").with_attribute("lane", 3);
    let stream = |handle, to, forwarder| {
        OpenStream::new(handle, text(to), text("lane"), 9, Progress::default(), None, forwarder)
    };
    let settle = |first, verdict| Settle::new(2, 1, vec![SettleRun::new(first, 1, verdict)]);
    let mut hello = Hello::new(600_000, text("recorded"));
    hello.credentials = Some(Credentials::new("admin", password_of("admin")));
    let heavy = envelope(passage.clone()).with_weight(Weight::new(2.5));

    // A block of DEFLATE that is stored as it is.
    let mut inner = BytesMut::new();
    ClientFrame::from(Publish::new(1, 2, 2, false, vec![envelope("packed".into())])).encode(&mut inner);
    let length = inner.len() as u8 - 4;
    let deflated = [&[1, length, 0, !length, 255], &inner[4..]].concat();

    let terms = Terms::new(Some(60_000), Some(10), Some(1000), Some(SessionWhenFull::DropNewest));
    let selective = Subscription::from("toll/+").with_selector("lane = 3");
    let channel_terms = ChannelTerms::new(Some(1000), Some(1 << 20), false, 60_000);
    let stored = vec![OutcomeRun::new(1, Outcome::Accepted(Receipt::Stored))];
    vec![
        (hello.into(), 1),
        (Heartbeat.into(), 0),
        (stream(1, "jobs", Some(5)).into(), 1),
        (Statement::new(1, 0, 3, 0, 0).into(), 0),
        (Publish::new(1, 0, 0, false, vec![heavy, Envelope::void()]).into(), 1),
        (OpenConsumer::new(2, text("jobs"), 1).into(), 2),
        (settle(0, Verdict::Release).into(), 1),
        (settle(1, Verdict::Retry(Some(0))).into(), 1),
        (settle(2, Verdict::Reject(text("torn"))).into(), 0),
        (Close::new(2, 0).into(), 1),
        (Compressed::new(1, length.into(), deflated.into()).into(), 1),
        (Close::new(1, 3).into(), 1),
        (
            OpenChannel::new(3, text("jobs"), text("up"), text("far"), text("edge"), 1 << 20, channel_terms)
                .into(),
            1,
        ),
        (StreamOpened::new(3, Ticket::new(1, 2), Continuity::New).into(), 1),
        (Resend::new(3, 0, Some(4096)).into(), 1),
        (Receipts::new(3, 0, stored, String::new(), None).into(), 0),
        (Closed::new(3, Some(Fault::new(ErrorCode::ShuttingDown, text("bye")))).into(), 1),
        (OpenSession::new(2, text("patrol"), 0, true, terms, vec!["old".into()]).into(), 1),
        (Subscribe::new(2, vec![selective], vec![text("old")]).into(), 1),
        (Subscribe::new(2, vec!["#/x".into()], Vec::new()).into(), 1),
        (stream(1, "$topics", None).into(), 1),
        (Publish::new(1, 0, 0, true, vec![envelope(passage)]).into(), 1),
        (Settle::new(2, 1, Vec::new()).into(), 1),
        (settle(0, Verdict::Ack).into(), 0),
        (Close::new(2, 0).into(), 1),
        (EndSession::new(2, text("patrol")).into(), 1),
        (Query::new(2, text("sessions"), Bytes::from_static(b"{}")).into(), 1),
        (Hello::new(0, String::new()).into(), 1),
    ]
}

async fn site() -> Site {
    let mut site = Site::new("password_file = 'passwords'\nusers.admin.role = 'admin'");
    site.add_users(&["admin"]).await;
    site.restart().await;
    site
}

fn bytes_of(frame: &impl Frame) -> BytesMut {
    let mut bytes = BytesMut::new();
    frame.encode(&mut bytes);
    bytes
}

fn line(side: char, frame: &(impl Frame + std::fmt::Debug)) -> String {
    let hex: String = bytes_of(frame).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{side} {hex} {}\n", format!("{frame:?}").split('(').next().unwrap())
}

/// A frame without what is drawn at random or worded for people.
fn gist(mut frame: BrokerFrame) -> BrokerFrame {
    match &mut frame {
        BrokerFrame::StreamOpened(opened) => opened.ticket = Ticket::new(0, 0),
        BrokerFrame::OpenStream(open) => (open.epoch, open.forwarder) = (0, open.forwarder.and(Some(0))),
        BrokerFrame::Receipts(receipts) => receipts.detail.clear(),
        BrokerFrame::Closed(Closed { fault: Some(fault), .. })
        | BrokerFrame::Subscribed(Subscribed { fault: Some(fault), .. })
        | BrokerFrame::Goodbye(fault) => fault.text.clear(),
        // Later builds may add fields.
        BrokerFrame::Answer(Answer { json, .. }) => {
            *json = serde_json::from_slice::<serde_json::Value>(json).unwrap()["sessions"].to_string().into();
        }
        // Decoding drops the marks of hops.
        BrokerFrame::Publish(publish) => publish.messages.iter_mut().for_each(|envelope| {
            envelope.message = Message::decode(envelope.message.clone()).unwrap().encode().unwrap();
        }),
        _ => {}
    }
    frame
}

/// Says what the client said, and expects what the broker answered. A channel's statements come by the clock.
async fn replay(recording: &str) {
    let site = site().await;
    let mut wire = Wire::silent(site.address()).await;
    for line in recording.lines() {
        let hex = line.split(' ').nth(1).unwrap();
        let bytes: Bytes =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        if line.starts_with('>') {
            assert_eq!(bytes_of(&ClientFrame::decode(bytes.slice(4..)).unwrap()), bytes, "{line}");
            wire.send_bytes(&bytes).await;
            continue;
        }
        let recorded = BrokerFrame::decode(bytes.slice(4..)).unwrap();
        assert_eq!(bytes_of(&recorded), bytes, "{line}");
        if !matches!(recorded, BrokerFrame::Statement(_)) {
            let heard = loop {
                match wire.next().await.unwrap() {
                    BrokerFrame::Statement(_) => {}
                    heard => break heard,
                }
            };
            assert_eq!(gist(heard), gist(recorded), "{line}");
        }
    }
    assert_eq!(wire.next().await, None);
}

#[tokio::test]
async fn a_conversation_of_version_1_goes_as_it_went() {
    replay(&fs::read_to_string(fixture("v1/conversation.txt")).unwrap()).await;
}

#[tokio::test]
async fn this_build_s_own_conversation_can_be_replayed() {
    let site = site().await;
    let (mut wire, mut recording) = (Wire::silent(site.address()).await, String::new());
    for (frame, mut answers) in script() {
        recording += &line('>', &frame);
        wire.send(frame).await;
        while answers > 0 {
            let heard = wire.next().await.unwrap_or_else(|| panic!("the broker hung up after\n{recording}"));
            answers -= usize::from(!matches!(heard, BrokerFrame::Statement(_)));
            recording += &line('<', &heard);
        }
    }
    new_fixture("conversation.txt").into_iter().for_each(|file| fs::write(file, &recording).unwrap());
    replay(&recording).await;
}
