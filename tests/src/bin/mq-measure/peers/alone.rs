//! What WeirMQ is measured at by itself: coming back with a cold backlog, and doing nothing.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use mq_tests::anonymous_bytes;
use rustix::fs::{Advice, fadvise};
use tokio::time::timeout;

use super::contests::PERSISTENT;
use super::dialect::{Protocol, Role};
use super::line::{Endpoint, Line};
use super::load::{self, Outcome, Work};
use super::server::{Broker, Conditions, Server};
use crate::gauges::MIB;
use crate::{Result, median};

const BACKLOG: u64 = 3_000_000;
const PROBE_PERIOD: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_secs(120);
const IDLE_TIME: Duration = Duration::from_secs(10);

/// A figure, and the bound that it is to keep.
pub(super) struct Finding {
    pub(super) what: &'static str,
    pub(super) measured: String,
    pub(super) target: String,
    pub(super) is_met: bool,
}

/// One run's rates, its restart in seconds, and the latencies before and during its drain.
struct Backlog {
    live: f64,
    drain: f64,
    restart: f64,
    quiet: Probes,
    during: Probes,
}

/// The p99 of two other queues and of a bare timer, in µs.
struct Probes {
    memory: u64,
    persistent: u64,
    machine: u64,
}

async fn start() -> Result<Server> {
    Server::start(&Broker::WeirMq, PERSISTENT, Work::PLAIN.window, Conditions::default()).await
}

pub(super) async fn backlog(runs: u8, span: Duration) -> Result<Vec<Finding>> {
    let mut all = Vec::new();
    for _ in 0..runs {
        all.push(backlog_once(span).await?);
    }
    let middle = |figure: &dyn Fn(&Backlog) -> f64| median(all.iter().map(figure).collect());
    let (live, restart, drain) =
        (middle(&|run| run.live), middle(&|run| run.restart), middle(&|run| run.drain));
    let neighbour = |what, p99: fn(&Probes) -> u64| {
        let (quiet, during) = (middle(&|run| p99(&run.quiet) as f64), middle(&|run| p99(&run.during) as f64));
        Finding {
            what,
            measured: format!("{during:.0} µs, against {quiet:.0} µs before: {:.1}×", during / quiet),
            target: "at most 2×".to_owned(),
            is_met: during <= 2.0 * quiet,
        }
    };
    Ok(vec![
        Finding {
            what: "From a restart after SIGKILL, with 3,000,000 messages and a cold cache, to the first of them and a receipt",
            measured: format!("{restart:.2} s"),
            target: "1 s".to_owned(),
            is_met: restart <= 1.0,
        },
        Finding {
            what: "Draining them",
            measured: format!("{} a second", super::report::rounded(drain)),
            target: format!("the live rate, {}", super::report::rounded(live)),
            is_met: drain >= live,
        },
        neighbour("Meanwhile, a memory queue's p99 at 1,000 a second", |probes| probes.memory),
        neighbour("A persistent queue's", |probes| probes.persistent),
        Finding {
            target: String::new(),
            is_met: true,
            ..neighbour("The machine's own: how late a thread wakes that does nothing else", |probes| {
                probes.machine
            })
        },
    ])
}

async fn backlog_once(span: Duration) -> Result<Backlog> {
    let rate = |outcome: Outcome| outcome.messages as f64 / outcome.seconds;
    let live = load::run(&start().await?.endpoint, Work { span, ..Work::PLAIN }, &|| false).await?;

    let mut server = start().await?;
    let backlog = Endpoint { protocol: Protocol::Native("backlog"), ..server.endpoint.clone() };
    load::run(&backlog, Work { subscribers: 0, count: BACKLOG, span: LONG, ..Work::PLAIN }, &|| false)
        .await?;
    server.kill();
    uncache(&server.site.data_dir())?;
    let started = Instant::now();
    server.restart().await?;
    load::run(&server.endpoint, Work { count: 1, ..Work::PLAIN }, &|| false).await?;
    timeout(LONG, Line::open(&backlog, Role::Subscriber(0, 1)).await?.glimpse()).await??;
    let restart = started.elapsed().as_secs_f64();

    let (quiet, ()) = probing(&server.endpoint, async { tokio::time::sleep(span).await }).await?;
    let work = Work { publishers: 0, backlog: BACKLOG, span: LONG, ..Work::PLAIN };
    let (during, drain) = probing(&server.endpoint, load::run(&backlog, work, &|| false)).await?;
    Ok(Backlog { live: rate(live), drain: rate(drain?), restart, quiet, during })
}

/// The probes have threads of their own, or they would measure the generator.
async fn probing<T>(endpoint: &Endpoint, meanwhile: impl Future<Output = T>) -> Result<(Probes, T)> {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    IS_OVER.store(false, Relaxed);
    let [memory, persistent] =
        [Protocol::Native("memory"), PERSISTENT].map(|protocol| Endpoint { protocol, ..endpoint.clone() });
    let probes = thread::spawn(move || {
        let work = Work { period: Some(PROBE_PERIOD), span: LONG, ..Work::PLAIN };
        let probe = async |endpoint| load::run(endpoint, work, &|| IS_OVER.load(Relaxed)).await;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::try_join!(probe(&memory), probe(&persistent)) })
    });
    let timer = thread::spawn(|| lateness(&IS_OVER));
    let outcome = meanwhile.await;
    IS_OVER.store(true, Relaxed);
    let (memory, persistent) = probes.join().map_err(|_| "the probes panicked")??;
    let machine = timer.join().map_err(|_| "the timer panicked")?;
    Ok((Probes { memory: memory.p99_micros, persistent: persistent.p99_micros, machine }, outcome))
}

/// The p99 of how late a thread wakes, in µs. A host that rations its guests' time stops all of a machine at once.
fn lateness(is_over: &AtomicBool) -> u64 {
    let (mut due, mut micros) = (Instant::now(), Vec::new());
    while !is_over.load(Relaxed) {
        due += PROBE_PERIOD;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        micros.push(due.elapsed().as_micros() as u64);
    }
    micros.sort_unstable();
    micros.get(micros.len() * 99 / 100).copied().unwrap_or(0)
}

/// Takes a folder's files out of the system's cache.
fn uncache(path: &Path) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| uncache(&entry?.path()));
    }
    let file = File::open(path)?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

pub(super) async fn idle() -> Result<Vec<Finding>> {
    let server = start().await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = server.cpu_time();
    tokio::time::sleep(IDLE_TIME).await;
    let (after, before) = server.cpu_time().zip(before).ok_or("cannot read /proc")?;
    let percent =
        100.0 * after.checked_sub(before).ok_or("one of its threads has ended")?.div_duration_f64(IDLE_TIME);
    let bytes = server.pid().and_then(anonymous_bytes).ok_or("cannot read /proc")?;
    Ok(vec![Finding {
        what: "An idle broker's anonymous RAM, and its share of a core over 10 s",
        measured: format!("{:.1} MiB, {percent:.3}%", bytes as f64 / MIB as f64),
        target: "10 MiB, 0.1%".to_owned(),
        is_met: bytes < 10 * MIB && percent < 0.1,
    }])
}
