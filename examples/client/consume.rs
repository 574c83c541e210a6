//! Prints and acknowledges the messages of a queue, until none has come for a second.

use std::time::Duration;

use mq_client::{Client, DEFAULT_SERVER, Result};
use tokio::time::timeout;

#[tokio::main]
async fn main() -> Result<()> {
    run(&std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into())).await
}

pub(crate) async fn run(server: &str) -> Result<()> {
    let client = Client::connect(server).await?;
    let mut tolls = client.consumer("tolls").await?;
    while let Some(delivery) = timeout(Duration::from_secs(1), tolls.recv()).await.unwrap_or(Ok(None))? {
        match str::from_utf8(delivery.payload()) {
            Ok(passage) => {
                println!("{passage}");
                delivery.ack();
            }
            // Another attempt would fail too, so it goes to the dead-letter queue with the reason.
            Err(error) => delivery.reject(error.to_string()),
        }
    }
    // Returns once the broker has made the verdicts durable.
    tolls.close().await?;
    client.close().await
}
