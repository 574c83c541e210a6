//! Messages that the broker will never take, as lines that `mq put --jsonl` reads.
//!
//! A file appears whole and never changes, so it may be replayed and removed while the spool runs. It is named
//! after its first message, so work that is repeated after a crash replaces it.

use mq_log::Position;
use mq_log::disk::Directory;
use mq_protocol::{Fault, Message, Weight, json};

use super::on;
use crate::spool::SpoolError;

pub(super) const PREFIX: &str = "diverted-";
pub(super) const PARTIAL: &str = "diverted.tmp";
const REASON: &str = "diverted.reason";
const MAX_REASON_BYTES: usize = 512;
const MAX_BYTES: u64 = 64 << 20;
/// What the smallest file counts for, so that their number is bounded too.
const MIN_FILE_BYTES: u64 = 16 << 10;

pub(super) fn write_line(out: &mut Vec<u8>, message: Message, weight: Weight, fault: &Fault) {
    let mut reason = fault.to_string();
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    json::write(out, message.with_attribute(REASON, reason), 1, weight, None);
    out.push(b'\n');
}

/// Makes the lines durable, and says whether there was room for them.
pub(super) fn keep(directory: &dyn Directory, first: Position, lines: &[u8]) -> Result<bool, SpoolError> {
    if used_bytes(directory)? >= MAX_BYTES {
        return Ok(false);
    }
    let name = format!("{PREFIX}{:010}-{:010}.jsonl", first.segment(), first.offset());
    let write = || {
        let file = on(directory, "create", PARTIAL, directory.create(PARTIAL))?;
        on(directory, "write", PARTIAL, file.write_at(0, lines))?;
        on(directory, "sync", PARTIAL, file.sync())?;
        on(directory, "rename", PARTIAL, directory.rename(PARTIAL, &name))?;
        on(directory, "sync", "", directory.sync())
    };
    match write().inspect_err(|_| drop(directory.remove(PARTIAL))) {
        Err(error) if error.is_full() => Ok(false),
        written => written.map(|()| true),
    }
}

fn used_bytes(directory: &dyn Directory) -> Result<u64, SpoolError> {
    let names = on(directory, "list", "", directory.list())?;
    // One that cannot be measured has just been taken away.
    let size = |name: &String| directory.open(name).and_then(|file| file.size()).ok();
    let sizes = names.iter().filter(|name| name.starts_with(PREFIX)).filter_map(size);
    Ok(sizes.map(|bytes| bytes.max(MIN_FILE_BYTES)).sum())
}
