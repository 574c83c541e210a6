//! Publishes one message, and prints its receipt.

use mq_client::{Client, DEFAULT_SERVER, Result};

#[tokio::main]
async fn main() -> Result<()> {
    run(&std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into())).await
}

pub(crate) async fn run(server: &str) -> Result<()> {
    let client = Client::connect(server).await?;
    let tolls = client.publisher("tolls")?;
    let receipt = tolls.publish("lane 3, class 2").await?;
    println!("{receipt}");
    client.close().await
}
