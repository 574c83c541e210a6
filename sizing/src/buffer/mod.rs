//! From a stated workload to the number of messages a queue must hold.

mod classic;
mod depths;
mod error;
mod service_times;
mod size;
mod workload;

pub use classic::Classic;
pub use error::SizingError;
pub use service_times::ServiceTimes;
pub use size::{Batches, BufferSize, Method};
pub use workload::{MAX_BATCH, MAX_CV, MAX_SERVERS, Workload};
