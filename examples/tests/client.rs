//! The client examples, each against a broker of its own.

#![expect(dead_code, reason = "an example's `main` would look for a broker that the test did not start")]

#[path = "../client/blocking.rs"]
mod blocking;
#[path = "../client/consume.rs"]
mod consume;
#[path = "../client/embedded.rs"]
mod embedded;
#[path = "../client/publish.rs"]
mod publish;
#[path = "../client/request_reply.rs"]
mod request_reply;
#[path = "../client/spool.rs"]
mod spool;
#[path = "../client/subscribe.rs"]
mod subscribe;

use std::net::Ipv4Addr;

use mq_broker::status::Books;
use mq_broker::{Broker, Config};
use mq_client::Client;
use tempfile::TempDir;

struct Site {
    broker: Broker,
    server: String,
    _data_dir: TempDir,
}

impl Site {
    async fn start() -> Self {
        let data_dir = tempfile::tempdir().unwrap();
        let config = Config::new(data_dir.path()).with_native((Ipv4Addr::LOCALHOST, 0));
        let broker = Broker::start(config).await.unwrap();
        Self { server: broker.native_addr().unwrap().to_string(), broker, _data_dir: data_dir }
    }

    /// Stops the broker, and gives the queue's last books.
    async fn finish(self, queue: &str) -> Books {
        let books = self.broker.status().await.queue(queue).unwrap().books;
        self.broker.stop().await.unwrap();
        books
    }
}

#[tokio::test]
async fn consume_takes_what_publish_left_and_rejects_what_is_not_text() {
    let site = Site::start().await;
    publish::run(&site.server).await.unwrap();
    let client = Client::connect(&site.server).await.unwrap();
    client.publisher("tolls").unwrap().publish(vec![0xff]).await.unwrap();
    client.close().await.unwrap();

    consume::run(&site.server).await.unwrap();
    let books = site.finish("tolls").await;
    assert_eq!((books.accepted, books.acked, books.dead_lettered), (2, 1, 1));
}

#[tokio::test]
async fn subscribe_gets_only_what_its_selector_wants() {
    let site = Site::start().await;
    subscribe::run(&site.server).await.unwrap();
    let manager = site.broker.status().await.managers.remove(0);
    assert_eq!((manager.topics.published, manager.topics.unrouted), (2, 1));
    assert_eq!((manager.sessions.count, manager.sessions.books.acked), (0, 1));
    site.broker.stop().await.unwrap();
}

#[tokio::test]
async fn request_reply_gets_its_answer() {
    let site = Site::start().await;
    request_reply::run(&site.server).await.unwrap();
    let books = site.finish("tariffs").await;
    assert_eq!((books.accepted, books.acked), (1, 1));
}

#[tokio::test]
async fn blocking_takes_back_what_it_sent() {
    let site = Site::start().await;
    let server = site.server.clone();
    tokio::task::spawn_blocking(move || blocking::run(&server)).await.unwrap().unwrap();
    let books = site.finish("speeds").await;
    assert_eq!((books.accepted, books.acked), (3, 3));
}

#[tokio::test]
async fn spool_forwards_what_it_accepted() {
    let (site, folder) = (Site::start().await, tempfile::tempdir().unwrap());
    spool::run(folder.path(), &site.server).await.unwrap();
    assert_eq!(site.finish("tolls").await.accepted, 1);
}

#[test]
fn embedded_needs_no_other_broker() {
    embedded::main().unwrap();
}
