//! The centre: consumers that spend a simulated, exponential time on a passage and then acknowledge it.

use std::collections::VecDeque;
use std::net::SocketAddr;

use mq_client::{Client, Consumer, Error};

use crate::failure::Failure;
use crate::ledger::Ledger;
use crate::scenario::{self, QUEUE, SERVICE_SECONDS};

pub(crate) struct Centre {
    server: SocketAddr,
    desks: Vec<Desk>,
    random: fastrand::Rng,
    /// When the passages arrived on which no work has begun. No service may start before its arrival.
    arrivals: VecDeque<f64>,
    acked: u64,
}

/// A consumer, on a connection of its own.
struct Desk {
    client: Client,
    consumer: Consumer,
    /// When its latest service ends.
    free_at: f64,
    /// The arrival time of the passage in that service, until it is acknowledged.
    serving: Option<f64>,
}

impl Centre {
    pub(crate) fn new(server: SocketAddr, random: fastrand::Rng) -> Self {
        Self { server, desks: Vec::new(), random, arrivals: VecDeque::new(), acked: 0 }
    }

    pub(crate) fn acked(&self) -> u64 {
        self.acked
    }

    /// Whether every passage that arrived has been served.
    pub(crate) fn is_idle(&self) -> bool {
        self.arrivals.is_empty() && self.desks.iter().all(|desk| desk.serving.is_none())
    }

    /// Connects or disconnects consumers, until there are so many.
    pub(crate) async fn staff(&mut self, consumers: usize, now: f64) -> Result<(), Failure> {
        for desk in self.desks.split_off(consumers.min(self.desks.len())) {
            if let Some(unfinished) = desk.serving {
                self.arrivals.push_front(unfinished);
            }
            desk.consumer.close().await?;
            desk.client.close().await?;
        }
        while self.desks.len() < consumers {
            let client = Client::builder().name("centre").connect(self.server).await?;
            let consumer = client.consumer(QUEUE).await?;
            self.desks.push(Desk { client, consumer, free_at: now, serving: None });
        }
        Ok(())
    }

    /// Notes the new arrivals, and receives and acknowledges a passage for each service that ends by `until`.
    pub(crate) async fn serve(
        &mut self,
        arrivals: Vec<f64>,
        until: f64,
        ledger: &mut Ledger,
    ) -> Result<(), Failure> {
        self.arrivals.extend(arrivals);
        for _ in 0..self.finish_services(until) {
            // The broker decides which consumer holds the next passage.
            let waits = self.desks.iter_mut().map(|desk| Box::pin(desk.consumer.recv()));
            let (delivery, desk, _) = futures_util::future::select_all(waits).await;
            let delivery = delivery?.ok_or(Error::Closed)?;
            ledger.charge(desk, delivery.payload())?;
            delivery.ack();
            self.acked += 1;
        }
        Ok(())
    }

    /// Gives each arrival to the desk that is free first, and counts the services that end by `until`.
    fn finish_services(&mut self, until: f64) -> usize {
        let mut finished = 0;
        loop {
            let free = self.desks.iter_mut().filter(|desk| desk.free_at <= until);
            let free = free.filter(|desk| desk.serving.is_some() || !self.arrivals.is_empty());
            let Some(desk) = free.min_by(|a, b| a.free_at.total_cmp(&b.free_at)) else { return finished };
            finished += usize::from(desk.serving.is_some());
            desk.serving = self.arrivals.pop_front();
            if let Some(arrival) = desk.serving {
                desk.free_at =
                    desk.free_at.max(arrival) + scenario::exponential(&mut self.random, SERVICE_SECONDS);
            }
        }
    }
}
