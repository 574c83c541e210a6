//! Each job at a usual size and at ten times that. Work that is quadratic would take a hundred times as long.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mq_tests::{Site, announce, drain, enrol, fill, numbered, orders, program, soon, take, vehicle};
use tokio::process::Command;

use crate::gauges::{MIB, Watch, mebibytes};
use crate::{PAYLOAD_BYTES, Result, allow_open_files};

/// Ten times the work, with room for the depth of trees and for caches that no longer hold everything.
const MOST_TIME: f64 = 15.0;
/// Of the RAM beyond an idle broker's. It leaves room for tables that have just doubled.
const MOST_MEMORY: f64 = 12.0;
/// A job whose data is on disk must stay within the manager's budget, and what the program itself takes.
const BUDGET: u64 = 64 * MIB;
const ALLOWANCE: u64 = 16 * MIB;
const PER_QUEUE: u64 = 100;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The jobs to run, unless it is all
    jobs: Vec<Job>,
    /// Multiplies both sizes of each job
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=10))]
    times: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Job {
    /// Declared queues with a route each: start, fill through topics, restart, drain
    Queues,
    /// The same with the queues filled in turns, so that no two of a queue's messages lie together
    Scattered,
    /// Connections, each of which publishes to one queue and competes for it
    Connections,
    /// Sessions: create, send each its own message and all a broadcast, restart, resume
    Sessions,
    /// Messages in one queue: fill, restart, drain
    Backlog,
    /// Rows of a trace, for `mq-size buffer`
    Trace,
}

/// What a job took of its program.
#[derive(Default)]
struct Cost {
    cpu: Duration,
    wall: Duration,
    peak_bytes: u64,
}

impl Cost {
    /// Starts the broker, and stops it once this is done. After a kill, only a small job would find its messages in RAM.
    async fn add_life(&mut self, site: &mut Site, work: impl AsyncFnOnce(&Site)) -> Result<()> {
        let (before, started, child) = (children_cpu()?, Instant::now(), site.spawn());
        let watch = Watch::start(child.id().ok_or("the broker ended")?);
        site.adopt(child).await;
        work(site).await;
        site.status_when(|_| true).await;
        self.peak_bytes = self.peak_bytes.max(watch.peak()?);
        site.stop().await;
        self.wall += started.elapsed();
        self.cpu += children_cpu()? - before;
        Ok(())
    }
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    allow_open_files()?;
    let mut idle = Cost::default();
    idle.add_life(&mut Site::new(""), async |_| {}).await?;
    println!("An idle broker takes {} MiB, which the last ratio leaves out.\n", mebibytes(idle.peak_bytes));
    println!(
        "| Job | Sizes | Time, s | Ratio | CPU time, s | Ratio | Peak RAM, MiB | Ratio |\n{}|",
        "|---".repeat(8)
    );
    let mut met = true;
    for &job in if flags.jobs.is_empty() { Job::value_variants() } else { &flags.jobs } {
        let (name, size) = match job {
            Job::Queues => ("Queues", 1_000),
            Job::Scattered => ("Scattered queues", 1_000),
            Job::Connections => ("Connections", 1_000),
            Job::Sessions => ("Sessions", 50_000),
            Job::Backlog => ("Backlog", 300_000),
            Job::Trace => ("Trace rows", 500_000),
        };
        let size = size * flags.times;
        let (usual, tenfold) = (measure(job, size).await?, measure(job, 10 * size).await?);
        let (wall, cpu) =
            (tenfold.wall.div_duration_f64(usual.wall), tenfold.cpu.div_duration_f64(usual.cpu));
        let idle_bytes = if job == Job::Trace { 0 } else { idle.peak_bytes };
        let [small, large] = [&usual, &tenfold].map(|cost| cost.peak_bytes.saturating_sub(idle_bytes) as f64);
        let memory = large / small;
        let is_on_disk = matches!(job, Job::Sessions | Job::Backlog);
        met &= wall.max(cpu) <= MOST_TIME && memory <= MOST_MEMORY;
        met &= !is_on_disk || tenfold.peak_bytes <= BUDGET + ALLOWANCE;
        println!(
            "| {name} | {size}, {} | {:.2}, {:.2} | {wall:.1} | {:.2}, {:.2} | {cpu:.1} | {}, {} | {memory:.1} |",
            10 * size,
            usual.wall.as_secs_f64(),
            tenfold.wall.as_secs_f64(),
            usual.cpu.as_secs_f64(),
            tenfold.cpu.as_secs_f64(),
            mebibytes(usual.peak_bytes),
            mebibytes(tenfold.peak_bytes)
        );
    }
    Ok(met)
}

async fn measure(job: Job, size: u64) -> Result<Cost> {
    match job {
        Job::Queues => queues(size, |number| number / PER_QUEUE).await,
        Job::Scattered => queues(size, |number| number % size).await,
        Job::Connections => connections(size).await,
        Job::Sessions => sessions(size).await,
        Job::Backlog => backlog(size).await,
        Job::Trace => trace(size).await,
    }
}

