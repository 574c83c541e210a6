//! The generated fleet. Each vehicle has a seed of its own, so its events do not depend on who reads them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::TAU;

use fastrand::Rng;

use crate::event::Event;
use crate::fence::Point;
use crate::scenario::{HOUR, MINUTE, Millis, Scenario};

const KILOMETRE: f64 = 100_000.0;
/// A spell lasts 64 minutes on average, so a rest four times as long has a fifth of the fleet driving.
const MEAN_REST: Millis = 254 * MINUTE;
const MEAN_FENCE_LIFE: Millis = 12 * HOUR;

/// One vehicle's spells of driving, and the changes to its fence.
pub(crate) struct Journey {
    random: Rng,
    depot: [f64; 2],
    /// From the depot.
    offset: [f64; 2],
    heading: f64,
    position_at: Millis,
    spell_ends_at: Millis,
    fence_at: Millis,
}

impl Journey {
    pub(crate) fn new(scenario: &Scenario, vehicle: u32) -> Self {
        let mut random = Rng::with_seed(Rng::with_seed(scenario.seed).u64(..) ^ u64::from(vehicle)).fork();
        let [depot, offset] =
            [50.0, 2.5].map(|reach| [(); 2].map(|()| either_way(&mut random, reach * KILOMETRE)));
        let (heading, fence_at) = (TAU * random.f64(), exponential(&mut random, MEAN_FENCE_LIFE));
        // Beginning two days early puts the fleet in mid-flow when the run starts.
        let mut journey =
            Self { random, depot, offset, heading, position_at: 0, spell_ends_at: -48 * HOUR, fence_at };
        while journey.spell_ends_at < 0 {
            journey.plan_spell();
        }
        if journey.position_at < 0 {
            journey.position_at = journey.random.i64(0..6_500);
        }
        journey
    }

    /// A new fence of about 600 edges around the depot: five lobes, with a ragged rim.
    pub(crate) fn draw_fence(&mut self) -> Vec<Point> {
        let random = &mut self.random;
        let (corners, size, twist) = (random.u32(550..=650), (2.0 + random.f64()) * KILOMETRE, random.f64());
        let corner = |index: u32| {
            let angle = TAU * f64::from(index) / f64::from(corners);
            let radius = size * (1.0 + 0.25 * (5.0 * angle + TAU * twist).sin() + either_way(random, 0.02));
            [(self.depot[0] + radius * angle.cos()) as i32, (self.depot[1] + radius * angle.sin()) as i32]
        };
        (0..corners).map(corner).collect()
    }

    pub(crate) fn next_at(&self) -> Millis {
        self.position_at.min(self.fence_at)
    }

    pub(crate) fn next_event(&mut self) -> Event {
        if self.fence_at < self.position_at {
            self.fence_at += exponential(&mut self.random, MEAN_FENCE_LIFE);
            return Event::Fence(self.draw_fence());
        }
        let point = [0, 1].map(|axis| (self.depot[axis] + self.offset[axis]) as i32);
        let event = Event::Position(self.position_at, point);
        let gap = self.random.i64(5_000..=8_000);
        self.drive(gap);
        self.position_at += gap;
        if self.position_at > self.spell_ends_at {
            self.plan_spell();
        }
        event
    }

    /// It wanders at 30 to 70 km/h, and turns for home when it has strayed.
    fn drive(&mut self, time: Millis) {
        let [east, north] = self.offset;
        if east.hypot(north) > 4.0 * KILOMETRE {
            self.heading = (-north).atan2(-east);
        }
        self.heading += either_way(&mut self.random, 0.4);
        let distance = (50.0 + either_way(&mut self.random, 20.0)) * KILOMETRE * time as f64 / HOUR as f64;
        self.offset = [east + distance * self.heading.cos(), north + distance * self.heading.sin()];
    }

    fn plan_spell(&mut self) {
        self.position_at = self.spell_ends_at + exponential(&mut self.random, MEAN_REST);
        self.spell_ends_at = self.position_at + spell(&mut self.random);
    }
}

/// The whole fleet's events in order of time, each with its time and vehicle.
pub(crate) fn traffic(mut journeys: Vec<Journey>, end: Millis) -> impl Iterator<Item = (Millis, u32, Event)> {
    let mut due: BinaryHeap<_> = journeys.iter().map(Journey::next_at).zip(0_u32..).map(Reverse).collect();
    std::iter::from_fn(move || {
        let Reverse((at, vehicle)) = due.pop().filter(|Reverse((at, _))| *at < end)?;
        let journey = &mut journeys[vehicle as usize];
        let event = journey.next_event();
        due.push(Reverse((journey.next_at(), vehicle)));
        Some((at, vehicle, event))
    })
}

/// As published: 18% are a single message, 37% last under half an hour, and 90% under two.
fn spell(random: &mut Rng) -> Millis {
    match random.u32(..100) {
        ..18 => 0,
        18..37 => random.i64(8_000..30 * MINUTE),
        37..90 => random.i64(30 * MINUTE..2 * HOUR),
        90.. => random.i64(2 * HOUR..5 * HOUR),
    }
}

fn exponential(random: &mut Rng, mean: Millis) -> Millis {
    1 + (-(1.0 - random.f64()).ln() * mean as f64) as Millis
}

fn either_way(random: &mut Rng, reach: f64) -> f64 {
    reach * (2.0 * random.f64() - 1.0)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_spells_are_the_published_ones_and_a_fifth_of_the_time() {
        let scenario = Scenario { vehicles: 1, duration: Duration::ZERO, speed: 1, seed: 1 };
        let end = 20_000 * HOUR;
        let mut spells: Vec<(Millis, Millis)> = Vec::new();
        for (at, _, event) in traffic(vec![Journey::new(&scenario, 0)], end) {
            match (event, spells.last_mut()) {
                (Event::Position(..), Some((_, last))) if at - *last <= 8_000 => *last = at,
                (Event::Position(..), _) => spells.push((at, at)),
                _ => {}
            }
        }
        let lengths = || spells.iter().map(|(first, last)| last - first);
        for (limit, published) in [(1, 0.18), (30 * MINUTE, 0.37), (2 * HOUR, 0.9)] {
            let share = lengths().filter(|&length| length < limit).count() as f64 / spells.len() as f64;
            assert!((share - published).abs() < 0.025, "{share} under {limit} ms");
        }
        assert!((lengths().sum::<Millis>() as f64 / end as f64 - 0.2).abs() < 0.015);
    }
}
