//! A patrol subscribes to speeding vehicles, goes away, and finds them waiting when it returns.

use mq_client::{Client, DEFAULT_SERVER, Message, Result, Subscription};

#[tokio::main]
async fn main() -> Result<()> {
    run(&std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into())).await
}

pub(crate) async fn run(server: &str) -> Result<()> {
    let client = Client::connect(server).await?;
    let speeding = Subscription::from("road/+/speed").with_selector("speed > 120");
    client.session("patrol").subscribe(speeding).await?.close().await?;

    let topics = client.topics()?;
    for (plate, speed) in [("AB-123", 96), ("CD-456", 141)] {
        let reading = Message::new(plate).with_attribute("speed", speed);
        // The first is `shed`, since nobody wants it.
        println!("{plate}: {}", topics.publish_to("road/a7/speed", reading).await?);
    }

    let mut patrol = client.session("patrol").limit(1).await?;
    while let Some(delivery) = patrol.recv().await? {
        println!("stop {}", String::from_utf8_lossy(delivery.payload()));
        delivery.ack();
    }
    patrol.close().await?;
    // Otherwise it would go on gathering messages until it expired.
    client.end_session("patrol").await?;
    client.close().await
}
