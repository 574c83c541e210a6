//! Rush hour: radars flood the centre with speed readings, while toll records keep coming.
//!
//! The broker sheds by what it measures, so this part runs in real time.

use std::time::{Duration, Instant};

use mq_broker::Broker;
use mq_broker::status::{Books, QueueStatus};
use mq_client::{Client, Consumer, Error, Message};
use serde::Serialize;

use crate::failure::{Failure, patiently};
use crate::ledger::Ledger;
use crate::scenario::{self, LANES_PER_STATION, QUEUE, SERVICE_SECONDS, STATIONS};

const SPEEDS: &str = "speeds";
pub(crate) const READINGS_PER_SECOND: f64 = 2000.0;
pub(crate) const SPEED_LIMIT: u32 = 120;
/// Speeds are spread evenly up to this.
const TOP_SPEED: u32 = 140;
/// The centre may owe this much work before it waits, since the runtime's timer is coarser than a service.
const SLACK: Duration = Duration::from_millis(2);

#[derive(Debug, Default, Serialize)]
pub(crate) struct Rush {
    pub(crate) seconds: f64,
    pub(crate) passages: u64,
    pub(crate) readings: Counts,
    /// Those at or over the speed limit.
    pub(crate) speeding: Counts,
    /// The pool's load and the plan in force, as the status had them at the end of the rush.
    pub(crate) load: f64,
    pub(crate) plan: String,
    /// The broker's last word on the readings.
    pub(crate) queue: QueueStatus,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Counts {
    pub(crate) sent: u64,
    pub(crate) arrived: u64,
}

impl Rush {
    /// Whether every reading either arrived or is counted as shed.
    pub(crate) fn is_accounted_for(&self) -> bool {
        let Books { accepted, acked, shed, .. } = self.queue.books;
        (accepted, acked, acked + shed) == (self.readings.sent, self.readings.arrived, self.readings.sent)
    }
}

pub(crate) async fn run(
    broker: &Broker,
    seconds: f64,
    mut random: fastrand::Rng,
    ledger: &mut Ledger,
) -> Result<Rush, Failure> {
    let server = broker.native_addr().expect("the broker was given a listener");
    let (road, centre) = (Client::connect(server).await?, Client::connect(server).await?);
    let mut consumers = [centre.consumer(QUEUE).await?, centre.consumer(SPEEDS).await?];
    let (mut rush, mut arrived) = (Rush { seconds, ..Rush::default() }, Arrived::default());
    let service_times = random.fork();
    let publishing = async {
        publish(&road, &mut rush, &mut random, ledger).await?;
        let status = broker.status().await;
        rush.load = status.managers[0].pools.first().map_or(0.0, |pool| pool.load);
        rush.plan = status.queue(SPEEDS).and_then(|queue| queue.shedding.clone()).unwrap_or_default().plan;
        patiently("the centre to catch up", drained(broker)).await
    };
    rush.queue = tokio::select! {
        queue = publishing => queue,
        failure = serve(&mut consumers, service_times, &mut arrived) => failure.and(Err(Error::Closed.into())),
    }?;
    arrived.passages.iter().try_for_each(|payload| ledger.charge(0, payload))?;
    (rush.readings.arrived, rush.speeding.arrived) = (arrived.readings, arrived.speeding);
    tokio::try_join!(road.close(), centre.close())?;
    Ok(rush)
}

async fn publish(
    road: &Client,
    rush: &mut Rush,
    random: &mut fastrand::Rng,
    ledger: &mut Ledger,
) -> Result<(), Failure> {
    let (tolls, speeds) = (road.publisher(QUEUE)?, road.publisher(SPEEDS)?);
    let (start, rate, mut at) = (Instant::now(), scenario::rate(STATIONS) + READINGS_PER_SECOND, 0.0);
    while at < rush.seconds {
        let due = start + Duration::from_secs_f64(at);
        if Instant::now() < due {
            tokio::time::sleep_until(due.into()).await;
        }
        if random.f64() * rate < READINGS_PER_SECOND {
            let speed = random.u32(..TOP_SPEED);
            drop(
                speeds
                    .send(Message::new(speed.to_be_bytes().to_vec()).with_attribute("speed", speed))
                    .await?,
            );
            rush.readings.sent += 1;
            rush.speeding.sent += u64::from(speed >= SPEED_LIMIT);
        } else {
            drop(tolls.send(ledger.issue(random.usize(..STATIONS * LANES_PER_STATION)).encode()).await?);
            rush.passages += 1;
        }
        at += scenario::exponential(random, rate.recip());
    }
    patiently("the last receipts", async { Ok(tokio::try_join!(tolls.flush(), speeds.flush()).map(drop)?) })
        .await
}

#[derive(Default)]
struct Arrived {
    passages: Vec<Vec<u8>>,
    readings: u64,
    speeding: u64,
}

/// One desk works on both queues, and favours neither.
async fn serve(
    [tolls, speeds]: &mut [Consumer; 2],
    mut random: fastrand::Rng,
    arrived: &mut Arrived,
) -> Result<(), Failure> {
    let mut free_at = Instant::now();
    loop {
        let (delivery, is_passage) = tokio::select! {
            delivery = tolls.recv() => (delivery?, true),
            delivery = speeds.recv() => (delivery?, false),
        };
        let Some(delivery) = delivery else { return Ok(()) };
        let work = Duration::from_secs_f64(scenario::exponential(&mut random, SERVICE_SECONDS));
        free_at = free_at.max(Instant::now() - SLACK) + work;
        if Instant::now() < free_at {
            tokio::time::sleep_until(free_at.into()).await;
        }
        if is_passage {
            arrived.passages.push(delivery.payload().to_vec());
        } else {
            let speed = delivery.payload().first_chunk().ok_or(Failure::Garbled)?;
            arrived.readings += 1;
            arrived.speeding += u64::from(u32::from_be_bytes(*speed) >= SPEED_LIMIT);
        }
        delivery.ack();
    }
}

/// The readings' queue, once the centre has nothing left to do.
async fn drained(broker: &Broker) -> Result<QueueStatus, Failure> {
    loop {
        let status = broker.status().await;
        if status.queues.iter().all(|queue| queue.books.depth == 0) {
            return status
                .queue(SPEEDS)
                .cloned()
                .ok_or_else(|| Failure::Plan(format!("there is no queue {SPEEDS}")));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
