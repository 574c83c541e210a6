//! A manager's disk work: recovery, the jobs that it hands out, and its store. Every call here may block.

mod engine;
mod inspect;
mod jobs;
pub(crate) mod label;
mod positions;
mod recovery;
mod retained;
mod sessions;
mod shares;
mod store;

use mq_log::LogError;
use mq_log::disk::Directory;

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

/// Gives a small file new contents, durably and in one step.
pub(crate) fn replace_file(folder: &dyn Directory, name: &str, contents: &[u8]) -> std::io::Result<()> {
    let partial = format!("{name}.partial");
    let file = folder.create(&partial)?;
    file.write_at(0, contents)?;
    file.sync()?;
    folder.rename(&partial, name)?;
    folder.sync()
}
