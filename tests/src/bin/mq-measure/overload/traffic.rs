//! Stations that publish toll records and speed readings, and a centre that works on both, one at a time.

use std::thread;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};
use fastrand::Rng;
use mq_client::{Client, Consumer, Error, Message, Receipt};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{PAYLOAD_BYTES, Result};

const WORK: Duration = Duration::from_millis(1);
/// The share of the centre's capacity that toll records take.
const TOLL_LOAD: f64 = 1.0 / 3.0;
const TOP_SPEED: f64 = 160.0;
/// Each range's end, and what a speed in it is worth.
pub(super) const UTILITY: [(f64, f64); 4] = [(30.0, 0.05), (80.0, 0.2), (120.0, 0.5), (TOP_SPEED, 1.0)];

pub(super) fn utility(speed: f64) -> f64 {
    UTILITY.iter().find(|(end, _)| speed < *end).map_or(0.0, |(_, value)| *value)
}

/// The seconds that the centre takes for a message. A sleep is always longer than was asked for.
pub(super) fn service_seconds() -> f64 {
    let started = Instant::now();
    (0..500).for_each(|_| thread::sleep(WORK));
    started.elapsed().as_secs_f64() / 500.0
}

/// Times are seconds since the run began. Only a reading has a speed.
#[derive(Debug)]
pub(super) struct Sent {
    pub(super) at: f64,
    pub(super) speed: Option<f64>,
    /// None for a refusal.
    pub(super) receipt: Option<Receipt>,
}

#[derive(Debug)]
pub(super) struct Served {
    /// Its place among those sent.
    pub(super) number: usize,
    pub(super) weight: f64,
    pub(super) began: f64,
    pub(super) ended: f64,
}

/// Publishes Poisson traffic for each stage's seconds, at its multiple of the centre's capacity.
pub(super) async fn publish(
    client: &Client,
    stages: &[(f64, f64)],
    capacity: f64,
    start: Instant,
) -> Result<Vec<Sent>> {
    let (tolls, speeds) = (client.publisher("tolls")?, client.publisher("speeds")?);
    let (mut random, mut pending, mut at, mut end) = (Rng::with_seed(1), Vec::new(), 0.0, 0.0);
    for &(seconds, load) in stages {
        end += seconds;
        while at < end {
            let due = start + Duration::from_secs_f64(at);
            if Instant::now() < due {
                tokio::time::sleep_until(due.into()).await;
            }
            let mut payload = Vec::with_capacity(PAYLOAD_BYTES);
            payload.put_u64(pending.len() as u64);
            payload.resize(PAYLOAD_BYTES, 0);
            let speed = (random.f64() * load >= TOLL_LOAD).then(|| TOP_SPEED * random.f64());
            let receipt = match speed {
                Some(speed) => speeds.send(Message::new(payload).with_attribute("speed", speed)).await?,
                None => tolls.send(payload).await?,
            };
            pending.push((at, speed, receipt));
            at -= (1.0 - random.f64()).ln() / (load * capacity);
        }
    }
    let mut sent = Vec::with_capacity(pending.len());
    for (at, speed, receipt) in pending {
        let receipt = match receipt.await {
            Err(Error::Refused(_)) => None,
            receipt => Some(receipt?),
        };
        sent.push(Sent { at, speed, receipt });
    }
    Ok(sent)
}

/// Works until it is stopped. It blocks, and favours neither queue.
pub(super) fn serve(
    [mut tolls, mut speeds]: [Consumer; 2],
    start: Instant,
    stop: &CancellationToken,
) -> Result<Vec<Served>> {
    let mut served = Vec::new();
    while let Some(delivery) = Handle::current().block_on(async {
        tokio::select! {
            delivery = tolls.recv() => delivery,
            delivery = speeds.recv() => delivery,
            () = stop.cancelled() => Ok(None),
        }
    })? {
        let began = start.elapsed().as_secs_f64();
        thread::sleep(WORK);
        let (number, weight) = (delivery.payload().clone().try_get_u64()? as usize, delivery.weight().get());
        served.push(Served { number, weight, began, ended: start.elapsed().as_secs_f64() });
        delivery.ack();
    }
    Ok(served)
}
