//! The whole index in RAM.

use std::collections::{BTreeSet, HashMap};

use mq_protocol::Descriptor;

use super::{Key, Signatures};
use crate::Route;

/// Routes and their targets, indexed by signature.
#[derive(Clone, Debug)]
pub struct Index<T> {
    signatures: Signatures,
    groups: HashMap<u64, Bucket<T>>,
    /// The routes that share a group or are filed in several.
    shared: Vec<(Route, T)>,
}

/// A group's routes, each with its order.
#[derive(Clone, Debug)]
enum Bucket<T> {
    /// A route that is alone here and filed nowhere else, as most equalities are. It lies in the
    /// table itself, so that finding it and reading it are one wait for memory.
    Inline(u64, (Route, T)),
    /// A place in `shared`.
    One(u64, usize),
    /// Places in `shared`.
    Many(BTreeSet<(u64, usize)>),
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { signatures: Signatures::default(), groups: HashMap::new(), shared: Vec::new() }
    }
}

impl<T: Copy + Ord> Index<T> {
    /// Adds a route. Several may lead to one target.
    pub fn insert(&mut self, route: Route, target: T) {
        match self.signatures.enter(&route).as_slice() {
            [only] if !self.groups.contains_key(&only.key.group) => {
                self.groups.insert(only.key.group, Bucket::Inline(only.key.order, (route, target)));
            }
            filings => {
                let place = self.share((route, target));
                filings.iter().for_each(|filing| self.file(filing.key, place));
            }
        }
    }

    /// Whether there are no routes.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Replaces `out` with the targets of the routes that match, sorted and each once.
    pub fn matches(&self, descriptor: &Descriptor<'_>, out: &mut Vec<T>) {
        out.clear();
        let mut check = |(route, target): &(Route, T)| {
            if route.matches(descriptor) {
                out.push(*target);
            }
        };
        self.signatures.each_probe(descriptor, |probe| match self.groups.get(&probe.group) {
            Some(Bucket::Inline(order, entry)) if *order <= probe.order => check(entry),
            Some(Bucket::One(order, place)) if *order <= probe.order => check(&self.shared[*place]),
            Some(Bucket::Many(places)) => {
                places.range(..=(probe.order, usize::MAX)).for_each(|&(_, place)| check(&self.shared[place]));
            }
            _ => {}
        });
        out.sort_unstable();
        out.dedup();
    }

    fn share(&mut self, entry: (Route, T)) -> usize {
        self.shared.push(entry);
        self.shared.len() - 1
    }

    fn file(&mut self, key: Key, place: usize) {
        let mut places = match self.groups.remove(&key.group) {
            None => {
                self.groups.insert(key.group, Bucket::One(key.order, place));
                return;
            }
            Some(Bucket::Inline(order, entry)) => [(order, self.share(entry))].into(),
            Some(Bucket::One(order, first)) => [(order, first)].into(),
            Some(Bucket::Many(places)) => places,
        };
        places.insert((key.order, place));
        self.groups.insert(key.group, Bucket::Many(places));
    }
}
