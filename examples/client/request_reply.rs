//! Asks for a tariff on one connection, and answers on another.

use std::time::Duration;

use mq_client::{Client, DEFAULT_SERVER, Result};

#[tokio::main]
async fn main() -> Result<()> {
    run(&std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into())).await
}

pub(crate) async fn run(server: &str) -> Result<()> {
    tokio::try_join!(ask(server), answer(server))?;
    Ok(())
}

async fn ask(server: &str) -> Result<()> {
    let client = Client::connect(server).await?;
    let tariffs = client.requester("tariffs").await?;
    let reply = tariffs.request("class 2", Duration::from_secs(10)).await?;
    println!("class 2 pays {}", String::from_utf8_lossy(&reply.payload));
    client.close().await
}

async fn answer(server: &str) -> Result<()> {
    let client = Client::connect(server).await?;
    // A real service leaves out the limit.
    let mut requests = client.consumer("tariffs").limit(1).await?;
    while let Some(request) = requests.recv().await? {
        let tariff = if request.payload() == "class 2" { "4.50" } else { "9.00" };
        client.reply(request.message(), tariff).await?;
        request.ack();
    }
    requests.close().await?;
    client.close().await
}