async fn queues(count: u64, queue_of: impl Fn(u64) -> u64) -> Result<Cost> {
    let tables: String = (0..count).map(|n| format!("queues.q{n}.topics = ['lane/{n}']\n")).collect();
    let mut site = Site::new(&format!("[managers.m]\nmax_queues = 'unlimited'\n{tables}"));
    let messages = (0..PER_QUEUE * count)
        .map(|n| numbered(n, PAYLOAD_BYTES).with_topic(format!("lane/{}", queue_of(n))));
    let mut cost = Cost::default();
    cost.add_life(&mut site, async |site| announce(&site.client().await, messages).await).await?;
    let drain_all = async |site: &Site| {
        let client = site.client().await;
        let drain_one = async |n| {
            let numbers = drain(&client, &format!("q{n}"), PER_QUEUE).await;
            assert!(numbers.is_sorted() && numbers.into_iter().all(|number| queue_of(number) == n));
        };
        stream::iter(0..count).for_each_concurrent(100, &drain_one).await;
    };
    cost.add_life(&mut site, drain_all).await?;
    Ok(cost)
}

async fn connections(count: u64) -> Result<Cost> {
    const EACH: u64 = 20;
    let work = async |site: &Site| {
        let attach = async |_| {
            let client =
                soon(site.builder().heartbeat(Duration::from_secs(60)).connect(site.address())).await;
            let client = client.expect("a connection");
            (soon(client.consumer("jobs").prefetch(1).limit(EACH)).await.expect("a consumer"), client)
        };
        let workers: Vec<_> = stream::iter(0..count).map(&attach).buffer_unordered(100).collect().await;
        let workers = workers.into_iter().map(|(mut consumer, client)| {
            tokio::spawn(async move {
                let publisher = client.publisher("jobs").expect("a publisher");
                for number in 0..EACH {
                    soon(publisher.publish(numbered(number, PAYLOAD_BYTES))).await.expect("a receipt");
                }
                take(&mut consumer, EACH).await;
                soon(consumer.close()).await.expect("durable verdicts");
            })
        });
        join_all(workers).await.into_iter().for_each(|worker| worker.expect("it ends well"));
    };
    let mut cost = Cost::default();
    cost.add_life(&mut Site::new("managers.m.queues.jobs.in_flight = 65536"), work).await?;
    Ok(cost)
}

async fn sessions(count: u64) -> Result<Cost> {
    let (mut site, mut cost) = (Site::new(&format!("managers.m.memory = '{BUDGET}B'")), Cost::default());
    let send = async |site: &Site| {
        enrol(site, 0..count, |session, n| session.subscribe(orders(n)).subscribe("all")).await;
        let own = (0..count).map(|n| numbered(n, 64).with_topic(orders(n)));
        announce(&site.client().await, own.chain([numbered(count, 64).with_topic("all")])).await;
        site.handed_over().await;
    };
    cost.add_life(&mut site, send).await?;
    let resume_all = async |site: &Site| {
        let client = site.client().await;
        let resume = async |n| {
            let mut session = soon(client.session(&vehicle(n)).limit(2)).await.expect("the session");
            assert_eq!(take(session.as_mut(), 2).await, [n, count]);
            soon(session.close()).await.expect("durable verdicts");
        };
        stream::iter(0..count).for_each_concurrent(500, &resume).await;
    };
    cost.add_life(&mut site, resume_all).await?;
    Ok(cost)
}

async fn backlog(count: u64) -> Result<Cost> {
    let (mut site, mut cost) = (Site::new(&format!("managers.m.memory = '{BUDGET}B'")), Cost::default());
    let message = |number| numbered(number, PAYLOAD_BYTES);
    cost.add_life(&mut site, async |site| fill(&site.client().await, "q", 0..count, message).await).await?;
    let drain_all =
        async |site: &Site| assert!(drain(&site.client().await, "q", count).await.into_iter().eq(0..count));
    cost.add_life(&mut site, drain_all).await?;
    Ok(cost)
}

async fn trace(rows: u64) -> Result<Cost> {
    let (folder, mut random, mut seconds) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1), 1.7e9);
    let row = |number| {
        seconds -= (1.0 - random.f64()).ln() / 333.0;
        format!("{seconds:.6},{}\n", number % 1000)
    };
    let file = folder.path().join("trace.csv");
    fs::write(&file, "time,lane\n".to_owned() + &(0..rows).map(row).collect::<String>())?;
    let mut command = Command::new(program("mq-size"));
    command.args(["buffer", "--service-time", "1ms", "--message-size", "512B", "--trace"]).arg(file);
    let (before, started) = (children_cpu()?, Instant::now());
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let watch = Watch::start(child.id().ok_or("mq-size ended")?);
    if !child.wait().await?.success() {
        return Err("mq-size failed".into());
    }
    Ok(Cost { cpu: children_cpu()? - before, wall: started.elapsed(), peak_bytes: watch.peak()? })
}

/// The CPU time of the children that have ended, which Linux states in hundredths of a second.
fn children_cpu() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
    Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<std::result::Result<u64, _>>()?))
}
