//! Opens a spool: takes its newest checkpoint, and finds in the log the messages that it still holds.
//!
//! | Found | Verdict |
//! |---|---|
//! | One slot fails its check | It was torn. Nothing was said on the strength of it. |
//! | The log goes on past the checkpoint | Those messages are accepted, though nobody was told. |
//! | The log lacks messages that the books hold | They are dropped as damaged, and their segments set aside. |
//! | A stamped message is unreadable | That shows when it is sent, and the broker may have it. |
//! | Both slots fail their checks | It starts again under a new identity, with all that the log has. |
//! | Both slots are missing | The same, if every file and record is of a kind that a spool writes. |
//! | Any file has a later format | An error, before anything is written. |
//! | The system fails to read a slot | An error: the slot may be the newer, and have been acted on. |

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mq_log::disk::Directory;
use mq_log::{Appender, Found, Log, Options, Position, SegmentFile};
use mq_protocol::Summary;
use mq_sizing::units::format_count;

use super::slots::{self, Saved, Slots};
use super::{Header, Store, created, diverted, on, set_aside};
use crate::DEFAULT_SERVER;
use crate::spool::engine::{Backlog, Held};
use crate::spool::state::{Checkpoint, Extent, State};
use crate::spool::{LinkState, SpoolError, WhenFull};

/// A wall clock that shows less than 2020 has not been set.
const EARLIEST_WALL: Duration = Duration::from_secs(1_577_836_800);
const LONGEST_DOWNTIME: Duration = Duration::from_hours(180 * 24);

/// What the application asks for. A setting that it leaves out stays as the spool has it.
#[derive(Clone, Debug, Default)]
pub(in crate::spool) struct Request {
    pub(in crate::spool) queue: String,
    pub(in crate::spool) origin: Option<String>,
    pub(in crate::spool) servers: Option<Vec<String>>,
    pub(in crate::spool) default_origin: String,
    pub(in crate::spool) max_messages: Option<u64>,
    pub(in crate::spool) max_bytes: Option<u64>,
    pub(in crate::spool) when_full: Option<WhenFull>,
    pub(in crate::spool) segment_bytes: Option<u32>,
}

/// What the engine starts from.
pub(in crate::spool) struct Recovered {
    pub(in crate::spool) checkpoint: Checkpoint,
    pub(in crate::spool) appender: Appender,
    pub(in crate::spool) backlog: Backlog,
    pub(in crate::spool) segments: Vec<SegmentFile>,
    pub(in crate::spool) last_segment: u32,
}

impl Store {
    /// Opens or makes the spool, for up to `window` messages in flight. The caller has the directory to itself.
    pub(in crate::spool) fn open(
        directory: Arc<dyn Directory>,
        request: &Request,
        window: u64,
        wall: Duration,
        seed: u64,
    ) -> Result<(Self, Recovered), SpoolError> {
        let mut random = fastrand::Rng::with_seed(seed);
        let saved = slots::newest(&*directory)?;
        Log::check_format(directory.clone()).map_err(SpoolError::log)?;
        let mut checkpoint = match &saved {
            Some(saved) => resume(saved, wall),
            None => begin(&directory, request, random.u64(..))?,
        };
        if checkpoint.state.queue != request.queue {
            return Err(SpoolError::OtherQueue {
                path: directory.path().into(),
                queue: checkpoint.state.queue,
            });
        }
        let was_random = checkpoint.state.terms.when_full == WhenFull::Random;
        apply(request, &mut checkpoint.state);

        let mut slots = Slots::open(directory.clone(), saved.as_ref(), window)?;
        if saved.is_none() {
            // Now, so that a log with no checkpoint is always a sign of damage.
            slots.save(&checkpoint, wall)?;
        }
        let (log, backlog) = replay(directory.clone(), &mut checkpoint, random.u32(..))?;
        let State { terms, books, .. } = checkpoint.state;
        if saved.is_some() && books.held > 0 && was_random != (terms.when_full == WhenFull::Random) {
            return Err(SpoolError::OtherPolicy { path: directory.path().into() });
        }
        slots.save(&checkpoint, wall)?;

        let Log { appender, writer, reader, segments, .. } = log;
        let last_segment = writer.last_segment();
        Ok((
            Self {
                slots,
                writer,
                reader,
                forwarded: books.forwarded,
                oldest: backlog.oldest_held(&checkpoint.state),
            },
            Recovered { checkpoint, appender, backlog, segments, last_segment },
        ))
    }
}

