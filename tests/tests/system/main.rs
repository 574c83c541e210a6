//! The real programs, over real sockets and files.

mod clock;
mod crash;
mod damage;
mod delivery;
mod full_disk;
mod limits;
mod neighbours;
mod plan;
mod programs;
mod protocol;
mod resend;
mod space;
mod verdicts;

use mq_client::{Consumer, Delivery, Message};
use mq_tests::{numbered, soon};

fn small(number: u64) -> Message {
    numbered(number, 16)
}

fn passage(number: u64) -> Message {
    numbered(number, 512)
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
