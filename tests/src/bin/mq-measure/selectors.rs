//! The publish rate with few selectors that differ only in a constant, and with many.

use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;
use mq_client::{Message, Subscription};
use mq_protocol::status::Status;
use mq_tests::{Site, announce, enrol};

use crate::{PAYLOAD_BYTES, Result, median};

const FEW: u64 = 100;
const FILTER: &str = "toll/+/passage";
const QUEUES: u64 = 4;
const STATIONS: u64 = 200;
/// The plates that no selector names begin here.
const UNWATCHED: u64 = 10_000_000;
const TARGET: f64 = 2.0;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The selectors to compare with 100
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(FEW..=1_000_000))]
    selectors: u64,
    /// Messages in each run
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1000..=2_000_000))]
    count: u64,
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=25))]
    runs: u8,
    /// Measure this case alone
    #[arg(long)]
    only: Option<Case>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Case {
    /// Routes in the configuration lead to a few queues, and every message matches one
    Queues,
    /// Each selector is an evicted session's, and 1% of the messages match one
    WatchList,
    /// Each selector is an evicted session's, and every message matches one
    Sessions,
}

/// Messages a second.
#[derive(Debug, Default)]
struct Rates {
    received: Vec<f64>,
    handed_over: Vec<f64>,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    println!(
        "{} persistent messages of {PAYLOAD_BYTES} B, median of {}, selectors such as {} on {FILTER}\n",
        flags.count,
        flags.runs,
        selector(17)
    );
    println!(
        "| Selectors lead to | Messages that match | Until | msg/s with {FEW} | With {} | Slower by |",
        flags.selectors
    );
    println!("|---|---|---|---|---|---|");
    let mut met = true;
    let row = |what: &str, until: &str, few: Vec<f64>, many: Vec<f64>| {
        let (few, many) = (median(few), median(many));
        println!("| {what} | {until} | {few:.0} | {many:.0} | {:.2}× |", few / many);
        few / many <= TARGET
    };
    for (case, what) in [
        (Case::Queues, format!("{QUEUES} queues | all")),
        (Case::WatchList, "an evicted session each | 1%".to_owned()),
        (Case::Sessions, "an evicted session each | all".to_owned()),
    ] {
        if flags.only.is_some_and(|only| only != case) {
            continue;
        }
        let [few, many] = compare(case, flags).await?;
        eprintln!("{case:?}: {few:.0?} against {many:.0?}");
        met &= row(&what, "the last receipt", few.received, many.received);
        met &= row(&what, "all are handed over", few.handed_over, many.handed_over);
    }
    Ok(met)
}

async fn compare(case: Case, flags: &Flags) -> Result<[Rates; 2]> {
    let mut sides = [Side::prepare(case, FEW).await, Side::prepare(case, flags.selectors).await];
    // In turns, so that a machine that slows down slows both.
    for run in 0..flags.runs {
        for side in &mut sides {
            side.measure(flags.count, &mut Rng::with_seed(run.into())).await?;
        }
    }
    Ok(sides.map(|side| side.rates))
}

fn plate(number: u64) -> String {
    format!("P-{number:08}")
}

fn selector(number: u64) -> String {
    format!("plate = '{}'", plate(number))
}

/// A broker with so many selectors. It runs only for its turn, so that its housekeeping cannot slow the other.
struct Side {
    case: Case,
    selectors: u64,
    site: Site,
    rates: Rates,
}

impl Side {
    async fn prepare(case: Case, selectors: u64) -> Self {
        let site = if case == Case::Queues {
            let queue = |index: u64| {
                let routes: String = (index..selectors)
                    .step_by(QUEUES as usize)
                    .map(|number| {
                        format!("{{ filter = '{FILTER}', selector = \"{}\" }},\n", selector(number))
                    })
                    .collect();
                format!("managers.main.queues.q{index}.topics = [\n{routes}]\n")
            };
            Site::new(&(0..QUEUES).map(queue).collect::<String>())
        } else {
            let mut site = Site::start("managers.main.sessions.idle_after = '1s'").await;
            let watching = |number| Subscription::from(FILTER).with_selector(selector(number));
            enrol(&site, 0..selectors, |session, number| session.subscribe(watching(number))).await;
            site.stop().await;
            site
        };
        Self { case, selectors, site, rates: Rates::default() }
    }

    async fn measure(&mut self, count: u64, random: &mut Rng) -> Result<()> {
        self.site.restart().await;
        let client = self.site.client().await;
        // A broker that has just started is not the one to measure.
        announce(&client, self.traffic(count / 10, random)).await;
        self.site.all_evicted().await;

        let (messages, before) = (self.traffic(count, random), taken(&self.site.status_when(|_| true).await));
        let started = Instant::now();
        announce(&client, messages).await;
        self.rates.received.push(count as f64 / started.elapsed().as_secs_f64());
        let status = self.site.status_when(|status| status.managers[0].topics.waiting == 0).await;
        self.rates.handed_over.push(count as f64 / started.elapsed().as_secs_f64());
        self.site.stop().await;

        let (taken, wanted) = (taken(&status) - before, count.div_ceil(self.matches_one_in()));
        if taken != wanted {
            return Err(format!("{wanted} messages matched, and {taken} arrived").into());
        }
        Ok(())
    }

    fn matches_one_in(&self) -> u64 {
        if self.case == Case::WatchList { 100 } else { 1 }
    }

    /// Made beforehand, so that the publisher's own work hides as little as it can.
    fn traffic(&self, count: u64, random: &mut Rng) -> Vec<Message> {
        let payload = Bytes::from(vec![7; PAYLOAD_BYTES]);
        let passage = |place: u64| {
            // The same draws on both sides, whatever the number of selectors.
            let (station, draw) = (random.u64(..STATIONS), random.u64(..UNWATCHED));
            let matches = place.is_multiple_of(self.matches_one_in());
            let number = if matches { draw % self.selectors } else { UNWATCHED + draw };
            Message::new(payload.clone())
                .with_topic(format!("toll/{station}/passage"))
                .with_attribute("plate", plate(number))
        };
        (0..count).map(passage).collect()
    }
}

/// The messages that the queues and the sessions have accepted.
fn taken(status: &Status) -> u64 {
    status.queues.iter().map(|queue| queue.books.accepted).sum::<u64>()
        + status.managers[0].sessions.books.accepted
}
