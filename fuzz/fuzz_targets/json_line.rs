//! A message as a line of JSON. One that is read can be written, and read again.

#![no_main]

use mq_protocol::{Message, Weight, json};

fn line_of(message: Message) -> Vec<u8> {
    let mut line = Vec::new();
    json::write(&mut line, message, 1, Weight::ONE, None);
    line
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    json::scalar(&String::from_utf8_lossy(data));
    let Ok(message) = json::read(data, &Message::default()) else { return };
    let line = line_of(message);
    assert_eq!(line_of(json::read(&line, &Message::default()).unwrap()), line);
});
