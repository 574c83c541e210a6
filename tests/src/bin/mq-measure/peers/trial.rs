//! Runs a contest, and reckons its figures.

use std::time::Duration;

use mq_tests::program;
use tokio::process::Command;

use super::contests::{Contest, Side};
use super::dialect::Protocol;
use super::line::Endpoint;
use super::load::{self, Outcome, Work};
use super::server::{Broker, Server};
use crate::{Result, median};

/// `mq bench` takes a count, and no time.
const LIBRARY_RATE: f64 = 750_000.0;

/// A side's medians.
pub(super) struct Figures {
    /// The messages that were published each second.
    pub(super) rate: f64,
    pub(super) p99_micros: f64,
    /// The broker's, for each of those. It is not known of one that was given by address.
    pub(super) cpu_micros: Option<f64>,
}

pub(super) struct Standing {
    pub(super) contest: Contest,
    /// In the order of its sides.
    pub(super) figures: Vec<Figures>,
}

impl Standing {
    /// How many times better WeirMQ did than this side: in latency if the rate is fixed, and else in rate. That is its
    /// first side, unless there is no target and another speaks the same protocol.
    pub(super) fn lead_over(&self, side: usize) -> f64 {
        let (sides, peer) = (&self.contest.sides, &self.contest.sides[side]);
        let is_like = |own: &Side| own.broker == Broker::WeirMq && own.protocol == peer.protocol;
        let own = sides.iter().position(is_like).filter(|_| peer.target.is_none()).unwrap_or(0);
        let (ours, theirs) = (&self.figures[own], &self.figures[side]);
        if self.contest.work.period.is_some() {
            theirs.p99_micros / ours.p99_micros
        } else {
            ours.rate / theirs.rate
        }
    }

    pub(super) fn misses(&self, side: usize) -> bool {
        self.contest.sides[side].target.is_some_and(|target| self.lead_over(side) < target)
    }
}

/// The sides take turns, so that a machine that slows down slows them all.
pub(super) async fn hold(contest: Contest, runs: u8, span: Duration) -> Result<Standing> {
    let mut results: Vec<Vec<Figures>> = contest.sides.iter().map(|_| Vec::new()).collect();
    for _ in 0..runs {
        for (side, results) in contest.sides.iter().zip(&mut results) {
            let failed =
                |error| format!("{}: {}, {}: {error}", contest.title, side.broker.name(), side.way());
            results.push(once(&contest, side, Work { span, ..contest.work }).await.map_err(failed)?);
        }
    }
    let medians = |runs: Vec<Figures>| Figures {
        rate: median(runs.iter().map(|run| run.rate).collect()),
        p99_micros: median(runs.iter().map(|run| run.p99_micros).collect()),
        cpu_micros: runs.iter().map(|run| run.cpu_micros).collect::<Option<_>>().map(median),
    };
    Ok(Standing { contest, figures: results.into_iter().map(medians).collect() })
}

async fn once(contest: &Contest, side: &Side, work: Work) -> Result<Figures> {
    let server = Server::start(&side.broker, side.protocol, work.window, contest.conditions).await?;
    let before = server.cpu_time();
    let outcome = match side.protocol {
        Protocol::Native(queue) if side.by_library => bench(&server.endpoint, queue, work).await,
        _ => load::run(&server.endpoint, work, &|| false).await,
    };
    let Outcome { messages, seconds, p99_micros } =
        outcome.map_err(|error| format!("{error}\nIts log ends:\n{}", server.end_of_log()))?;
    let cpu = server.cpu_time().zip(before).map(|(after, before)| after.saturating_sub(before));
    let cpu_micros = cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / messages as f64);
    Ok(Figures { rate: messages as f64 / seconds, p99_micros: p99_micros as f64, cpu_micros })
}

async fn bench(endpoint: &Endpoint, queue: &str, Work { bytes, window, span, .. }: Work) -> Result<Outcome> {
    let (messages, address) = ((span.as_secs_f64() * LIBRARY_RATE).ceil() as u64, endpoint.address);
    let flags = format!(
        "bench {queue} --json --count {messages} --message-size {bytes}B --window {window} --server {address}"
    );
    let output = Command::new(program("mq")).args(flags.split(' ')).output().await?;
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let p99_micros = report["latency_seconds"]["p99"].as_f64().map(|seconds| (seconds * 1e6).round() as u64);
    let figures = report["seconds"].as_f64().zip(p99_micros);
    let failure = || format!("mq bench failed: {}", String::from_utf8_lossy(&output.stderr));
    let (seconds, p99_micros) = figures.filter(|_| output.status.success()).ok_or_else(failure)?;
    Ok(Outcome { messages, seconds, p99_micros })
}
