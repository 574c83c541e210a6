//! Crash simulation: the real engine, store and log, on a simulated disk and against a model of a broker.
//!
//! A seed decides the settings, the traffic, the order of events and every fault. `MQ_SPOOL_SEEDS=0..100000`
//! runs other seeds than the usual ones, and `MQ_SPOOL_SEEDS=7..8` replays one.

mod model;
mod receiver;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use mq_log::disk::Lie;

use self::world::World;

const USUAL_SEEDS: Range<u64> = 0..1000;

/// How often each kind of event came about.
type Tally = BTreeMap<&'static str, u64>;

#[test]
fn what_is_spooled_arrives_once_and_in_order_or_is_counted() {
    let asked = std::env::var("MQ_SPOOL_SEEDS").ok().map(|text| {
        let range =
            text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
        range.expect("MQ_SPOOL_SEEDS is a range, such as 0..1000")
    });
    let mut total = Tally::new();
    for seed in asked.clone().unwrap_or(USUAL_SEEDS) {
        let tally =
            catch_unwind(|| World::new(seed, None).run()).unwrap_or_else(|_| panic!("seed {seed} fails"));
        tally.into_iter().for_each(|(event, count)| *total.entry(event).or_default() += count);
    }
    println!("{total:#?}");
    assert!(asked.is_some() || total.values().all(|count| *count > 0), "some event is no longer reached");
}

#[test]
fn a_missing_sync_is_caught() {
    for lie in [Lie::FileSyncs(".log"), Lie::FileSyncs(".state"), Lie::FileSyncs(".tmp"), Lie::NameSyncs] {
        let is_caught = |seed| catch_unwind(|| World::new(seed, Some(lie)).run()).is_err();
        assert!(USUAL_SEEDS.into_iter().any(is_caught), "{lie:?} goes unnoticed");
    }
}
