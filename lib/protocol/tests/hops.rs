//! A message that is passed on keeps all that it had, and never passes the same queue twice.

use std::time::Duration;

use mq_protocol::{HopError, Message, hop};

#[test]
fn a_hop_takes_the_wait_off_the_expiry_and_changes_nothing_else() {
    let message = Message::new("passage").with_expiry(Duration::from_secs(60)).with_attribute("lane", 3);
    let once = hop(&message.encode().unwrap(), 1, Duration::from_secs(15)).unwrap();
    let twice = hop(&once, 2, Duration::from_secs(5)).unwrap();
    assert_eq!(Message::decode(twice).unwrap(), message.with_expiry(Duration::from_secs(40)));
}

#[test]
fn a_message_that_comes_back_is_a_loop_until_it_is_published_again() {
    let pass = |encoded: &[u8], mark| hop(encoded, mark, Duration::ZERO);
    let back = pass(&pass(&Message::new("passage").encode().unwrap(), 1).unwrap(), 2).unwrap();
    assert_eq!(pass(&back, 1), Err(HopError::Loop));
    assert!(pass(&Message::decode(back).unwrap().encode().unwrap(), 1).is_ok());
}

#[test]
fn a_full_descriptor_takes_no_mark() {
    let full = Message::new("").with_source("s".repeat(65_530)).encode().unwrap();
    assert_eq!(hop(&full, 1, Duration::ZERO), Err(HopError::NoRoom));
}
