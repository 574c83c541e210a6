//! The queue itself, message by message. Its unit of time is the mean service time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::random::{Random, Sampler};
use crate::model::System;

/// A longer gap between batches empties any queue, and would cost the clock its digits.
const LONGEST_MEAN_GAP: f64 = 1e7;

/// What the messages of one stretch of a run met.
#[derive(Default)]
pub(super) struct Tally {
    /// How many batches found each depth. Poisson arrivals see the depth as it is over time.
    pub(super) found: Vec<f64>,
    /// Of the admitted messages.
    pub(super) waits: Vec<f32>,
}

impl Tally {
    pub(super) fn percentile_wait(&mut self, percentile: f64) -> f64 {
        let rank = (percentile * self.waits.len() as f64).ceil() as usize;
        match self.waits.len() {
            0 => 0.0,
            length => {
                (*self.waits.select_nth_unstable_by(rank.clamp(1, length) - 1, f32::total_cmp).1).into()
            }
        }
    }
}

pub(super) struct Run<'a> {
    system: System<'a>,
    sampler: Sampler,
    random: Random,
    now: f64,
    /// When each message in service is done. The bits of positive times sort as the times do.
    busy: BinaryHeap<Reverse<u64>>,
    /// When each waiting message starts.
    waiting: VecDeque<f64>,
}

impl<'a> Run<'a> {
    pub(super) fn new(system: &System<'a>, seed: u64) -> Self {
        let (sampler, random) = (Sampler::new(system.service), Random(seed));
        Self { system: *system, sampler, random, now: 0.0, busy: BinaryHeap::new(), waiting: VecDeque::new() }
    }

    /// Offers at least `messages` more, in whole batches.
    pub(super) fn advance(&mut self, messages: u64) -> Tally {
        let System { utilization, servers, batch, capacity, .. } = self.system;
        let mean_gap = (batch as f64 / (utilization * servers as f64)).min(LONGEST_MEAN_GAP);
        let mut tally = Tally::default();
        for _ in 0..messages.div_ceil(batch as u64) {
            self.now += self.random.exponential() * mean_gap;
            while self.waiting.front().is_some_and(|&start| start <= self.now) {
                self.waiting.pop_front();
            }
            while self.busy.peek().is_some_and(|done| f64::from_bits(done.0) <= self.now) {
                self.busy.pop();
            }
            let depth = self.busy.len() + self.waiting.len();
            if depth == 0 {
                self.now = 0.0;
            }
            if depth >= tally.found.len() {
                tally.found.resize(depth + 1, 0.0);
            }
            tally.found[depth] += 1.0;
            let room = capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(depth as u64));
            for _ in 0..room.min(batch as u64) {
                tally.waits.push(self.admit() as f32);
            }
        }
        tally
    }

    /// Gives a message to the server that is free first, and returns its wait.
    fn admit(&mut self) -> f64 {
        let service = self.sampler.draw(&mut self.random);
        if self.busy.len() == self.system.servers
            && let Some(mut first) = self.busy.peek_mut()
        {
            let start = f64::from_bits(first.0);
            first.0 = (start + service).to_bits();
            self.waiting.push_back(start);
            return start - self.now;
        }
        self.busy.push(Reverse((self.now + service).to_bits()));
        0.0
    }
}
