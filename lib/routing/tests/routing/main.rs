//! The crate as its callers see it.

mod errors;
mod index;
mod random;
mod selectors;
mod sieve;
mod topics;

use mq_protocol::{Descriptor, Message};

fn with_descriptor<T>(message: &Message, read: impl FnOnce(&Descriptor<'_>) -> T) -> T {
    read(&Descriptor::of(&message.encode().unwrap()).unwrap())
}
