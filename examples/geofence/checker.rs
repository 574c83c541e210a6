//! The checking service. It has a process to itself, so that the memory measured is its own.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use mq_client::{Client, Consumer, Publisher};
use mq_sdo::{Builder, Container};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::crossing::{Crossing, DONE, READY};
use crate::event::{ENROLLED, Event, FINISHED};
use crate::failure::Failure;
use crate::meter::{Measured, Meter};
use crate::vehicle::Vehicle;

/// Enough new vehicles for the saves to form batches.
const ENROLLING_AT_ONCE: u64 = 256;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) server: SocketAddr,
    pub(crate) store: String,
    pub(crate) eviction: Eviction,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Eviction {
    Off,
    After(Duration),
    TargetDelay(Duration),
}

/// Reads a job from standard input, and writes what it measured to standard output.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn main() -> Result<(), Failure> {
    let measured = serve(serde_json::from_reader(io::stdin())?).await?;
    Ok(writeln!(io::stdout(), "{}", json!(measured))?)
}

async fn serve(job: Job) -> Result<Measured, Failure> {
    // Giving up ends this process if the one with the broker is killed.
    let client = Client::builder().name("checker").give_up_after(Duration::from_secs(10));
    let client = client.connect(job.server).await?;
    let mut checker = Checker { checks: client.consumer("checks").await?, topics: client.topics()? };
    let store = mq_sdo::store::at(&job.store)?;

    // Enrolment has a container of its own, with a cap. Under a window the whole fleet would be in RAM at once,
    // and the creations would count against the hit rate.
    if job.eviction != Eviction::Off {
        let newcomers = container().max_objects(ENROLLING_AT_ONCE).open(store.clone()).await?;
        checker.work_until(ENROLLED, &newcomers).await?;
        newcomers.close().await?;
    }
    let vehicles = match job.eviction {
        Eviction::Off => container(),
        Eviction::After(window) => container().idle_after(window),
        Eviction::TargetDelay(delay) => container().target_delay(delay),
    };
    let vehicles = vehicles.open(store).await?;
    if job.eviction == Eviction::Off {
        checker.work_until(ENROLLED, &vehicles).await?;
    }

    checker.topics.publish_to(READY, "").await?;
    let mut meter = Meter::start(&vehicles)?;
    tokio::select! {
        finished = checker.work_until(FINISHED, &vehicles) => finished?,
        failure = meter.keep_reading() => return Err(failure),
    }
    let measured = meter.finish()?;

    checker.topics.flush().await?;
    checker.topics.publish_to(DONE, "").await?;
    vehicles.close().await?;
    checker.checks.close().await?;
    client.close().await?;
    Ok(measured)
}

fn container() -> Builder<Vehicle> {
    Container::<Vehicle>::builder().on_release(|_, vehicle| vehicle.release()).on_restore(|_, vehicle| {
        vehicle.restore();
        Ok(())
    })
}

struct Checker {
    checks: Consumer,
    topics: Publisher,
}

impl Checker {
    async fn work_until(&mut self, last_topic: &str, vehicles: &Container<Vehicle>) -> Result<(), Failure> {
        loop {
            let delivery = self.checks.recv().await?.ok_or(mq_client::Error::Closed)?;
            let topic = delivery.message().topic.as_deref().unwrap_or_default();
            if topic == last_topic {
                delivery.ack();
                return Ok(());
            }
            let Some((number, event)) = Event::from_message(topic, delivery.payload()) else {
                delivery.reject("this is neither a position nor a fence");
                continue;
            };
            if let Some(crossing) = check(vehicles, number, event).await? {
                self.topics.send(crossing.to_message()).await?;
            }
            delivery.ack();
        }
    }
}

/// Nothing here knows whether the vehicle was in RAM or in the store.
async fn check(
    vehicles: &Container<Vehicle>,
    number: u32,
    event: Event,
) -> Result<Option<Crossing>, Failure> {
    let key = format!("vehicle-{number}");
    let mut vehicle = match event {
        Event::Enrolment(_) => vehicles.get_or_create(&key, Vehicle::default).await?,
        _ => vehicles.get(&key).await?.ok_or(Failure::Unenrolled(number))?,
    };
    match event {
        Event::Enrolment(fence) => {
            vehicle.set_fence(fence);
            vehicle.was_inside = None;
        }
        Event::Fence(fence) => vehicle.set_fence(fence),
        Event::Position(at, point) => {
            let is_inside = vehicle.is_inside(point);
            // Writing would mark the vehicle as unsaved, so it is done only for a change of side.
            if vehicle.was_inside != Some(is_inside) && vehicle.was_inside.replace(is_inside).is_some() {
                return Ok(Some(Crossing { at, vehicle: number, is_exit: !is_inside }));
            }
        }
    }
    Ok(None)
}
