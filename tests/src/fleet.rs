//! Many named sessions, each for one numbered vehicle.

use std::ops::Range;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mq_client::{Client, Message, SessionBuilder};

use crate::{Site, soon};

const CONNECTIONS: u64 = 4;
const AT_ONCE_ON_EACH: usize = 250;

/// The name of a vehicle's session.
pub fn vehicle(number: u64) -> String {
    format!("vehicle-{number}")
}

/// The topic of a vehicle's own messages.
pub fn orders(number: u64) -> String {
    format!("vehicle/{number}/orders")
}

/// Creates these vehicles' sessions with the given subscriptions and terms, and leaves them offline.
pub async fn enrol(site: &Site, numbers: Range<u64>, terms: impl Fn(SessionBuilder, u64) -> SessionBuilder) {
    let connection = async |index: u64| {
        let client = site.client().await;
        let create = async |number| {
            let session = soon(terms(client.session(&vehicle(number)), number).limit(0)).await;
            soon(session.expect("a new session").close()).await.expect("the session closes");
        };
        let share = numbers.clone().filter(|number| number % CONNECTIONS == index);
        stream::iter(share).for_each_concurrent(AT_ONCE_ON_EACH, &create).await;
    };
    join_all((0..CONNECTIONS).map(connection)).await;
}

/// Publishes these messages to their topics. All of them must be accepted.
pub async fn announce(client: &Client, messages: impl IntoIterator<Item = Message>) {
    let topics = client.topics().expect("a publisher");
    for message in messages {
        drop(topics.send(message).await.expect("room in the window"));
    }
    soon(topics.flush()).await.expect("every message is accepted");
}
