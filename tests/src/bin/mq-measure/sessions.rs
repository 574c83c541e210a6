//! What a great many evicted sessions cost: in RAM, to resume, to restart with and to publish to.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use mq_client::{Client, Message};
use mq_mqtt::Qos;
use mq_tests::{Device, MQTT, Site, announce, enrol, hello, number_of, numbered, orders, soon, vehicle};

use crate::gauges::{Watch, mebibytes, memory_now, settled_disk};
use crate::{PAYLOAD_BYTES, Result};

const CONFIG: &str = "managers.main.sessions.idle_after = '1s'";
const TARGET_BYTES: u64 = 64;
const TARGET_RESUME: Duration = Duration::from_millis(5);
const TARGET_RESTART: Duration = Duration::from_secs(2);
const RESUMES: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The sessions to create, each with one subscription
    #[arg(default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(10..=2_000_000))]
    count: u64,
    /// Subscribe to vehicle/N/# in place of an exact topic
    #[arg(long)]
    wildcards: bool,
    /// Create and resume them as MQTT clients, each on a connection of its own
    #[arg(long)]
    mqtt: bool,
    /// The messages to publish to random sessions
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=2_000_000))]
    messages: u64,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    let filter = |number| if flags.wildcards { format!("vehicle/{number}/#") } else { orders(number) };
    println!("{} sessions, each with one subscription such as {}\n", flags.count, filter(17));
    let mut site = Site::start(&format!("{MQTT}{CONFIG}")).await;
    settled_disk(&site).await;
    let mut report = Report { count: flags.count, empty: memory_now(&site)?, met: true };
    println!("| What | Measured | Target |\n|---|---|---|");
    println!("| Anonymous RAM of the empty broker | {} MiB | |", mebibytes(report.empty));

    let (watch, started) = (Watch::start(site.pid()), Instant::now());
    match flags.mqtt {
        true => enrol_devices(&site, flags.count, filter).await,
        false => enrol(&site, 0..flags.count, |session, number| session.subscribe(filter(number))).await,
    }
    let (rate, peak) = (flags.count as f64 / started.elapsed().as_secs_f64(), mebibytes(watch.peak()?));
    println!("| Creating them | {rate:.0} a second, in at most {peak} MiB | |");
    report.memory("after creating them", &site).await?;
    report.disk("after creating them", site.disk_bytes());

    // No session is resumed twice, so that none is still in RAM or in a cache.
    let mut random = fastrand::Rng::with_seed(4);
    let mut numbers: Vec<u64> = (0..flags.count).collect();
    random.shuffle(&mut numbers);
    let (&[after_stop, after_kill], rest) = numbers.split_first_chunk().ok_or("too few sessions")?;
    let resumes = RESUMES.min(rest.len() / 2);
    let (empty, awaited) = rest[..2 * resumes].split_at(resumes);

    let client = site.client().await;
    announce(&client, awaited.iter().chain([&after_stop, &after_kill]).copied().map(order)).await;
    site.all_evicted().await;
    settled_disk(&site).await;
    let way = if flags.mqtt { Way::Mqtt(&site) } else { Way::Native(&client) };
    report.latency("until it is open", resume_each(way, empty, false).await?);
    report.latency("until its waiting message", resume_each(way, awaited, true).await?);
    report.memory("after the resumes", &site).await?;
    drop(client);

    site.stop().await;
    report.restart("a clean stop", serve_again(&mut site, after_stop, flags.mqtt).await?);
    report.memory("after a restart", &site).await?;

    let messages: Vec<Message> = (0..flags.messages).map(|_| order(random.u64(..flags.count))).collect();
    let (before, client) = (site.handed_over().await.books.accepted, site.client().await);
    let (watch, started) = (Watch::start(site.pid()), Instant::now());
    announce(&client, messages).await;
    let accepted = site.handed_over().await.books.accepted - before;
    let (rate, peak) = (accepted as f64 / started.elapsed().as_secs_f64(), mebibytes(watch.peak()?));
    if accepted != flags.messages {
        return Err(format!("the sessions took {accepted} of {} messages", flags.messages).into());
    }
    println!(
        "| Publishing to random ones, until handed over | {rate:.0} a second, in at most {peak} MiB | |"
    );
    report.memory("after that", &site).await?;

    // Killed at once, so that there is a log to replay.
    announce(&client, (0..flags.messages).map(|_| order(random.u64(..flags.count)))).await;
    site.handed_over().await;
    drop(client);
    site.kill().await;
    report.restart("SIGKILL under that load", serve_again(&mut site, after_kill, flags.mqtt).await?);
    site.all_evicted().await;
    report.disk(&format!("with {} messages of {PAYLOAD_BYTES} B", 2 * accepted), settled_disk(&site).await);
    site.stop().await;
    Ok(report.met)
}

