//! Toll records and speed readings share a centre that cannot keep up, in real time, under each way of dropping.

mod outcome;
mod traffic;

use std::time::{Duration, Instant};

use mq_protocol::status::Status;
use mq_tests::Site;
use tokio_util::sync::CancellationToken;

use self::outcome::Outcome;
use crate::Result;

const MAX_DELAY_SECONDS: f64 = 1.0;
const NORMAL_LOAD: f64 = 0.7;
const MIN_BUSY: f64 = 0.9;
const MIN_UTILITY: f64 = 0.95;
const MAX_RECOVERY_SECONDS: f64 = 2.0;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The length of each run
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(5..=120))]
    seconds: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Semantic,
    Random,
    DropOldest,
    RefuseNew,
}

impl Policy {
    fn name(self) -> &'static str {
        match self {
            Self::Semantic => "semantic",
            Self::Random => "random",
            Self::DropOldest => "drop-oldest",
            Self::RefuseNew => "refuse-new",
        }
    }

    fn sheds(self) -> bool {
        matches!(self, Self::Semantic | Self::Random)
    }

    fn config(self) -> String {
        let starts = [0.0].into_iter().chain(traffic::UTILITY.map(|(end, _)| end));
        let entry = |(from, (to, value))| format!("{{ from = {from}, to = {to}, value = {value} }}");
        let table = starts.zip(traffic::UTILITY).map(entry).collect::<Vec<_>>().join(", ");
        let shed = |keys: &str| format!("max_delay = '{MAX_DELAY_SECONDS}s', shed = {{ {keys} }}");
        let keys = match self {
            Self::Semantic => shed(&format!("policy = 'semantic', attribute = 'speed', utility = [{table}]")),
            Self::Random => shed("policy = 'random'"),
            Self::DropOldest => "when_full = 'drop-oldest'".to_owned(),
            Self::RefuseNew => "when_full = 'refuse'".to_owned(),
        };
        format!(
            "[managers.centre]
             queues.tolls = {{ storage = 'persistent' }}
             queues.speeds = {{ storage = 'memory', max_messages = 2000, {keys} }}
             pools.server.queues = ['tolls', 'speeds']"
        )
    }
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    let (seconds, capacity) = (f64::from(flags.seconds), traffic::service_seconds().recip());
    println!(
        "{seconds} s each; the centre can do {capacity:.0} a second, and toll records are a third of that\n"
    );
    println!(
        "| Load | Readings' policy | Tolls arrived | Busy | p99 delay: tolls | readings | Utility, of hindsight's | Weighted count | Books |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut met = true;
    for load in [2.0, 5.0] {
        for policy in [Policy::Semantic, Policy::Random, Policy::DropOldest, Policy::RefuseNew] {
            met &= row(load, policy, seconds, &play(policy, &[(seconds, load)], capacity).await?);
        }
    }
    println!();
    for policy in [Policy::Semantic, Policy::Random] {
        let calm = play(policy, &[(seconds, NORMAL_LOAD)], capacity).await?;
        let spike = play(policy, &[(5.0, 5.0), (5.0, NORMAL_LOAD)], capacity).await?;
        let (shed, recovery) = (calm.queues[1].books.shed, spike.last_shedding() - 5.0);
        println!(
            "{}: {shed} of {} shed at a load of {NORMAL_LOAD}; shedding ends {recovery:.2} s after a fall from 5 to that",
            policy.name(),
            calm.queues[1].books.accepted
        );
        met &= shed == 0 && (0.0..=MAX_RECOVERY_SECONDS).contains(&recovery);
    }
    Ok(met)
}

/// Prints a run, and says whether it meets the targets that its policy has.
fn row(load: f64, policy: Policy, seconds: f64, outcome: &Outcome) -> bool {
    let ((arrived, tolls), busy, [toll_delay, delay]) =
        (outcome.tolls(), outcome.busy(seconds), outcome.delays());
    let (utility, error, books_agree) =
        (outcome.share_of_hindsight(), outcome.count_error(), outcome.books_agree());
    let stated = outcome.queues[1].shedding.as_ref().and_then(|shedding| shedding.count_error);
    println!(
        "| {load}× | {} | {arrived} of {tolls} | {:.1}% | {toll_delay:.2} s | {delay:.2} s | {:.1}% | {:+.1}%{} | {} |",
        policy.name(),
        100.0 * busy,
        100.0 * utility,
        100.0 * error,
        stated.map(|stated| format!(", stated ±{:.1}%", 100.0 * stated)).unwrap_or_default(),
        if books_agree { "exact" } else { "WRONG" },
    );
    let own_target = match policy {
        Policy::Semantic => utility >= MIN_UTILITY,
        _ => stated.is_some_and(|stated| error.abs() <= stated),
    };
    arrived == tolls
        && books_agree
        && (!policy.sheds() || (own_target && busy >= MIN_BUSY && delay <= MAX_DELAY_SECONDS))
}

async fn play(policy: Policy, stages: &[(f64, f64)], capacity: f64) -> Result<Outcome> {
    let mut site = Site::start(&policy.config()).await;
    let (stations, centre, operator) = (site.client().await, site.client().await, site.client().await);
    let consumers = [centre.consumer("tolls").await?, centre.consumer("speeds").await?];
    let (start, stop) = (Instant::now(), CancellationToken::new());
    let stopped = stop.clone();
    let serving = tokio::task::spawn_blocking(move || traffic::serve(consumers, start, &stopped));
    let stop = stop.drop_guard();

    let mut last_active = 0.0;
    let watching = async {
        loop {
            let status = operator.status().await?;
            if status.managers[0].pools[0].shedding {
                last_active = start.elapsed().as_secs_f64();
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let sent = tokio::select! {
        sent = traffic::publish(&stations, stages, capacity, start) => sent,
        failure = watching => failure,
    }?;
    let is_drained = |status: &Status| status.queues.iter().all(|queue| queue.books.depth == 0);
    site.status_when(is_drained).await;
    let queues = [site.queue("tolls").await, site.queue("speeds").await];
    drop(stop);
    let served = serving.await??;
    site.stop().await;
    Ok(Outcome { sent, served, queues, last_active })
}
