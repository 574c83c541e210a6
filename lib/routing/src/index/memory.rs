//! The whole index in RAM.

use std::collections::{BTreeSet, HashMap};

use mq_protocol::Descriptor;

use super::Signatures;
use crate::Route;

/// Routes and their targets, indexed by signature.
#[derive(Clone, Debug)]
pub struct Index<T> {
    signatures: Signatures,
    groups: HashMap<u64, Bucket>,
    routes: Vec<(Route, T)>,
}

/// A group's routes, each as its order and its place in `routes`.
#[derive(Clone, Debug)]
#[expect(clippy::box_collection, reason = "most groups hold one route, and the box keeps those small")]
enum Bucket {
    /// Held inline, so that a hit on an equality costs no further cache miss.
    One(u64, u32),
    Many(Box<BTreeSet<(u64, u32)>>),
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { signatures: Signatures::default(), groups: HashMap::new(), routes: Vec::new() }
    }
}

impl<T: Copy + Ord> Index<T> {
    /// Adds a route. Several may lead to one target.
    pub fn insert(&mut self, route: Route, target: T) {
        let place = u32::try_from(self.routes.len()).expect("RAM runs out before four billion routes");
        for filing in self.signatures.enter(&route) {
            let key = filing.key;
            let entry = self.groups.entry(key.group);
            entry.and_modify(|bucket| bucket.add(key.order, place)).or_insert(Bucket::One(key.order, place));
        }
        self.routes.push((route, target));
    }

    /// Whether there are no routes.
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    /// Replaces `out` with the targets of the routes that match, sorted and each once.
    pub fn matches(&self, descriptor: &Descriptor<'_>, out: &mut Vec<T>) {
        out.clear();
        self.signatures.each_probe(descriptor, |probe| {
            let Some(bucket) = self.groups.get(&probe.group) else { return };
            bucket.each_up_to(probe.order, |place| {
                let (route, target) = &self.routes[place as usize];
                if route.matches(descriptor) {
                    out.push(*target);
                }
            });
        });
        out.sort_unstable();
        out.dedup();
    }
}

impl Bucket {
    fn add(&mut self, order: u64, place: u32) {
        match self {
            Self::One(first_order, first_place) => {
                *self = Self::Many(Box::new([(*first_order, *first_place), (order, place)].into()));
            }
            Self::Many(routes) => {
                routes.insert((order, place));
            }
        }
    }

    fn each_up_to(&self, limit: u64, mut visit: impl FnMut(u32)) {
        match self {
            Self::One(order, place) if *order <= limit => visit(*place),
            Self::One(..) => {}
            Self::Many(routes) => routes.range(..=(limit, u32::MAX)).for_each(|&(_, place)| visit(place)),
        }
    }
}
