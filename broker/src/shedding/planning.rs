//! Divides a pool's budget among its queues.
//!
//! Routing costs the pool nothing, so the network that counts has one branch for each queue: the rate that topics and
//! selectors leave it, its consumers' cost, and its output.

use std::sync::LazyLock;

use mq_sizing::shed::{Aggregate, Network, Objective, Output, ShedError, Tolerance};

use super::Shedder;
use crate::config::PoolSettings;

/// How much more a queue counts for when it is kept whole than when it is dropped whole. Otherwise two that are
/// nearly alike would change places with every error in their measurements.
const INCUMBENCY: f64 = 0.15;

/// A sample is worth less for each message that it grows by, so queues with no stated tolerance share a shortage.
static DIMINISHING: LazyLock<Tolerance> = LazyLock::new(|| {
    let knees = (0..=20).map(|step| f64::from(step) / 20.0).map(|kept| (kept, kept * (2.0 - kept)));
    Tolerance::new(&knees.collect::<Vec<_>>()).expect("a parabola is concave")
});

/// What a queue asks of its pool. One with no consumer asks nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// The messages offered per second, and the seconds of work for each.
    pub(crate) rate: f64,
    pub(crate) cost: f64,
    /// The messages that wait or are in flight, and how many its plan has room for.
    pub(crate) backlog: u64,
    pub(crate) sized_buffer: u64,
    /// Its backlog, but for what an outage has left, as a share of the most that a burst may build up.
    pub(crate) fill: f64,
}

pub(crate) struct Division {
    /// The share that each queue keeps.
    pub(crate) kept: Vec<f64>,
    pub(crate) relative_error: Option<f64>,
}

pub(crate) fn divide<'a>(
    pool: &PoolSettings,
    members: impl Iterator<Item = (Demand, Option<&'a Shedder>)>,
    budget: f64,
) -> Result<Division, ShedError> {
    let mut network = Network::new();
    let branch = |(demand, shedder): (Demand, Option<&Shedder>)| {
        let favour = 1.0 + INCUMBENCY * shedder.map_or(0.0, |shedder| shedder.kept);
        // It has the same load with a higher rate, which is what `throughput` goes by.
        let input = network.input(demand.rate * favour);
        let consumers = network.operator(input, demand.cost / favour, 1.0);
        let output =
            shedder.map_or_else(Output::lossless, |shedder| output(pool, shedder, demand.rate, favour));
        network.output(consumers, output)
    };
    let outputs: Vec<_> = members.map(branch).collect();
    let plan = network.plan(pool.objective, budget)?;
    let kept = outputs.into_iter().map(|output| plan.delivered(output)).collect();
    Ok(Division { kept, relative_error: plan.relative_error().filter(|error| error.is_finite()) })
}

fn output(pool: &PoolSettings, shedder: &Shedder, rate: f64, favour: f64) -> Output {
    let settings = &shedder.settings;
    match pool.objective {
        Objective::Accuracy => {
            Output::sheddable().with_aggregate(aggregate(shedder, rate * pool.window.as_secs_f64()))
        }
        Objective::Utility => {
            let tolerance = match shedder.values.as_ref().zip(settings.semantic.as_ref()) {
                Some((values, (_, table))) => values.tolerance(table),
                None => settings.tolerance.as_ref().unwrap_or(&DIMINISHING).clone(),
            };
            Output::sheddable()
                .with_tolerance(tolerance)
                .with_importance(settings.importance.unwrap_or(1.0) * favour)
        }
        _ => Output::sheddable(),
    }
}

fn aggregate(shedder: &Shedder, messages: f64) -> Aggregate {
    let messages = messages.max(1.0);
    match shedder.moments.each_ref().map(|moment| moment.get()) {
        // A sum near zero has no relative error worth the name.
        [Some(mean), Some(square)] if mean * mean > square * 1e-12 => {
            Aggregate::sum(messages, mean, (square - mean * mean).max(0.0).sqrt())
        }
        _ => Aggregate::count(messages),
    }
}
