//! A message. Its three readers agree, and a hop changes nothing that a consumer sees.

#![no_main]

use std::time::Duration;

use mq_protocol::{Descriptor, Message, Summary, hop};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let message = Message::decode(data.to_vec().into());
    assert_eq!(Summary::of(data).ok(), Descriptor::of(data).ok().map(|own| own.summary()));
    assert_eq!(Summary::of(data).is_ok(), message.is_ok());
    let hopped = hop(data, 7, Duration::ZERO);
    let Ok(message) = message else { return };
    assert_eq!(Descriptor::of(data).unwrap().topic(), message.topic.as_deref());
    if let Ok(hopped) = hopped {
        assert_eq!(Message::decode(hopped).unwrap().encode(), message.encode());
    }
});
