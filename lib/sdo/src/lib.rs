//! Streaming data objects: objects that leave RAM while they are idle, and come back when they are used.

mod roster;

pub use roster::{Policy, Roster, Usage, Window};
