//! What MQTT clients cost in RAM: one that is away with a long backlog, and many that are connected and idle.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use mq_mqtt::{Connect, Qos, Reason, Version};
use mq_tests::{Device, MQTT, Site, hello, orders, packet, vehicle};

use crate::gauges::{Watch, mebibytes, memory_now, settled_disk};
use crate::{PAYLOAD_BYTES, Result, allow_open_files};

const BACKLOG: u64 = 300_000;
const IDLE: u64 = 10_000;
const TARGET_IDLE_BYTES: u64 = 8 << 10;

pub(crate) async fn run() -> Result<bool> {
    allow_open_files()?;
    println!("| What | Measured | Target |\n|---|--:|--:|");
    Ok(backlog().await? & idle(true).await? & idle(false).await?)
}

async fn backlog() -> Result<bool> {
    let mut site = Site::start(MQTT).await;
    let budget = site.status_when(|_| true).await.managers[0].memory_budget_bytes;
    let mut bus = Device::connect(&site, hello("bus")).await;
    bus.subscribe("orders", Qos::AtLeastOnce).await;
    bus.leave().await;

    let report = |what: &str, started: Instant, peak: u64| {
        let rate = BACKLOG as f64 / started.elapsed().as_secs_f64();
        println!("| {what} | {rate:.0} a second, in {} MiB | {} MiB |", mebibytes(peak), mebibytes(budget));
        peak <= budget
    };
    let (watch, started) = (Watch::start(site.pid()), Instant::now());
    let mut centre = Device::passing(&site, Version::V5).await;
    let reasons = centre.flood(|_| "orders".to_owned(), 0..BACKLOG, PAYLOAD_BYTES).await;
    if reasons != [Reason::SUCCESS; BACKLOG as usize] {
        return Err("a message was not accepted".into());
    }
    let filled =
        report(&format!("Publishing {BACKLOG} messages for an offline subscriber"), started, watch.peak()?);

    site.kill().await;
    let (started, broker) = (Instant::now(), site.spawn());
    let watch = Watch::start(broker.id().ok_or("the broker has ended")?);
    site.adopt(broker).await;
    let numbers = Device::connect(&site, hello("bus")).await.take_numbers(BACKLOG).await;
    if !numbers.into_iter().eq(0..BACKLOG) {
        return Err("the messages are not complete and in order".into());
    }
    Ok(report("Restarting after SIGKILL, and delivering them all in order", started, watch.peak()?) && filled)
}

/// Each client has a subscription, and has sent and received a message.
async fn idle(is_clean: bool) -> Result<bool> {
    let site = Site::start(MQTT).await;
    settled_disk(&site).await;
    let empty = memory_now(&site)?;
    let arrive = async |number| {
        let connect = Connect {
            version: Version::V311,
            clean_start: is_clean,
            keep_alive: 600,
            ..hello(&vehicle(number))
        };
        let mut device = Device::connect(&site, connect).await;
        device.subscribe(&orders(number), Qos::AtLeastOnce).await;
        device.publish(packet(&orders(number + IDLE), Qos::AtLeastOnce, vec![0; PAYLOAD_BYTES])).await;
        device
    };
    let mut devices: Vec<_> = stream::iter(0..IDLE).map(arrive).buffered(100).collect().await;
    let mut centre = Device::passing(&site, Version::V5).await;
    for (numbers, devices) in (0..).step_by(100).map(|first| first..first + 100).zip(devices.chunks_mut(100))
    {
        centre.flood(orders, numbers, PAYLOAD_BYTES).await;
        for device in devices {
            device.take_numbers(1).await;
        }
    }
    settled_disk(&site).await;
    let each = memory_now(&site)?.saturating_sub(empty) / IDLE;
    let kind = if is_clean { "clean" } else { "persistent" };
    println!("| Each of {IDLE} idle connections, with a {kind} session | {each} B | {TARGET_IDLE_BYTES} B |");
    Ok(each <= TARGET_IDLE_BYTES)
}
