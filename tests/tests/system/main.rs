//! The real programs, over real sockets and files.

mod audiences;
mod clock;
mod cluster;
mod connection_limits;
mod crash;
mod damage;
mod delivery;
mod eviction;
mod expiry;
mod formats;
mod forwarding;
mod full_disk;
mod limits;
mod mqtt;
mod neighbours;
mod operating;
mod plan;
mod programs;
mod protocol;
mod random_frames;
mod resend;
mod runs;
mod security;
mod session_limits;
mod session_programs;
mod sessions;
mod shedding;
mod space;
mod spool;
mod topics;
mod tracing;
mod verdicts;
mod window;

use mq_client::{Consumer, Delivery, Message, SessionBuilder};
use mq_tests::{numbered, soon};

/// Idle sessions leave RAM almost at once.
const SHORT_WINDOW: &str = "[managers.m]\nsessions.idle_after = '20ms'";

fn small(number: u64) -> Message {
    numbered(number, 16)
}

fn passage(number: u64) -> Message {
    numbered(number, 512)
}

/// Small numbered messages for one topic.
fn about(topic: &str, numbers: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Message> {
    numbers.into_iter().map(move |number| small(number).with_topic(topic))
}

/// Creates or changes a session, and leaves it offline.
async fn register(session: SessionBuilder) {
    soon(soon(session.limit(0)).await.unwrap().close()).await.unwrap();
}

async fn next(consumer: &mut Consumer) -> Delivery {
    soon(consumer.recv()).await.unwrap().unwrap()
}

#[track_caller]
fn assert_numbers(found: &[u64], expected: impl IntoIterator<Item = u64>) {
    let expected: Vec<u64> = expected.into_iter().collect();
    let differs = found.iter().zip(&expected).position(|(found, expected)| found != expected);
    assert_eq!(differs.map(|place| (place, found[place], expected[place])), None, "(place, found, expected)");
    assert_eq!(found.len(), expected.len());
}
