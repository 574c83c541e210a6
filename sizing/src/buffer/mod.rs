//! From a stated workload to the number of messages a queue must hold.

mod classic;
mod error;
mod size;
mod workload;

pub use classic::Classic;
pub use error::SizingError;
pub use size::BufferSize;
pub use workload::{MAX_CV, Workload};
