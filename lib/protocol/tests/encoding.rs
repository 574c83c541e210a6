//! Messages and frames survive the wire, and nothing from the wire causes a panic.

use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use mq_protocol::frame::*;
use mq_protocol::*;
use proptest::prelude::*;
use tokio_util::codec::Decoder;

fn value() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1e300..1e300).prop_map(Value::Float),
        any::<String>().prop_map(Value::from),
        any::<Vec<u8>>().prop_map(Value::from),
    ]
}

prop_compose! {
    fn message()(
        (id, created, expiry) in any::<(Option<u128>, Option<u64>, Option<u64>)>(),
        (source, kind, reply_to) in any::<(Option<String>, Option<String>, Option<String>)>(),
        (transient, correlation_id, payload) in any::<(bool, Option<Vec<u8>>, Vec<u8>)>(),
        priority in 0..10u8,
        attributes in prop::collection::vec((any::<String>(), value()), 0..5),
    ) -> Message {
        let mut message = Message::new(payload).with_priority(Priority::new(priority).unwrap());
        message.created = created.map(|micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros));
        message.expiry = expiry.map(Duration::from_micros);
        message.correlation_id = correlation_id.map(Bytes::from);
        (message.id, message.transient) = (id, transient);
        (message.source, message.kind, message.reply_to) = (source, kind, reply_to);
        attributes.into_iter().for_each(|(name, value)| message.attributes.append(name, value));
        message
    }
}

fn bytes_of(frame: &impl Frame) -> BytesMut {
    let mut out = BytesMut::new();
    frame.encode(&mut out);
    out
}

fn subscriptions() -> Vec<Subscription> {
    vec!["fence/7".into(), Subscription::from("toll/+/passage").with_selector("speed > 120")]
}

fn client_frames() -> Vec<ClientFrame> {
    let verdicts = [Verdict::Ack, Verdict::Retry(Some(5)), Verdict::Reject("bad".into()), Verdict::Release];
    let progress = Progress::new(1, 300, 1);
    let terms = Terms::new(Some(u64::MAX), None, Some(1), Some(SessionWhenFull::DropNewest));
    vec![
        Hello::new(5000, "lane".into()).into(),
        Heartbeat.into(),
        OpenStream::new(
            1,
            "tolls".into(),
            "lane".into(),
            u64::MAX,
            progress,
            Some(Ticket::new(7, 8)),
            Some(9),
        )
        .into(),
        Publish::new(1, 2, 1, true, vec![Envelope::new("\x04\x00hi".into())]).into(),
        OpenConsumer::new(2, "tolls@centre".into(), 100).into(),
        Settle::new(2, 9, verdicts.map(|verdict| SettleRun::new(3, 4, verdict)).into()).into(),
        Close::new(1, 3).into(),
        Query::new(3, "status".into(), Bytes::new()).into(),
        OpenSession::new(4, "van-7@centre".into(), 10, true, terms, subscriptions()).into(),
        Subscribe::new(4, subscriptions(), vec!["old/#".into()]).into(),
        EndSession::new(5, "van-7".into()).into(),
    ]
}

fn broker_frames() -> Vec<BrokerFrame> {
    let outcomes = [Outcome::Accepted(Receipt::Stored), Outcome::Refused(ErrorCode::Other(999))];
    let fault = Fault::new(ErrorCode::QueueFull, "full".into());
    vec![
        Welcome::new(1, 5000, 1 << 20).into(),
        Heartbeat.into(),
        StreamOpened::new(1, Ticket::new(7, 8), Continuity::Gap).into(),
        Receipts::new(1, 0, outcomes.map(|outcome| OutcomeRun::new(2, outcome)).into(), "why".into(), None)
            .into(),
        ConsumerOpened::new(2).into(),
        Deliver::new(2, 0, vec![Delivery::new(1, Envelope::new("\x04\x00hi".into()))]).into(),
        Closed::new(2, Some(fault.clone())).into(),
        Answer::new(3, false, "{}".into()).into(),
        Resend::new(1, 4, Some(9000)).into(),
        SessionOpened::new(4, true, subscriptions()).into(),
        Subscribed::new(4, Some(fault.clone())).into(),
        fault.into(),
    ]
}

fn survives_arriving_a_byte_at_a_time<F: Frame + PartialEq + std::fmt::Debug>(frames: Vec<F>) {
    let (mut codec, mut buffer, mut decoded) = (Codec::<F>::new(), BytesMut::new(), Vec::new());
    for byte in frames.iter().flat_map(bytes_of) {
        buffer.extend([byte]);
        decoded.extend(codec.decode(&mut buffer).unwrap());
    }
    assert_eq!(decoded, frames);
}

#[test]
fn every_frame_survives_the_wire() {
    survives_arriving_a_byte_at_a_time(client_frames());
    survives_arriving_a_byte_at_a_time(broker_frames());
}

#[test]
fn the_wire_format_is_the_documented_one() {
    let hello = ClientFrame::from(Hello::new(5000, "a".into()));
    assert_eq!(&bytes_of(&hello)[..], b"\x0b\0\0\0\x01WEIR\x01\x01\x88\x27\x01a");
    let message = Message::new("hi").with_attribute("n", true).encode().unwrap();
    assert_eq!(&message[..], b"\x04\x05\x10\x03\x01n\x01hi");
    let publish = ClientFrame::from(Publish::new(1, 0, 0, false, vec![Envelope::new(message)]));
    assert_eq!(&bytes_of(&publish)[..], b"\x11\0\0\0\x04\x01\0\0\0\x01\0\x09\x04\x05\x10\x03\x01n\x01hi");
    let terms = Terms::new(Some(5), None, None, Some(SessionWhenFull::DropNewest));
    let open = ClientFrame::from(OpenSession::new(2, "s".into(), 3, false, terms, vec!["#".into()]));
    assert_eq!(&bytes_of(&open)[..], b"\x10\0\0\0\x09\x02\x01s\x03\0\x01\x05\0\0\x01\x01\x01\x01#\0");
}

