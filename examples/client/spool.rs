//! Spools one message whether or not a broker is running, and forwards all that the spool holds if one is.

use std::path::Path;
use std::time::Duration;

use mq_client::{DEFAULT_SERVER, Result, Spool};

#[tokio::main]
async fn main() -> Result<()> {
    run("tolls-spool".as_ref(), &std::env::var("MQ_SERVER").unwrap_or(DEFAULT_SERVER.into())).await
}

pub(crate) async fn run(directory: &Path, server: &str) -> Result<()> {
    // Two passages a second, of up to 512 bytes, through three days without a broker.
    let settings = Spool::builder(directory).sized_for(2.0, 512, Duration::from_hours(72));
    let tolls = settings.open("tolls", server).await?;
    let spooled = tolls.publish("lane 3, class 2").await?;
    println!("{}", spooled.receipt());
    match tokio::time::timeout(Duration::from_secs(5), spooled.answer()).await {
        Ok(answer) => println!("{}", answer?),
        Err(_) => println!("{} held until the next run", tolls.status().accounts.held),
    }
    tolls.close().await
}
