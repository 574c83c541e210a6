//! Publishes three messages and takes them back, in a program without an async runtime.

use mq_client::blocking::Client;
use mq_client::{DEFAULT_SERVER, Result};

fn main() -> Result<()> {
    run(&std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into()))
}

pub(crate) fn run(server: &str) -> Result<()> {
    let client = Client::connect(server)?;
    let speeds = client.publisher("speeds")?;
    for speed in [87, 104, 92] {
        // Unlike `publish`, this does not wait for the receipt. `flush` waits for them all.
        speeds.send(format!("{speed} km/h"))?;
    }
    speeds.flush()?;

    let mut speeds = client.consumer("speeds").limit(3).open()?;
    while let Some(delivery) = speeds.recv()? {
        println!("{}", String::from_utf8_lossy(delivery.payload()));
        delivery.ack();
    }
    speeds.close()?;
    client.close()
}
