//! A spool's files: the log of messages, the checkpoint, and what is set aside. Every call waits for the disk.

mod diverted;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod lock;
mod record;
mod recovery;
mod slots;

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use mq_log::disk::Directory;
use mq_log::{LogError, Position, Reader, Writer};
use mq_protocol::frame::Envelope;
use mq_protocol::{Fault, Message};

pub(super) use self::lock::Lock;
pub(super) use self::record::Header;
pub(super) use self::recovery::{Recovered, Request, peek, rehearse};
use self::slots::Slots;
use super::SpoolError;
use super::state::Stamped;
use super::work::{Commit, Disposal, Done, Tidied, Tidy, Work};

/// An emptied segment is kept for reuse until so many are ready. With one, it would always come too late.
const READY_SEGMENTS: u32 = 2;

pub(super) struct Store {
    slots: Slots,
    writer: Writer,
    reader: Reader,
    /// The count of forwarded messages in the last checkpoint, and its oldest message.
    forwarded: u64,
    oldest: Option<Position>,
}

impl Store {
    /// Does one job. `wall` is the time since 1970.
    pub(super) fn perform(&mut self, work: Work, wall: Duration) -> Done {
        let done = match work {
            Work::Commit(mut commit) => match self.commit(&mut commit, wall) {
                Err(error) if error.is_full() => Ok(Done::Postponed(commit)),
                written => written.map(|()| Done::Committed(commit.checkpoint)),
            },
            Work::Load { first, messages, now } => {
                let envelopes =
                    messages.iter().map(|stamped| self.load(stamped, now)).collect::<Result<_, _>>();
                envelopes.map(|envelopes| Done::Loaded { first, envelopes })
            }
            Work::Divert(refused) => self.divert(&refused).map(Done::Diverted),
            Work::Tidy(tidy) => self.tidy(tidy).map(Done::Tidied),
        };
        done.unwrap_or_else(Done::Failed)
    }

    fn commit(&mut self, commit: &mut Commit, wall: Duration) -> Result<(), SpoolError> {
        while let Some(batch) = commit.batches.front_mut() {
            self.writer.write(batch).map_err(SpoolError::log)?;
            commit.batches.pop_front();
        }
        let checkpoint = Arc::make_mut(&mut commit.checkpoint);
        if checkpoint.state.books.forwarded > self.forwarded {
            checkpoint.times.last_confirmation = Some(wall);
        }
        if commit.oldest != self.oldest {
            checkpoint.times.oldest_created = commit.oldest.and_then(|oldest| created(&self.reader, oldest));
        }
        self.slots.save(checkpoint, wall)?;
        (self.forwarded, self.oldest) = (checkpoint.state.books.forwarded, commit.oldest);
        Ok(())
    }

    /// A message with what is left of its expiry, or a void if it is damaged.
    fn load(&self, stamped: &Stamped, now: Duration) -> Result<Envelope, SpoolError> {
        let message = self.read(stamped.extent.position)?.and_then(|(header, encoded)| {
            let Some(left) = header.time_left(now) else { return Some(encoded) };
            Message::decode(encoded).ok()?.with_expiry(left).encode().ok()
        });
        Ok(message.map_or_else(Envelope::void, |message| Envelope::new(message).with_weight(stamped.weight)))
    }

    fn read(&self, position: Position) -> Result<Option<(Header, Bytes)>, SpoolError> {
        let mut body = Vec::new();
        match self.reader.read(position, &mut body) {
            Err(LogError::Damaged(_)) => set_aside(&self.reader, position.segment())?,
            read => read.map_err(SpoolError::log)?,
        }
        let body = Bytes::from(body);
        Ok(Header::split(&body).map(|(header, message)| (header, body.slice_ref(message))))
    }

    fn divert(&self, refused: &[(Stamped, Fault)]) -> Result<Vec<Disposal>, SpoolError> {
        let (mut lines, mut readable) = (Vec::new(), Vec::new());
        for (stamped, fault) in refused {
            let message =
                self.read(stamped.extent.position)?.and_then(|(_, bytes)| Message::decode(bytes).ok());
            readable.push(message.is_some());
            if let Some(message) = message {
                diverted::write_line(&mut lines, message, stamped.weight, fault);
            }
        }
        let is_kept = !lines.is_empty()
            && diverted::keep(self.reader.directory(), refused[0].0.extent.position, &lines)?;
        let disposal = if is_kept { Disposal::SetAside } else { Disposal::NoRoom };
        Ok(readable
            .into_iter()
            .map(|is_read| if is_read { disposal } else { Disposal::Unreadable })
            .collect())
    }

    fn tidy(&mut self, Tidy { present, retire, pack }: Tidy) -> Result<Tidied, SpoolError> {
        for segment in retire {
            let is_wanted = self.writer.last_segment() < present + READY_SEGMENTS;
            if !is_wanted || unless_full(self.writer.recycle(segment))?.is_none() {
                self.writer.remove(segment).map_err(SpoolError::log)?;
            }
        }
        let packed = match &pack {
            Some((segment, offsets)) => match self.reader.pack(*segment, offsets) {
                // The file is missing. Its messages are counted when their turn comes.
                Err(LogError::Damaged(_)) => Some((*segment, 0)),
                size => unless_full(size)?.map(|size| (*segment, size)),
            },
            None => None,
        };
        if self.writer.last_segment() == present {
            unless_full(self.writer.extend())?;
        }
        let last_segment = self.writer.last_segment();
        Ok(Tidied {
            last_segment,
            packed,
            lacked_room: last_segment == present || pack.is_some() != packed.is_some(),
        })
    }
}

/// When a message was created, since 1970. One that cannot be read is dealt with when it is sent.
fn created(reader: &Reader, position: Position) -> Option<Duration> {
    let mut body = Vec::new();
    reader.read(position, &mut body).ok()?;
    let body = Bytes::from(body);
    let message = Message::decode(body.slice_ref(Header::split(&body)?.1)).ok()?;
    message.created?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

/// Keeps a damaged segment for a person to look at. Forwarding matters more, if there is no room for that.
fn set_aside(reader: &Reader, segment: u32) -> Result<(), SpoolError> {
    unless_full(reader.set_aside(segment)).map(drop)
}

fn unless_full<T>(result: Result<T, LogError>) -> Result<Option<T>, SpoolError> {
    match result {
        Err(error) if error.is_full() => Ok(None),
        other => other.map(Some).map_err(SpoolError::log),
    }
}

/// Names the action and the file in the result of a file operation.
fn on<T>(
    directory: &dyn Directory,
    action: &'static str,
    name: &str,
    result: io::Result<T>,
) -> Result<T, SpoolError> {
    result.map_err(|source| SpoolError::io(action, &directory.path().join(name))(source))
}
