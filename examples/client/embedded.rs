//! Runs a broker inside the program, on a free port, and shows that a message outlives its restart.

use std::error::Error;
use std::net::Ipv4Addr;

use mq_broker::{Broker, Config};
use mq_client::Client;

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    let data_dir = tempfile::tempdir()?;
    let config = Config::new(data_dir.path()).with_native((Ipv4Addr::LOCALHOST, 0));

    let broker = Broker::start(config.clone()).await?;
    let client = Client::connect(broker.native_addr().ok_or("no listener")?).await?;
    println!("{}", client.publisher("tolls")?.publish("lane 3, class 2").await?);
    client.close().await?;
    broker.stop().await?;

    let broker = Broker::start(config).await?;
    let depth = broker.status().await.queue("tolls").ok_or("the queue is gone")?.books.depth;
    println!("after a restart, tolls holds {depth} message");
    Ok(broker.stop().await?)
}