/// The state of a spool that another process has open, as it was last synced.
pub(in crate::spool) fn peek(directory: &dyn Directory) -> Result<Checkpoint, SpoolError> {
    // A busy writer can be caught in the midst of both slots, one after the other.
    for _ in 0..8 {
        if let Some(saved) = slots::newest(directory)? {
            return Ok(saved.checkpoint);
        }
    }
    let names = on(directory, "list", "", directory.list())?;
    let has_slots = names.iter().any(|name| slots::NAMES.contains(&name.as_str()));
    let is_damaged = if has_slots { names.len() > slots::NAMES.len() } else { looks_like_spool(&names) };
    let path = directory.path().into();
    Err(if is_damaged { SpoolError::Damaged { path } } else { SpoolError::Missing { path } })
}

/// The state in which opening would find a spool. Nothing is written.
pub(in crate::spool) fn rehearse(directory: Arc<dyn Directory>) -> Result<Checkpoint, SpoolError> {
    let mut checkpoint = peek(&*directory)?;
    replay(mq_log::disk::overlay(directory), &mut checkpoint, 0)?;
    checkpoint.state.set_link(LinkState::Closed, None);
    checkpoint.state.is_jammed = false;
    Ok(checkpoint)
}

fn resume(saved: &Saved, wall: Duration) -> Checkpoint {
    let mut checkpoint = saved.checkpoint.clone();
    let downtime = wall.checked_sub(saved.wall).filter(|_| saved.wall >= EARLIEST_WALL);
    checkpoint.clock += downtime.filter(|time| *time <= LONGEST_DOWNTIME).unwrap_or_default();
    checkpoint.state.alarms.clear();
    checkpoint.state.is_jammed = false;
    checkpoint
}

fn begin(shared: &Arc<dyn Directory>, request: &Request, forwarder: u64) -> Result<Checkpoint, SpoolError> {
    let directory = &**shared;
    let (queue, origin) = (request.queue.clone(), request.default_origin.clone());
    let mut state =
        State { forwarder, queue, origin, servers: vec![DEFAULT_SERVER.into()], ..State::default() };
    let names = on(directory, "list", "", directory.list())?;
    let (own, others): (Vec<_>, Vec<_>) = names
        .iter()
        .filter(|name| *name != "lost+found")
        .partition(|name| slots::NAMES.contains(&name.as_str()));
    match (own.is_empty(), others.is_empty()) {
        (_, true) => {}
        (true, false) if looks_like_spool(&names) && has_only_messages(shared.clone())? => state.raise_alarm(
            "the spool's state is missing; its accounts start again, and messages that it had forwarded or \
             dropped may be sent",
        ),
        (true, false) => return Err(SpoolError::Occupied { path: directory.path().into() }),
        (false, false) => {
            for name in own {
                let aside = format!("{name}.{forwarder:016x}.damaged");
                on(directory, "set aside", name, directory.link(name, &aside))?;
                on(directory, "replace", name, directory.create(name))?;
            }
            state.raise_alarm(
                "the spool's state is damaged, and set aside; its accounts start again, and messages that it had \
                 forwarded or dropped may be sent; check the disk",
            );
        }
    }
    Ok(Checkpoint { state, ..Checkpoint::default() })
}

/// Whether these are the names of segments, and of nothing that a spool would not leave beside them.
fn looks_like_spool(names: &[String]) -> bool {
    let is_segment = |name: &String| {
        name.split_once('.').is_some_and(|(number, kind)| {
            number.len() == 10 && number.parse::<u32>().is_ok() && matches!(kind, "log" | "packed")
        })
    };
    let is_leftover = |name: &String| {
        name.starts_with(diverted::PREFIX)
            || name.ends_with(".damaged")
            || name.ends_with(".partial")
            || [diverted::PARTIAL, "lost+found"].contains(&name.as_str())
    };
    names.iter().any(is_segment) && names.iter().all(|name| is_segment(name) || is_leftover(name))
}

