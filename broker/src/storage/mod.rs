//! A manager's disk work: recovery, the jobs that it hands out, and its store. Every call here may block.

mod engine;
mod inspect;
mod jobs;
mod positions;
mod recovery;
mod retained;
mod sessions;
mod shares;
mod store;

use mq_log::LogError;

pub(crate) use self::jobs::Workers;
pub(crate) use self::recovery::{Recovered, STATE_IN_STORE, recover};
use crate::manager::io::DiskFault;

impl From<LogError> for DiskFault {
    fn from(error: LogError) -> Self {
        let text = error.to_string();
        match error {
            _ if error.is_full() => Self::Full(text),
            LogError::Damaged(_) => Self::Damaged(text),
            LogError::Io { action, .. } if action != "sync" => Self::Passing(text),
            _ => Self::Fatal(text),
        }
    }
}
