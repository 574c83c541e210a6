//! What [`crate::fuzzing`] needs of this module's insides.

use std::sync::LazyLock;
use std::time::Instant;

use bytes::Bytes;
use mq_mqtt::{decode_connect, decode_server, frame_length};
use mq_protocol::Address;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Closed, ConsumerOpened, SessionOpened, Subscribed};
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::guest::Guest;
use super::websocket::Unwrapper;
use super::{Door, Ending};
use crate::Config;

static DOOR: LazyLock<Door> = LazyLock::new(|| Door::new(&Config::new("data"), CancellationToken::new()));

pub(crate) fn websocket_frames(data: &[u8]) {
    let in_steps = |step: usize| {
        let (mut unwrapper, mut payload) = (Unwrapper::default(), Vec::new());
        for piece in data.to_vec().chunks_mut(step) {
            let kept = unwrapper.unwrap(piece);
            payload.extend_from_slice(&piece[..kept]);
        }
        (payload, unwrapper.ping, unwrapper.end)
    };
    let whole = in_steps(usize::MAX);
    assert!(whole.1.as_ref().is_none_or(|ping| ping.len() <= 125));
    assert!(whole == in_steps(1) && whole == in_steps(5));
}

pub(crate) fn conversation(data: &[u8]) {
    let (mut packets, now) = (packets(Bytes::copy_from_slice(data)), Instant::now());
    let connect = packets.next().and_then(|packet| decode_connect(packet).ok());
    let Some(guest) = connect.and_then(|connect| Guest::admit(connect, None, &DOOR).ok()) else { return };
    let (version, mut talk) = (guest.version, Conversation::begin(guest, &DOOR));
    let ending = loop {
        while let Some(frames) = talk.take_frames() {
            frames.into_iter().filter_map(grant).for_each(|answer| talk.hear(answer, now));
        }
        let Some(packet) = packets.next().filter(|_| talk.may_read()) else { break Ending::Gone };
        if let Err(ending) = talk.take([Ok((packet, None))], now) {
            break ending;
        }
    };
    for packet in self::packets(talk.end(&ending).into_bytes().freeze()) {
        decode_server(version, packet).expect("what it writes is sound");
    }
}

fn packets(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let length = frame_length(&bytes).ok()??;
        (length <= bytes.len()).then(|| bytes.split_to(length))
    })
}

/// The answer of a manager that grants everything.
fn grant(frame: ClientFrame) -> Option<BrokerFrame> {
    match frame {
        ClientFrame::OpenSession(open) => {
            Address::parse(&open.session).expect("a session's name is sound");
            Some(SessionOpened::new(open.handle, false, Vec::new()).into())
        }
        ClientFrame::OpenConsumer(open) => Some(ConsumerOpened::new(open.handle).into()),
        ClientFrame::EndSession(end) => Some(Closed::new(end.handle, None).into()),
        ClientFrame::Subscribe(change) => Some(Subscribed::new(change.handle, None).into()),
        _ => None,
    }
}
