//! Consuming.

mod builder;
mod consumer;
mod delivery;

pub use builder::ConsumerBuilder;
pub use consumer::Consumer;
pub use delivery::Delivery;
