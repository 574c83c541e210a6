//! The library, against stand-ins for a broker.

mod blocking;
mod connection;
mod consume;
mod formats;
#[path = "../mock/mod.rs"]
mod mock;
mod publish;
mod request;
mod resend;
mod session;
mod spool;

use std::time::Duration;

use mock::{Listener, Peer};
use mq_client::{Client, ClientBuilder};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Settings under which a lost connection is made again at once.
fn eager() -> ClientBuilder {
    Client::builder().reconnect_backoff(ms(1), ms(10)).connect_timeout(ms(60_000))
}

/// A connected client, and the broker's end for the test to play.
async fn scripted(settings: ClientBuilder) -> (Client, Peer, Listener) {
    let listener = Listener::new();
    let (client, peer) = tokio::join!(settings.connect(listener.address()), listener.accept());
    (client.unwrap(), peer, listener)
}