/// A broker's log has the same names and other records, and a spool would recycle it. Nothing is written.
fn has_only_messages(directory: Arc<dyn Directory>) -> Result<bool, SpoolError> {
    let check = || -> Result<bool, mq_log::LogError> {
        let log = Log::open(mq_log::disk::overlay(directory), &Options::new(0, 0), Position::ZERO)?;
        let mut scan = log.reader.scan(Position::ZERO, log.appender.end())?;
        while let Some(found) = scan.advance()? {
            if matches!(found, Found::Record(position, body) if describe(position, body).is_none()) {
                return Ok(false);
            }
        }
        Ok(true)
    };
    check().map_err(SpoolError::log)
}

fn apply(request: &Request, state: &mut State) {
    let terms = &mut state.terms;
    terms.max_messages = request.max_messages.unwrap_or(terms.max_messages);
    terms.max_bytes = request.max_bytes.unwrap_or(terms.max_bytes);
    terms.when_full = request.when_full.unwrap_or(terms.when_full);
    terms.segment_bytes = request.segment_bytes.unwrap_or(terms.segment_bytes);
    if let Some(origin) = &request.origin {
        state.origin.clone_from(origin);
    }
    if let Some(servers) = &request.servers {
        state.servers.clone_from(servers);
    }
    state.set_link(LinkState::Connecting, None);
}

/// Reads the whole log, and brings the checkpoint up to its end.
fn replay(
    directory: Arc<dyn Directory>,
    checkpoint: &mut Checkpoint,
    tag: u32,
) -> Result<(Log, Backlog), SpoolError> {
    let (state, logged) = (&mut checkpoint.state, Position::from(checkpoint.logged));
    let log = Log::open(directory, &Options::new(state.terms.segment_bytes, tag), logged)
        .map_err(SpoolError::log)?;
    let mut missing = state.books.held.saturating_sub(state.stamped.len() as u64);
    (state.books.held, state.books.held_bytes) = (0, 0);
    state.stamped.iter().for_each(|stamped| state.books.hold(stamped.extent));

    let (mut backlog, mut damaged) = (Backlog::new(&checkpoint.marks), BTreeSet::new());
    let mut scan = log.reader.scan(Position::ZERO, log.appender.end()).map_err(SpoolError::log)?;
    while let Some(found) = scan.advance().map_err(SpoolError::log)? {
        match found {
            Found::Record(position, body) => {
                let Some((rank, held)) = describe(position, body) else { continue };
                if backlog.push(rank, held) {
                    state.books.hold(held.extent);
                    missing = missing.saturating_sub((position < logged).into());
                }
            }
            Found::Damage(damage) => drop(damaged.insert(damage.position.segment())),
            _ => {}
        }
    }
    // Damage that has cost nothing is not worth an alarm: a segment that was being recycled looks the same.
    if missing > 0 {
        damaged.into_iter().try_for_each(|segment| set_aside(&log.reader, segment))?;
        state.books.drops.damaged += missing;
        let count = format_count(missing);
        state.raise_alarm(&format!(
            "{count} message(s) are lost to damage; what is left of them is in *.damaged; check the disk"
        ));
    }
    checkpoint.times.oldest_created =
        backlog.oldest_held(state).and_then(|oldest| created(&log.reader, oldest));
    checkpoint.logged = log.appender.end().into();
    Ok((log, backlog))
}

pub(super) fn describe(position: Position, body: &[u8]) -> Option<(u8, Held)> {
    let (header, message) = Header::split(body)?;
    let payload_bytes = Summary::of(message).ok()?.payload_bytes as u32;
    let extent = Extent { position, record_bytes: Header::record_bytes(message.len()) as u32, payload_bytes };
    Some((header.rank, Held { extent, expires_ms: header.expires_ms }))
}

#[cfg(test)]
mod tests {
    use mq_log::disk::SimulatedDisk;

    use super::*;

    #[test]
    fn a_log_of_other_records_is_not_salvaged() {
        let disk: Arc<dyn Directory> = Arc::new(SimulatedDisk::new(0));
        let mut log = Log::open(disk.clone(), &Options::new(4 << 10, 1), Position::ZERO).unwrap();
        log.appender.append(&[b"other"]);
        log.appender.commit();
        log.writer.write(&mut log.appender.take(log.writer.last_segment()).unwrap()).unwrap();
        let opened = Store::open(disk, &Request::default(), 1, Duration::ZERO, 0);
        assert!(matches!(opened, Err(SpoolError::Occupied { .. })));
    }
}
