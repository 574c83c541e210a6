//! The crash simulator. It drives the real manager, log, store and outbox on one thread, over a disk, a network
//! and clocks that misbehave, and holds all that happens against a model. A seed decides everything.
//!
//! `docs/testing.md` says how to run it.

#[cfg(feature = "cluster")]
mod cluster;
mod consumer;
mod forwarding;
mod injury;
mod model;
mod mqtt;
mod network;
mod node;
mod office;
mod overload;
mod scenario;
mod sender;
mod site;
mod tally;
mod topics;
mod wires;
mod world;

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use mq_log::disk::Lie;
use parking_lot::Mutex;

use self::forwarding::Chain;
use self::mqtt::Fleet;
use self::node::Sabotage;
use self::office::Office;
use self::tally::{CLUSTER_EVENTS, EVENTS, Tally};
use self::world::World;

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Tally {
    let mut tally = match Kind::of(seed) {
        Kind::World => World::new(seed, sabotage).run(),
        Kind::Chain => Chain::new(seed, sabotage).run(),
        Kind::Fleet => Fleet::new(seed, sabotage).run(),
        Kind::Office => Office::new(seed, sabotage).run(),
        #[cfg(feature = "cluster")]
        Kind::Centre => cluster::Centre::new(seed, sabotage == Some(Sabotage::ForgottenTurns)).run(),
    };
    tally.note("seeds");
    tally
}

/// What a seed simulates.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// One broker with many native clients.
    World,
    /// Three brokers with channels.
    Chain,
    /// One broker with MQTT clients.
    Fleet,
    /// One broker with an operator.
    Office,
    /// Three gateways on one cluster.
    #[cfg(feature = "cluster")]
    Centre,
}

impl Kind {
    fn of(seed: u64) -> Self {
        match seed % 16 {
            3 | 7 | 11 | 15 => Self::Chain,
            5 | 13 => Self::Fleet,
            9 => Self::Office,
            #[cfg(feature = "cluster")]
            1 | 14 => Self::Centre,
            _ => Self::World,
        }
    }

    fn seeds(self) -> impl Iterator<Item = u64> {
        (0..300).filter(move |&seed| Self::of(seed) == self)
    }
}

fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<Tally, String> {
    catch_unwind(|| simulate(seed, sabotage)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or("a panic").to_owned()
    })
}

/// Runs seeds from `first` on every core, for as long as `goes_on` says so of the next one and the tally.
fn run_many(first: u64, goes_on: impl Fn(u64, &Tally) -> bool + Sync) -> Tally {
    let (next, total, failures) =
        (AtomicU64::new(first), Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && failures.lock().len() < 10
            && goes_on(seed, &total.lock())
        {
            match run(seed, None) {
                Ok(tally) => total.lock().add(&tally),
                Err(why) => {
                    eprintln!("seed {seed} failed");
                    failures.lock().push(format!("`tests/simulate --seed {seed}` fails: {why}"));
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });
    let total = total.into_inner();
    println!("{total}");
    assert!(failures.lock().is_empty(), "{}", failures.lock().join("\n"));
    total
}

#[test]
fn the_promises_hold_for_two_hundred_seeds() {
    let tally = run_many(0, |seed, _| seed < 200);
    // A simulator that no longer reaches something would pass without testing it.
    for event in EVENTS.into_iter().chain(CLUSTER_EVENTS.into_iter().filter(|_| cfg!(feature = "cluster"))) {
        assert!(tally.count(event) > 0, "no run had {event}");
    }
}

/// In this run a request from a forwarder's earlier life arrives after those of its next.
#[test]
fn a_late_request_is_not_taken_for_a_restored_sender() {
    run(363, None).unwrap();
}

/// In this one a session changes a selector while a wave is half out of the topics' queue.
#[test]
fn a_message_that_has_gone_round_is_not_offered_again() {
    run(81_611_725_363_192, None).unwrap();
}

/// And in this one a clean stop logs a buffered message that was delivered, but has no room for its checkpoint.
#[test]
fn a_spilled_message_keeps_its_attempts_without_a_checkpoint() {
    run(41_626_721_251_916, None).unwrap();
}

#[test]
fn a_seed_reproduces_its_run() {
    for seed in 1001..1006 {
        assert_eq!(run(seed, None).unwrap(), run(seed, None).unwrap());
    }
}

#[test]
fn it_catches_each_missing_safeguard() {
    for sabotage in
        [Sabotage::Disk(Lie::FileSyncs(".log")), Sabotage::Disk(Lie::NameSyncs), Sabotage::EarlyCheckpoint]
    {
        let is_loss = |why: &String| why.starts_with("stored messages are lost");
        let caught = Kind::World
            .seeds()
            .find_map(|seed| run(seed, Some(sabotage)).err().filter(is_loss).map(|why| (seed, why)));
        let (seed, why) = caught.unwrap_or_else(|| panic!("{sabotage:?} lost no message"));
        println!("{sabotage:?} is caught by seed {seed}: {why}");
    }
}

#[test]
fn it_catches_an_unsynced_log_under_channels_mqtt_and_orders() {
    let sabotage = Some(Sabotage::Disk(Lie::FileSyncs(".log")));
    let is_breach = |why: &String| why.contains("lost on their way") || why.contains("is doubled");
    for kind in [Kind::Chain, Kind::Fleet, Kind::Office] {
        assert!(kind.seeds().any(|seed| run(seed, sabotage).is_err_and(|why| is_breach(&why))));
    }
}

#[test]
#[cfg(feature = "cluster")]
fn it_catches_a_cluster_that_gives_a_turn_twice() {
    let is_doubled = |why: String| why.contains("is doubled in the cluster");
    assert!(
        Kind::Centre.seeds().any(|seed| run(seed, Some(Sabotage::ForgottenTurns)).is_err_and(is_doubled))
    );
}

/// What `tests/simulate` runs.
#[test]
#[ignore = "it runs for as long as it is told to"]
fn soak() {
    let setting = |name: &str| env::var(name).ok().filter(|text| !text.is_empty());
    let number = |name| setting(name).map(|text| text.parse::<u64>().expect("a whole number"));
    let span = setting("MQ_SIMULATE_FOR")
        .map(|text| mq_sizing::units::parse_duration(&text).expect("a time, such as 8h"));
    let (seed, crashes) = (number("MQ_SIMULATE_SEED"), number("MQ_SIMULATE_CRASHES"));
    if let (Some(seed), None, None) = (seed, span, crashes) {
        tracing_subscriber::fmt()
            .with_env_filter(setting("MQ_LOG").unwrap_or_else(|| "debug".to_owned()))
            .with_ansi(false)
            .without_time()
            .with_target(false)
            .init();
        return println!("{}", simulate(seed, None));
    }
    let first = seed.unwrap_or_else(|| fastrand::u64(..1 << 48));
    let span = span.unwrap_or(if crashes.is_some() { Duration::MAX } else { Duration::from_secs(60) });
    let (started, reported) = (Instant::now(), AtomicU64::new(0));
    println!("from seed {first}");
    run_many(first, |_, tally| {
        let minutes = started.elapsed().as_secs() / 60;
        if reported.fetch_max(minutes, Ordering::Relaxed) < minutes {
            println!("{minutes} min: {} crashes", tally.count("crashes"));
        }
        started.elapsed() < span && crashes.is_none_or(|enough| tally.count("crashes") < enough)
    });
}