#[test]
fn a_frame_cut_short_is_an_error() {
    for frame in client_frames() {
        let body = bytes_of(&frame).split_off(4).freeze();
        (0..body.len()).for_each(|len| assert!(ClientFrame::decode(body.slice(..len)).is_err()));
    }
    let error = ClientFrame::decode(Bytes::from_static(b"\x05\x01\x09to")).unwrap_err();
    assert_eq!(error.to_string(), "OpenConsumer.queue: the bytes end before the field does");
}

#[test]
fn extensions_of_later_versions_are_skipped() {
    for frame in broker_frames() {
        let mut body = bytes_of(&frame).split_off(4);
        body.extend(b"\x63\x03new");
        assert_eq!(BrokerFrame::decode(body.freeze()).unwrap(), frame);
    }
}

#[test]
fn a_descriptor_field_of_a_later_version_is_passed_on() {
    let encoded = Bytes::from_static(b"\x04\x05\x63\x03newhi");
    assert_eq!(Message::decode(encoded.clone()).unwrap().encode().unwrap(), encoded);
}

#[test]
fn a_long_frame_is_refused_on_its_length_alone() {
    let mut buffer = BytesMut::from(&u32::MAX.to_le_bytes()[..]);
    let error = Codec::<ClientFrame>::new().decode(&mut buffer).unwrap_err();
    assert!(matches!(error, CodecError::TooLarge { bytes: u32::MAX, limit: MAX_HANDSHAKE_BYTES, .. }));
    assert!(buffer.capacity() < 100);
}

#[test]
fn a_long_descriptor_is_refused() {
    let message = Message::new("").with_attribute("photo", vec![0; MAX_DESCRIPTOR_BYTES]);
    assert!(message.encode().unwrap_err().to_string().contains("move large values to the payload"));
}

#[test]
fn addresses_name_a_queue_and_perhaps_a_manager() {
    let address = Address::parse("~réponse/7@centre").unwrap();
    assert_eq!(
        (address.queue, address.manager, address.is_temporary()),
        ("~réponse/7", Some("centre"), true)
    );
    for bad in ["", "~", "a@", "@b", "a@b@c", "a b", "a\n", &"x".repeat(129)] {
        assert!(Address::parse(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn the_topics_have_an_address_that_no_queue_can_take() {
    assert!(Address::parse(TOPICS).unwrap().is_topics());
    assert!(Address::parse("$topics@centre").unwrap().is_topics());
    assert!(!Address::parse("topics").unwrap().is_topics());
    for bad in ["~$topics", "$topic", "$topics/a", "$topics@", "a@$topics"] {
        assert!(Address::parse(bad).is_err(), "{bad:?}");
    }
    assert!(check_name(TOPICS).is_err());
}

#[test]
fn a_fault_cannot_steer_a_terminal() {
    assert_eq!(Fault::new(ErrorCode::BadName, "a\x1b[2J\n".into()).to_string(), r"bad-name: a\u{1b}[2J\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_message_survives_the_wire(message in message()) {
        let encoded = message.encode().unwrap();
        let summary = Summary::of(&encoded).unwrap();
        prop_assert_eq!((summary.priority, summary.expiry), (message.priority, message.expiry));
        prop_assert_eq!(summary.payload_bytes, message.payload.len());
        prop_assert_eq!(Message::decode(encoded).unwrap(), message);
    }

    #[test]
    fn what_a_broker_accepts_a_consumer_can_read(message in message(), at: prop::sample::Index, byte: u8) {
        let mut encoded = message.encode().unwrap().to_vec();
        *at.get_mut(&mut encoded) = byte;
        prop_assert_eq!(Summary::of(&encoded).is_ok(), Message::decode(encoded.into()).is_ok());
    }

    #[test]
    fn a_mangled_frame_is_an_error_or_another_frame(
        frame in prop::sample::select(client_frames()), at: prop::sample::Index, byte: u8,
    ) {
        let mut body = bytes_of(&frame).split_off(4);
        *at.get_mut(&mut body) = byte;
        if let Ok(other) = ClientFrame::decode(body.freeze()) {
            prop_assert_eq!(ClientFrame::decode(bytes_of(&other).split_off(4).freeze()).unwrap(), other);
        }
    }
}

#[test]
fn a_weight_travels_in_its_envelope_and_must_be_at_least_one() {
    let envelope = Envelope::new("\x04\x00hi".into()).with_weight(Weight::new(2.5));
    let frame = ClientFrame::from(Publish::new(1, 0, 0, false, vec![envelope]));
    let mut bytes = bytes_of(&frame);
    let decode = |mut bytes| Codec::<ClientFrame>::new().decode(&mut bytes);
    assert_eq!(decode(bytes.clone()).unwrap(), Some(frame));

    let at = bytes.windows(7).position(|field| field == b"\x06\x01\x04\x00\x00\x20\x40").unwrap() + 3;
    for bad in [0.5, -2.0, f32::NAN, f32::INFINITY] {
        bytes[at..at + 4].copy_from_slice(&bad.to_le_bytes());
        assert!(decode(bytes.clone()).unwrap_err().to_string().contains("at least 1"));
    }
}