fn order(number: u64) -> Message {
    numbered(number, PAYLOAD_BYTES).with_topic(orders(number))
}

async fn enrol_devices(site: &Site, count: u64, filter: impl Fn(u64) -> String) {
    let create = async |number| {
        let mut device = Device::connect(site, hello(&vehicle(number))).await;
        device.subscribe(&filter(number), Qos::AtLeastOnce).await;
        device.leave().await;
    };
    stream::iter(0..count).for_each_concurrent(200, &create).await;
}

/// How a session is reached.
#[derive(Clone, Copy)]
enum Way<'a> {
    Native(&'a Client),
    Mqtt(&'a Site),
}

async fn resume_each(way: Way<'_>, numbers: &[u64], has_message: bool) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for &number in numbers {
        let started = Instant::now();
        times.push(resume(way, number, has_message).await? - started);
    }
    Ok(times)
}

/// Gives the time at which the session was open, or had delivered the message that it has.
async fn resume(way: Way<'_>, number: u64, has_message: bool) -> Result<Instant> {
    match way {
        Way::Native(client) => resume_native(client, number, has_message).await,
        Way::Mqtt(site) => resume_device(site, number, has_message).await,
    }
}

async fn resume_device(site: &Site, number: u64, has_message: bool) -> Result<Instant> {
    let mut device = Device::connect(site, hello(&vehicle(number))).await;
    let found = device.take_numbers(has_message.into()).await;
    let served = Instant::now();
    if !device.welcome.session_present || found.iter().any(|&found| found != number) {
        return Err(format!("{} did not come back whole", vehicle(number)).into());
    }
    device.leave().await;
    Ok(served)
}

async fn resume_native(client: &Client, number: u64, has_message: bool) -> Result<Instant> {
    let mut session = soon(client.session(&vehicle(number)).limit(1)).await?;
    let delivery = if has_message { soon(session.recv()).await? } else { None };
    let served = Instant::now();
    let found = delivery.as_ref().map(|delivery| number_of(delivery.payload()));
    if !session.resumed() || found != has_message.then_some(number) {
        return Err(format!("{} did not come back whole", session.name()).into());
    }
    if let Some(delivery) = delivery {
        delivery.ack();
    }
    soon(session.close()).await?;
    Ok(served)
}

/// The time from spawning the broker until this session has its waiting message.
async fn serve_again(site: &mut Site, number: u64, is_mqtt: bool) -> Result<Duration> {
    let started = Instant::now();
    site.restart().await;
    let client = site.client().await;
    let way = if is_mqtt { Way::Mqtt(site) } else { Way::Native(&client) };
    Ok(resume(way, number, true).await? - started)
}

/// Prints the table's rows, and notes whether each meets its target.
struct Report {
    count: u64,
    /// The RAM of the broker before it had a session.
    empty: u64,
    met: bool,
}

impl Report {
    async fn memory(&mut self, when: &str, site: &Site) -> Result<()> {
        let found = site.all_evicted().await.count;
        if found != self.count {
            return Err(format!("{when}, there are {found} sessions").into());
        }
        settled_disk(site).await;
        let total = memory_now(site)?;
        let [each, added] =
            [total, total.saturating_sub(self.empty)].map(|bytes| bytes as f64 / self.count as f64);
        println!(
            "| Anonymous RAM {when} | {} MiB: {each:.1} B each, or {added:.1} B above the empty broker | {TARGET_BYTES} B each |",
            mebibytes(total)
        );
        self.met &= total <= TARGET_BYTES * self.count;
        Ok(())
    }

    fn disk(&self, when: &str, bytes: u64) {
        println!("| Disk {when} | {} MiB: {} B each | |", mebibytes(bytes), bytes / self.count);
    }

    fn latency(&mut self, until: &str, mut times: Vec<Duration>) {
        times.sort();
        let ranked = [50, 99, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
        let [p50, p99, max] = ranked.map(|time| time.as_secs_f64() * 1000.0);
        println!(
            "| Resuming one of {}, {until} | p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms | p99 under {TARGET_RESUME:?} |",
            times.len()
        );
        self.met &= ranked[1] < TARGET_RESUME;
    }

    fn restart(&mut self, after: &str, time: Duration) {
        println!("| Serving one again after {after} | {:.2} s | {TARGET_RESTART:?} |", time.as_secs_f64());
        self.met &= time <= TARGET_RESTART;
    }
}
