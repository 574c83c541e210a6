use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::Arrivals;
use crate::rounding::round_up;
use crate::simulation::random::{Random, Sampler};
use crate::{SizingError, Workload};

/// Fixed, so that the same trace always gives the same size.
const SEED: u64 = 1;

/// What a queue went through. Depths count the messages waiting and those in service.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Replay {
    /// The greatest depth, with no outage.
    pub peak_messages: u64,
    /// When it was first reached.
    pub peak_at: Duration,
    /// The longest that a message waited for a consumer, with no outage.
    pub longest_wait: Duration,
    /// The depth at the end of an outage that begins at the worst moment, or 0 without an outage.
    /// For an outage longer than the recording, the recording is taken to repeat.
    pub outage_messages: u64,
    /// That moment.
    pub outage_start: Duration,
    /// How many arrivals found each depth.
    found: Vec<u64>,
}

impl Replay {
    /// The smallest depth that this share of the arrivals found at most, themselves excluded.
    pub fn percentile_messages(&self, share: f64) -> u64 {
        let mut missing = round_up(share * self.found.iter().sum::<u64>() as f64);
        let reached = self.found.iter().position(|&arrivals| {
            missing = missing.saturating_sub(arrivals);
            missing == 0
        });
        reached.unwrap_or(self.found.len().saturating_sub(1)) as u64
    }

    /// The mean depth that an arrival found.
    pub fn mean_messages(&self) -> f64 {
        let depths = self.found.iter().enumerate().map(|(depth, &arrivals)| depth as f64 * arrivals as f64);
        depths.sum::<f64>() / self.found.iter().sum::<u64>() as f64
    }

    fn arrive(&mut self, time: u64, depth: usize) {
        if depth == self.found.len() {
            self.found.push(0);
            (self.peak_messages, self.peak_at) = (depth as u64 + 1, Duration::from_nanos(time));
        }
        self.found[depth] += 1;
    }
}

impl Arrivals {
    /// Replays with the consumers, service times and outage of `workload`, in a queue with no limit.
    /// Service times that vary are drawn from a fixed seed.
    pub fn serve(&self, workload: &Workload) -> Result<Replay, SizingError> {
        let workload = workload.checked()?;
        let servers = NonZeroU32::new(workload.servers).unwrap_or(NonZeroU32::MIN);
        let (factors, mut random) = (Sampler::new(workload.system().service), Random(SEED));
        let mean = workload.service_time.as_nanos() as f64;
        let service_time = || Duration::from_nanos((mean * factors.draw(&mut random)).round() as u64);
        Ok(self.replay(servers, workload.outage, service_time))
    }

    /// Serves the messages in order, each by the first free consumer for the next `service_time`.
    /// A message that leaves as another arrives is not found by it. The work is linear in the messages.
    pub fn replay(
        &self,
        servers: NonZeroU32,
        outage: Duration,
        mut service_time: impl FnMut() -> Duration,
    ) -> Replay {
        let (times, span) = (&self.nanos, u128::from(self.span_nanos()));
        let repeats = outage.as_nanos().saturating_sub(1) / span;
        let mut worst = WorstOutage::new(times, (outage.as_nanos() - repeats * span) as u64);
        let mut replay = Replay::default();
        let mut ends: BinaryHeap<Reverse<u64>> = BinaryHeap::new();
        let (mut arrived, mut started, mut departed, mut longest_wait) = (0, 0, 0, 0);
        while departed < times.len() {
            let next_arrival = times.get(arrived).copied();
            let now = match ends.peek() {
                Some(&Reverse(end)) if next_arrival.is_none_or(|arrival| end <= arrival) => {
                    worst.try_before_departure(end, departed);
                    ends.pop();
                    departed += 1;
                    end
                }
                _ => {
                    replay.arrive(times[arrived], arrived - departed);
                    arrived += 1;
                    times[arrived - 1]
                }
            };
            if started < arrived && ends.len() < servers.get() as usize {
                let service = u64::try_from(service_time().as_nanos()).unwrap_or(u64::MAX);
                ends.push(Reverse(now.saturating_add(service)));
                longest_wait = longest_wait.max(now - times[started]);
                started += 1;
            }
        }
        replay.longest_wait = Duration::from_nanos(longest_wait);
        if !outage.is_zero() {
            let repeated = repeats.saturating_mul(self.count().into()).saturating_add(worst.messages as u128);
            replay.outage_messages = repeated.try_into().unwrap_or(u64::MAX);
            replay.outage_start = Duration::from_nanos(worst.start);
        }
        replay
    }
}

/// An outage leaves what has arrived by its end, less what had left by its start. Starting later can only
/// add to that until the next message leaves, so the worst start is just before a departure.
struct WorstOutage<'a> {
    times: &'a [u64],
    length: u64,
    arrived_by_end: usize,
    messages: usize,
    start: u64,
}

impl<'a> WorstOutage<'a> {
    fn new(times: &'a [u64], length: u64) -> Self {
        Self { times, length, arrived_by_end: 0, messages: 0, start: 0 }
    }

    fn try_before_departure(&mut self, start: u64, departed: usize) {
        let end = start.saturating_add(self.length);
        self.arrived_by_end +=
            self.times[self.arrived_by_end..].iter().take_while(|&&time| time < end).count();
        let messages = self.arrived_by_end.saturating_sub(departed);
        if messages > self.messages {
            (self.messages, self.start) = (messages, start);
        }
    }
}
