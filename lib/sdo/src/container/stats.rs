use std::time::Duration;

use mq_sizing::window::Outlook;

use super::shared::Books;
use crate::store::StoreError;

/// A container at one moment. Counts and means run from when it was opened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Objects in RAM.
    pub ready: u64,
    /// Their [weight](super::Builder::weigh).
    pub bytes: u64,
    /// Objects and removals that the store does not have yet.
    pub unsaved: u64,
    /// Those of them that it [cannot take](super::Error::Unsavable) as they are.
    pub unsavable: u64,
    /// Uses that found their object ready.
    pub hits: u64,
    /// Uses that waited for the store, creations included.
    pub misses: u64,
    /// Objects that went inactive.
    pub evictions: u64,
    /// How long a hit waited for its object, on average.
    pub memory_delay: Option<Duration>,
    /// The same for a miss.
    pub load_delay: Option<Duration>,
    /// How long an unused object stays, if there is a limit.
    pub window: Option<Duration>,
    /// Whether that meets the [target delay](super::Builder::target_delay), if there is one.
    pub outlook: Option<Outlook>,
    /// False from a failure of the store until the container finds it working again.
    pub is_healthy: bool,
    /// Calls to the store that failed.
    pub store_errors: u64,
    /// The latest failure, even if it is over.
    pub last_store_error: Option<StoreError>,
}

impl Stats {
    pub(super) fn of<T>(books: &Books<T>) -> Self {
        let (roster, usage) = (&books.roster, books.roster.usage());
        let mean = |sum: Duration, count: u64| {
            sum.as_nanos().checked_div(count.into()).map(Duration::from_nanos_u128)
        };
        Self {
            ready: roster.ready(),
            bytes: roster.bytes(),
            unsaved: roster.unsaved(),
            unsavable: books.unsavable.len() as u64,
            hits: usage.hits,
            misses: usage.misses,
            evictions: usage.evictions,
            memory_delay: mean(usage.hit_delays, usage.hits),
            load_delay: mean(usage.miss_delays, usage.misses),
            window: usage.window,
            outlook: usage.estimate.map(|estimate| estimate.outlook),
            is_healthy: books.health.retry_at.is_none(),
            store_errors: books.health.errors,
            last_store_error: books.health.last_error.clone(),
        }
    }
}
