//! The simulator's topics: publishers, queues with routes, and sessions that subscribe, sleep, resume and end.

mod model;
mod reader;
mod roll;

use std::time::Duration;

pub(super) use self::model::TopicModel;
pub(super) use self::reader::{Mood, Reader};

/// Whoever can hold a published message, by the name of its queue. The first three are queues with routes.
pub(super) const HOLDERS: [(&str, Kind); 13] = [
    ("left", Kind::Queue),
    ("right", Kind::Queue),
    ("brim", Kind::LossyQueue),
    ("@a", Kind::Session),
    ("@b", Kind::Session),
    ("@c", Kind::Session),
    ("@d", Kind::Session),
    ("@e", Kind::Session),
    ("@f", Kind::Session),
    ("@mortal", Kind::Mortal),
    ("@fleeting", Kind::Mortal),
    ("@small", Kind::Small),
    ("@~passing", Kind::Temporary),
];

/// The routes of those queues.
pub(super) const QUEUE_ROUTES: [Interest; 3] = [
    Interest { filter: 0, selector: 0 },
    Interest { filter: 3, selector: 2 },
    Interest { filter: 1, selector: 0 },
];

const MORTAL_EXPIRY: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Queue,
    LossyQueue,
    Session,
    /// A session that soon expires.
    Mortal,
    /// A session that is soon full.
    Small,
    Temporary,
}

const TOPICS: [&str; 4] = ["t/0", "t/1", "t/1/x", "u"];

/// Each with whether it matches each topic, so that the model does not depend on the broker's matching.
const FILTERS: [(&str, [bool; 4]); 5] = [
    ("t/0", [true, false, false, false]),
    ("t/1", [false, true, false, false]),
    ("t/1/#", [false, true, true, false]),
    ("t/+", [true, true, false, false]),
    ("u", [false, false, false, true]),
];

/// The same for each value of the attribute `k`.
const SELECTORS: [(&str, [bool; 4]); 5] = [
    ("", [true; 4]),
    ("k = 1", [false, true, false, false]),
    ("k >= 2", [false, false, true, true]),
    ("k >= 1", [false, true, true, true]),
    ("k <> 0 AND k + 1 < 4", [false, true, true, false]),
];

/// A route, by its places in those tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interest {
    filter: usize,
    selector: usize,
}

impl Interest {
    pub(super) fn texts(self) -> (&'static str, &'static str) {
        (FILTERS[self.filter].0, SELECTORS[self.selector].0)
    }

    fn matches(self, (topic, k): (usize, usize)) -> bool {
        FILTERS[self.filter].1[topic] && SELECTORS[self.selector].1[k]
    }
}

impl Kind {
    fn is_queue(self) -> bool {
        matches!(self, Self::Queue | Self::LossyQueue)
    }

    fn is_lossless(self) -> bool {
        matches!(self, Self::Queue | Self::Session | Self::Mortal)
    }
}
