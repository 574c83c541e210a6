//! One queue's shedding: which arrivals it drops, and what the survivors then stand for.

use std::collections::VecDeque;
use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, Weight};
use mq_sizing::shed::{Cell, Predicate, Reading, ValueHistogram};
use siphasher::sip::SipHasher13;

use super::value;
use crate::config::{ShedSettings, Source};
use crate::format::{BANDS, Row};
use crate::measuring::{Mean, fading};
use crate::time::Time;

/// How soon the histogram follows a change in the values.
const VALUE_MEMORY: Duration = Duration::from_secs(1);
/// A weight stands for dropped messages only if some survive to carry it.
const MIN_KEPT: f64 = 0.001;

/// Tells a unit from all others. It is the same for each queue that the unit reaches, and at each try.
pub(crate) type Lot = u64;

/// What a row must say of a message that was sampled or valued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub(crate) band: u8,
    pub(crate) weight: Weight,
}

#[derive(Clone, Copy, Debug)]
struct Appraisal {
    cell: Option<Cell>,
    band: u8,
    /// What it adds to the consumers' sum.
    term: Option<f64>,
}

/// The message, or the atomic batch, that is being decided. It is kept or dropped whole.
#[derive(Debug, Default)]
struct Unit {
    /// Those that have yet to be admitted.
    messages: VecDeque<Appraisal>,
    /// Between 0 and 1. It is kept if this is below its chance.
    luck: f64,
    is_dropped: bool,
    /// Whether a less valuable message that waits is to go in its place.
    is_spared: bool,
    /// That of its most valuable message.
    band: u8,
    /// The sum of the weights that it came with, and what they are to be multiplied by.
    stated_weight: f64,
    factor: f64,
}

/// A unit goes through [`Self::begin`], [`Self::appraise`] for each message, [`Self::drops`], and then
/// [`Self::admit`] for each. One that must wait begins again, so only the last step counts anything.
#[derive(Debug)]
pub(crate) struct Shedder {
    pub(crate) settings: Arc<ShedSettings>,
    pub(crate) random: Rng,
    /// Whether its pool is.
    pub(crate) is_engaged: bool,
    /// The plan: the share of arrivals to keep and, while that is not all, which.
    pub(crate) kept: f64,
    pub(super) predicate: Option<Predicate>,
    pub(super) values: Option<ValueHistogram>,
    /// The means of the summed value and of its square.
    pub(super) moments: [Mean; 2],
    unit: Unit,
    /// The weight of dropped messages that found no survivor to carry it.
    owed: f64,
    /// So many waiting messages are to go in place of arrivals that were spared, from below this band.
    pub(crate) stand_ins: (u64, u8),
    pub(super) would_shed: [u64; BANDS],
    /// Over the acknowledged messages, the sum of the weights and the variance of that sum.
    pub(super) count: (f64, f64),
}

impl Shedder {
    pub(crate) fn new(settings: Arc<ShedSettings>) -> Self {
        Self {
            random: Rng::with_seed(settings.seed),
            is_engaged: false,
            kept: 1.0,
            predicate: None,
            values: settings.semantic.as_ref().map(|(_, table)| ValueHistogram::new(table)),
            moments: Default::default(),
            unit: Unit::default(),
            owed: 0.0,
            stand_ins: (0, 0),
            would_shed: [0; BANDS],
            count: (0.0, 0.0),
            settings,
        }
    }

    /// Whether survivors carry the weight of those that go.
    pub(crate) fn samples(&self) -> bool {
        self.settings.semantic.is_none()
    }

    /// Whether bands say who goes first. If not, a coin does.
    pub(crate) fn ranks(&self) -> bool {
        !self.samples() || self.settings.key.is_some()
    }

    /// Whether it keeps every arrival, and gives each the same standing in any unit.
    pub(crate) fn is_indifferent(&self) -> bool {
        self.kept == 1.0 && self.settings.key.is_none()
    }

    /// Takes up a plan, so long after the last one.
    pub(crate) fn keep(&mut self, share: f64, since_last: Duration) {
        self.kept = share.max(MIN_KEPT);
        if let Some((values, (_, table))) = self.values.as_mut().zip(self.settings.semantic.as_ref()) {
            self.predicate = (self.kept < 1.0).then(|| values.predicate(table, 1.0 - self.kept));
            // Unless something is left of the values seen, the first plan after a pause would be a guess.
            values.decay(fading(since_last.min(VALUE_MEMORY / 4), VALUE_MEMORY));
        }
    }

    /// Starts on a unit. Queues with one seed draw the same luck for it, so that their samples overlap as far as they
    /// can, and what none of them keeps is never logged.
    pub(crate) fn begin(&mut self, lot: Lot) {
        let unit = &mut self.unit;
        unit.messages.clear();
        unit.luck = share_of(mix(lot ^ mix(self.settings.seed)));
        (unit.is_dropped, unit.is_spared) = (false, false);
        (unit.band, unit.stated_weight, unit.factor) = (0, 0.0, 1.0);
    }

