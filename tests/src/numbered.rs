//! Messages that carry their own number, so that loss, doubling and disorder all show.

use std::ops::Range;

use mq_client::{Client, Consumer, Message};

use crate::soon;

/// A message whose payload, of at least 8 bytes, repeats its number.
pub fn numbered(number: u64, bytes: usize) -> Message {
    let mut payload = number.to_le_bytes().repeat(bytes.div_ceil(8));
    payload.truncate(bytes);
    Message::new(payload)
}

/// The number of a payload, which must be whole.
pub fn number_of(payload: &[u8]) -> u64 {
    assert!(payload[8..] == payload[..payload.len() - 8], "the payload is torn");
    u64::from_le_bytes(*payload.first_chunk().expect("a numbered payload"))
}

/// Publishes these numbers, all of which must be accepted.
pub async fn fill(client: &Client, queue: &str, numbers: Range<u64>, message: impl Fn(u64) -> Message) {
    let publisher = client.publisher(queue).expect("a queue's name");
    for number in numbers {
        drop(publisher.send(message(number)).await.expect("room in the window"));
    }
    soon(publisher.flush()).await.expect("every message is accepted");
}

/// Takes and acknowledges so many numbered messages.
pub async fn drain(client: &Client, queue: &str, count: u64) -> Vec<u64> {
    let mut consumer = client.consumer(queue).prefetch(4096).limit(count).await.expect("a consumer");
    let numbers = take(&mut consumer, count).await;
    soon(consumer.close()).await.expect("the acknowledgements are durable");
    numbers
}

/// The same from a consumer or a session that stays open.
pub async fn take(consumer: &mut Consumer, count: u64) -> Vec<u64> {
    let mut numbers = Vec::new();
    for _ in 0..count {
        let delivery = soon(consumer.recv()).await.expect("no failure").expect("a delivery");
        numbers.push(number_of(delivery.payload()));
        delivery.ack();
    }
    numbers
}
