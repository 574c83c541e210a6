//! The damage that a manager has found since it started.

use std::collections::{BTreeMap, BTreeSet};

/// A lost segment holds thousands of messages, and neither RAM nor the log needs a line for each.
const MAX_KEPT: usize = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Damage {
    /// The first finds.
    pub(crate) finds: Vec<String>,
    pub(crate) count: u64,
    pub(crate) segments: BTreeSet<u32>,
    /// The messages that it cost each queue.
    pub(crate) lost: BTreeMap<String, u64>,
    /// A file with damage from an earlier run, which nobody has dealt with.
    pub(crate) inherited: Option<String>,
}

impl Damage {
    /// Records a find, and says whether it is the first in its segment.
    pub(crate) fn note(&mut self, segment: Option<u32>, what: &str) -> bool {
        if self.finds.iter().any(|find| find == what) {
            return false;
        }
        self.count += 1;
        if self.finds.len() < MAX_KEPT {
            self.finds.push(what.to_owned());
        }
        if self.count <= MAX_KEPT as u64 || self.count.is_power_of_two() {
            tracing::error!(finds = self.count, "{what}");
        }
        segment.is_some_and(|segment| self.segments.insert(segment))
    }
}
