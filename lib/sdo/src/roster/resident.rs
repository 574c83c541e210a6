//! What the roster knows of one object in RAM, and of all together.

use std::time::Duration;

/// Each class has a line for the saved and one for the rest.
pub(super) const LINES: usize = 2 * Class::ALL.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Leaving,
    Guest,
    Ready,
}

impl Class {
    /// In the order in which they go.
    pub(super) const ALL: [Self; 3] = [Self::Leaving, Self::Guest, Self::Ready];
    pub(super) const STAYING: [Self; 2] = [Self::Guest, Self::Ready];

    pub(super) fn line(self, is_saved: bool) -> usize {
        2 * self as usize + usize::from(is_saved)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stored {
    Saved,
    Saving,
    Unsaved,
}

/// A moment, by the clock and by the roster's count of events.
pub(super) type Seen = (Duration, u64);

#[derive(Debug)]
pub(super) struct Resident<V> {
    pub(super) value: V,
    pub(super) bytes: u64,
    pub(super) stored: Stored,
    pub(super) is_leaving: bool,
    /// Its first use since it came.
    pub(super) ready_since: Option<Duration>,
    pub(super) last_used: Option<Duration>,
    /// When it was last used, visited or found busy.
    pub(super) seen: Seen,
    /// Its place in its line. That lags behind `seen`, and catches up only when it reaches the front.
    pub(super) place: u64,
}

impl<V> Resident<V> {
    pub(super) fn guest(value: V, last_used: Option<Duration>, seen: Seen) -> Self {
        let (stored, place) = (Stored::Saved, seen.1);
        Self { value, bytes: 0, stored, is_leaving: false, ready_since: None, last_used, seen, place }
    }

    pub(super) fn is_guest(&self) -> bool {
        self.ready_since.is_none()
    }

    pub(super) fn line(&self) -> usize {
        let class = match (self.is_leaving, self.is_guest()) {
            (true, _) => Class::Leaving,
            (false, true) => Class::Guest,
            (false, false) => Class::Ready,
        };
        class.line(self.stored == Stored::Saved)
    }
}

#[derive(Debug, Default)]
pub(super) struct Sums {
    pub(super) ready: u64,
    pub(super) bytes: u64,
    pub(super) unsaved_bytes: u64,
    pub(super) saving_bytes: u64,
    pub(super) leaving_bytes: u64,
}

impl Sums {
    pub(super) fn add<V>(&mut self, resident: &Resident<V>) {
        self.apply(resident, u64::wrapping_add);
    }

    pub(super) fn subtract<V>(&mut self, resident: &Resident<V>) {
        self.apply(resident, u64::wrapping_sub);
    }

    fn apply<V>(&mut self, resident: &Resident<V>, operation: impl Fn(u64, u64) -> u64) {
        let bytes_if = |counts: bool| if counts { resident.bytes } else { 0 };
        for (sum, share) in [
            (&mut self.ready, u64::from(!resident.is_guest())),
            (&mut self.bytes, resident.bytes),
            (&mut self.unsaved_bytes, bytes_if(resident.stored == Stored::Unsaved)),
            (&mut self.saving_bytes, bytes_if(resident.stored == Stored::Saving)),
            (&mut self.leaving_bytes, bytes_if(resident.is_leaving)),
        ] {
            *sum = operation(*sum, share);
        }
    }
}
