//! The signatures in use, which turn routes into filings and messages into probes.

use mq_protocol::Descriptor;
use serde::{Deserialize, Serialize};

use super::key::{Key, KeyBuilder};
use super::plan::Plan;
use super::signature::{MAX_PREFIX_LEVELS, Shape, Signature};
use crate::field::Facts;
use crate::topic::levels;
use crate::{MAX_SIGNATURES, Route};

/// No signature with a test is added past this many, so that selectors cannot crowd out filters.
const ROOM_FOR_TESTS: usize = 192;

/// No filter's own shape is added past this many, which leaves a place for every prefix.
const ROOM_FOR_SHAPES: usize = MAX_SIGNATURES - (MAX_PREFIX_LEVELS as usize + 1);

/// One place where a route is filed. Keep it to [`leave`](Signatures::leave) with: entering the
/// same route at another time may give different filings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Filing {
    /// Where probes will find the route.
    pub key: Key,
    signature: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Slot {
    signature: Signature,
    filings: u64,
}

/// The signatures of a set of routes. The caller keeps the routes themselves, by [`Key`].
///
/// If an entered route matches a message, then for one of its filings and one of the message's
/// probes, `key.group == probe.group && key.order <= probe.order`. The converse does not hold, so
/// check each candidate with [`Route::matches`].
///
/// There are at most [`MAX_SIGNATURES`]. As they run out, a route that needs a new one is filed
/// by its filter alone, and then by its filter's leading literal levels, if any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signatures {
    /// By signature number. The last is never vacant.
    slots: Vec<Option<Slot>>,
}

impl Signatures {
    /// Counts a route in, and says where to file it: in at least one place, sorted, one for a group.
    pub fn enter(&mut self, route: &Route) -> Vec<Filing> {
        let shape = Shape::of(route.filter());
        let places = self.by_selector(route, shape).unwrap_or_else(|| vec![self.by_filter(route, shape)]);
        places
            .into_iter()
            .map(|(key, signature)| Filing { key, signature: self.count_in(signature) })
            .collect()
    }

    /// Counts a route out, given once what [`enter`](Self::enter) returned for it.
    pub fn leave(&mut self, filings: &[Filing]) {
        for filing in filings {
            if let Some(place) = self.slots.get_mut(usize::from(filing.signature)) {
                place.take_if(|slot| {
                    slot.filings = slot.filings.saturating_sub(1);
                    slot.filings == 0
                });
            }
        }
        while self.slots.pop_if(|slot| slot.is_none()).is_some() {}
    }

    /// Appends the keys under which to look for this message's routes: at most one for each
    /// signature, and none if it has no topic.
    pub fn probes(&self, descriptor: &Descriptor<'_>, out: &mut Vec<Key>) {
        self.each_probe(descriptor, |probe| out.push(probe));
    }

    /// Whether every route has left.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn each_probe(&self, descriptor: &Descriptor<'_>, mut visit: impl FnMut(Key)) {
        let Some(topic) = descriptor.topic() else { return };
        let (topic_levels, facts) = (levels(topic).count(), Facts::new(descriptor));
        for Signature { shape, test } in self.in_use().filter(|found| found.shape.fits(topic_levels)) {
            let builder = || KeyBuilder::new(*shape, topic);
            let probe = match test {
                Some(test) => facts.get(&test.field).and_then(|value| builder().tested(test, value, false)),
                None => Some(builder().untested()),
            };
            if let Some(probe) = probe {
                visit(probe);
            }
        }
    }

    /// `None` if the selector has no plan, or there is no room for all of the plan's signatures.
    fn by_selector(&self, route: &Route, shape: Shape) -> Option<Vec<(Key, Signature)>> {
        let plan = Plan::of(route.selector()?.root())?;
        let builder = KeyBuilder::new(shape, route.filter().as_str());
        let room = ROOM_FOR_TESTS.saturating_sub(self.in_use().count());
        let (mut places, mut new) = (Vec::with_capacity(plan.terms.len()), Vec::new());
        for term in plan.terms {
            let key = builder.tested(&term.test, term.constant, term.strict)?;
            let signature = Signature { shape, test: Some(term.test) };
            if self.number_of(&signature).is_none() && !new.contains(&signature) {
                if new.len() == room {
                    return None;
                }
                new.push(signature.clone());
            }
            places.push((key, signature));
        }
        // Of several bounds in one group, the loosest comes first and covers the rest.
        places.sort_by_key(|&(key, _)| key);
        places.dedup_by(|later, first| later.0.group == first.0.group && later.1 == first.1);
        Some(places)
    }

    fn by_filter(&self, route: &Route, shape: Shape) -> (Key, Signature) {
        let mut signature = Signature { shape, test: None };
        if self.number_of(&signature).is_none() && self.in_use().count() >= ROOM_FOR_SHAPES {
            signature.shape = shape.prefix();
        }
        (KeyBuilder::new(signature.shape, route.filter().as_str()).untested(), signature)
    }

    fn count_in(&mut self, signature: Signature) -> u8 {
        let vacancy = || self.slots.iter().position(Option::is_none);
        let number = self.number_of(&signature).or_else(vacancy).unwrap_or(self.slots.len());
        if number == self.slots.len() {
            self.slots.push(None);
        }
        self.slots[number].get_or_insert(Slot { signature, filings: 0 }).filings += 1;
        number.try_into().expect("only prefixes are added past ROOM_FOR_SHAPES, and they all fit")
    }

    fn number_of(&self, signature: &Signature) -> Option<usize> {
        self.slots.iter().position(|slot| slot.as_ref().is_some_and(|slot| slot.signature == *signature))
    }

    fn in_use(&self) -> impl Iterator<Item = &Signature> {
        self.slots.iter().flatten().map(|slot| &slot.signature)
    }
}
