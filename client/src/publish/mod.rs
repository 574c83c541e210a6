//! Publishing.

mod finisher;
mod publisher;
mod receipt;

pub(crate) use finisher::Finisher;
pub use publisher::Publisher;
pub use receipt::PendingReceipt;