    /// Adds a message to the unit.
    pub(crate) fn appraise(&mut self, descriptor: &Descriptor<'_>, envelope: &Envelope) {
        let (settings, unit) = (&*self.settings, &mut self.unit);
        let payload = &envelope.message[envelope.message.len() - descriptor.summary().payload_bytes..];
        if let Some(key) = settings.key.as_ref().filter(|_| unit.messages.is_empty()) {
            unit.luck = share_by_key(key, descriptor, envelope, settings.seed).unwrap_or(unit.luck);
        }
        let (cell, band) = match &settings.semantic {
            Some((source, table)) => {
                let cell = value::read(source, descriptor, payload, |reading| table.cell(reading));
                (Some(cell), table.band(cell))
            }
            // The keys that a plan would drop first are also evicted first. Each band has 29% of those that are left.
            None if settings.key.is_some() => (None, ((-2.0 * unit.luck.log2()) as u8).min(BANDS as u8 - 1)),
            None => (None, 0),
        };
        let term = settings.sum.as_ref().map(|source| value::read(source, descriptor, payload, term_of));
        unit.messages.push_back(Appraisal { cell, band, term });
        unit.band = unit.band.max(band);
        unit.stated_weight += envelope.weight.get();
    }

    /// Whether the plan drops the unit. `waiting_below` counts the waiting messages under a band.
    pub(crate) fn drops(&mut self, waiting_below: impl FnOnce(u8) -> u64) -> bool {
        if self.kept == 1.0 {
            return false;
        }
        let cells = self.unit.messages.iter().filter_map(|message| message.cell);
        let chance = (self.predicate.as_ref()).map_or(self.kept, |predicate| {
            1.0 - cells.map(|cell| predicate.drop_chance(cell)).fold(1.0, f64::min)
        });
        self.unit.is_dropped = self.unit.luck >= chance;
        if self.settings.dry_run {
            return false;
        }
        if self.samples() {
            self.unit.factor = 1.0 / chance;
        } else if self.unit.is_dropped {
            self.unit.is_spared =
                waiting_below(self.unit.band) >= self.stand_ins.0 + self.unit.messages.len() as u64;
        }
        self.unit.is_dropped && !self.unit.is_spared
    }

    /// Counts the unit's next message, which came with this weight, and gives its standing.
    pub(crate) fn admit(&mut self, weight: Weight, is_queued: bool, now: Time) -> Standing {
        let Some(Appraisal { cell, band, term }) = self.unit.messages.pop_front() else {
            return Standing { band: 0, weight };
        };
        if let Some((values, cell)) = self.values.as_mut().zip(cell) {
            values.record(cell);
        }
        if let Some(term) = term {
            self.moments[0].add(term, 1, now);
            self.moments[1].add(term * term, 1, now);
        }
        self.would_shed[usize::from(band)] += u64::from(self.unit.is_dropped && self.settings.dry_run);
        if is_queued && self.unit.is_spared {
            self.stand_ins = (self.stand_ins.0 + 1, self.stand_ins.1.max(self.unit.band));
        }
        let owed = if is_queued { std::mem::take(&mut self.owed) } else { 0.0 };
        Standing { band, weight: Weight::new(weight.get() * self.unit.factor + owed) }
    }

    pub(crate) fn unit_band(&self) -> u8 {
        self.unit.band
    }

    pub(crate) fn unit_weight(&self) -> f64 {
        self.unit.stated_weight * self.unit.factor
    }

    /// Whether the first of two wins the place of both. The winner takes both weights, so with these odds each one's
    /// expected weight stays what it was.
    pub(crate) fn toss(&mut self, first: f64, second: f64) -> bool {
        self.random.f64() * (first + second) < first
    }

    /// The unit takes the place of a waiting message.
    pub(crate) fn displace(&mut self, loser: &Row) {
        if self.samples() {
            self.unit.factor += loser.weight.get() / self.unit.stated_weight;
        }
    }

    /// Leaves a weight to the next message that is queued.
    pub(crate) fn owe(&mut self, weight: f64) {
        self.owed += weight;
    }

    pub(crate) fn acked(&mut self, weight: Weight) {
        let weight = weight.get();
        self.count = (self.count.0 + weight, self.count.1 + weight * (weight - 1.0));
    }
}

/// A number from 0 to just under 1 that is the same for all messages with one value of the key, if this has any.
pub(crate) fn share_by_key(
    key: &Source,
    descriptor: &Descriptor<'_>,
    envelope: &Envelope,
    seed: u64,
) -> Option<f64> {
    let payload = &envelope.message[envelope.message.len() - descriptor.summary().payload_bytes..];
    value::read(key, descriptor, payload, |key| luck_of(key, seed))
}

/// SplitMix64's step.
fn mix(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ (number >> 31)
}

/// From 0 to just under 1.
fn share_of(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

fn luck_of(key: Reading<'_>, seed: u64) -> Option<f64> {
    let mut hasher = SipHasher13::new_with_keys(seed, 0);
    match key {
        Reading::Number(number) => hasher.write(&number.to_le_bytes()),
        Reading::Text(text) => hasher.write(text.as_bytes()),
        Reading::Bool(truth) => hasher.write(&[truth.into()]),
        _ => return None,
    }
    Some(share_of(hasher.finish()))
}

/// A value that is missing, or too large to square, adds nothing.
fn term_of(reading: Reading<'_>) -> f64 {
    match reading {
        Reading::Number(number) if number.abs() < 1e100 => number,
        Reading::Text(text) => text.parse().ok().filter(|number: &f64| number.abs() < 1e100).unwrap_or(0.0),
        _ => 0.0,
    }
}
