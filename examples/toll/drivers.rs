//! The drivers: each has a session for the bills of its account, and is offline nearly all the time.
//!
//! The broker evicts by its own clock, so this part runs in real time.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mq_broker::Broker;
use mq_broker::status::SessionsStatus;
use mq_client::{Client, Error, Message};
use serde::Serialize;

use crate::failure::{Failure, patiently};

/// One driver in so many comes back for its bill.
const RETURNING: u64 = 10;
/// Drivers who are served at the same time, and so share the broker's syncs.
const AT_ONCE: usize = 250;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Drivers {
    pub(crate) count: u64,
    /// The sessions once every driver had gone offline, and had been idle for the window.
    pub(crate) idle: SessionsStatus,
    /// Those who came back, and those of them who got their own bill.
    pub(crate) returned: u64,
    pub(crate) billed: u64,
    /// The broker's last word on the sessions.
    pub(crate) sessions: SessionsStatus,
}

impl Drivers {
    /// Whether every bill either reached its driver or waits for it.
    pub(crate) fn is_accounted_for(&self) -> bool {
        let books = self.sessions.books;
        (books.accepted, books.acked, self.billed) == (self.count, self.returned, self.returned)
            && books.acked + books.depth == self.count
    }
}

pub(crate) async fn run(broker: &Broker, count: u64) -> Result<Drivers, Failure> {
    let client = Client::connect(broker.native_addr().expect("the broker was given a listener")).await?;
    let subscribing = stream::iter(0..count).map(|driver| subscribe(&client, driver));
    patiently("the drivers to subscribe", subscribing.buffer_unordered(AT_ONCE).try_collect::<()>()).await?;
    let idle =
        patiently("the idle sessions to leave RAM", sessions_when(broker, |all| all.ready == 0)).await?;

    patiently("the bills' receipts", bill(&client, count)).await?;
    let returned = count.div_ceil(RETURNING);
    let collecting = stream::iter(0..returned).map(|nth| collect(&client, nth * RETURNING));
    let billed: Vec<bool> = patiently("a bill", collecting.buffer_unordered(AT_ONCE).try_collect()).await?;
    client.close().await?;
    let handed_over = sessions_when(broker, |all| all.books.accepted >= count);
    let sessions = patiently("the bills to reach their sessions", handed_over).await?;
    let billed = billed.into_iter().map(u64::from).sum();
    Ok(Drivers { count, idle, returned, billed, sessions })
}

fn session(driver: u64) -> String {
    format!("driver-{driver}")
}

fn topic(driver: u64) -> String {
    format!("account/{driver}/bill")
}

async fn subscribe(client: &Client, driver: u64) -> Result<(), Failure> {
    Ok(client.session(&session(driver)).subscribe(topic(driver)).limit(0).await?.close().await?)
}

async fn bill(client: &Client, count: u64) -> Result<(), Failure> {
    let topics = client.topics()?;
    for driver in 0..count {
        topics.send(Message::new(driver.to_string()).with_topic(topic(driver))).await?;
    }
    Ok(topics.flush().await?)
}

/// Says whether the driver got its own bill.
async fn collect(client: &Client, driver: u64) -> Result<bool, Failure> {
    let mut session = client.session(&session(driver)).limit(1).await?;
    let bill = session.recv().await?.ok_or(Error::Closed)?;
    let is_own = *bill.payload() == driver.to_string();
    bill.ack();
    session.close().await?;
    Ok(is_own)
}

async fn sessions_when(
    broker: &Broker,
    is_reached: impl Fn(&SessionsStatus) -> bool,
) -> Result<SessionsStatus, Failure> {
    loop {
        let sessions = broker.status().await.managers.swap_remove(0).sessions;
        if is_reached(&sessions) {
            return Ok(sessions);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
