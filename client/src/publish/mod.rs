//! Publishing.

mod publisher;
mod receipt;

pub use publisher::Publisher;
pub use receipt::PendingReceipt;
