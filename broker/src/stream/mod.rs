//! The receiver's half of a stream, whether its messages go to the log or to a cluster.

mod accounts;
mod answers;
mod resuming;

use mq_protocol::frame::OpenStream;
use mq_protocol::{ErrorCode, Fault};

pub(crate) use self::accounts::{describe_gap, origin_status};
pub(crate) use self::answers::Answers;
pub(crate) use self::resuming::{Lookup, Resumption, resume};

pub(crate) const MAX_ORIGIN_BYTES: usize = 128;

/// Refuses a request that is wrong whatever its destination.
pub(crate) fn check_stream(request: &OpenStream) -> Result<(), Fault> {
    if !(1..=MAX_ORIGIN_BYTES).contains(&request.origin.len()) {
        let text = format!("the origin is {} bytes long; use 1 to {MAX_ORIGIN_BYTES}", request.origin.len());
        return Err(Fault::new(ErrorCode::BadName, text));
    }
    if request.forwarder.is_some() && request.epoch == 0 {
        let text = "a forwarder's epoch is 0; draw one at random".to_owned();
        return Err(Fault::new(ErrorCode::BadFrame, text));
    }
    Ok(())
}
