//! Fills in what a message's author left out.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use crate::{Message, random};

pub(crate) struct Finisher {
    first_id: u128,
    ids_used: AtomicU64,
}

impl Finisher {
    pub(crate) fn new() -> Self {
        Self { first_id: random::unique_u128(), ids_used: AtomicU64::new(0) }
    }

    /// Sets `id` and `created`, if they are unset.
    pub(crate) fn finish(&self, mut message: Message) -> Message {
        let Self { first_id, ids_used } = self;
        message.id.get_or_insert_with(|| first_id.wrapping_add(ids_used.fetch_add(1, Relaxed).into()));
        message.created.get_or_insert_with(SystemTime::now);
        message
    }
}
