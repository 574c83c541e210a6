//! Opens a manager's directory, whatever state it was left in.

use std::collections::BTreeSet;
use std::sync::Arc;

use mq_log::disk::Directory;
use mq_log::{Damage, Found, Log, LogError, Options, Position, Reader, Writer};

use super::engine::{FILE_NAME, io_fault};
use super::jobs::Workers;
use super::store::Store;
use crate::config::ManagerSettings;
use crate::format::Meta;
use crate::manager::io::DiskFault;
use crate::manager::{Manager, Replay};
use crate::time::WallTime;

/// A replay reports its progress once in so many segments.
const PROGRESS_SEGMENTS: u32 = 32;

/// What only the store knows, and a rebuild cannot bring back.
pub(crate) const STATE_IN_STORE: [&str; 7] = [
    "counters, which start again from the messages in the log",
    "attempt counts and back-offs",
    "retained messages, apart from those that the log still has",
    "sessions, with their subscriptions and messages, apart from what the log still has of them",
    "stream positions, so a resend may be stored twice",
    "some acknowledgements, so those messages are delivered again",
    "which messages the log should hold, so any in missing or damaged segments go uncounted",
];

/// A manager as it last was, not yet running.
pub(crate) struct Recovered {
    pub(super) replay: Replay,
    pub(super) writer: Writer,
    pub(super) reader: Reader,
    pub(super) store: Arc<Store>,
    /// The part of the log that was replayed.
    pub(super) replayed: std::ops::Range<Position>,
    pub(crate) torn_bytes: u64,
    /// Whether the store was lost, and made again from the log.
    pub(crate) rebuilt: bool,
}

/// Takes up the last checkpoint, and replays the log after it.
pub(crate) fn recover(
    directory: &Arc<dyn Directory>,
    settings: &Arc<ManagerSettings>,
    wall: WallTime,
    random: &mut fastrand::Rng,
) -> Result<Recovered, DiskFault> {
    match Recovered::open(directory, settings, wall, random) {
        Err(DiskFault::Damaged(what)) => {
            set_store_aside(&**directory)?;
            let mut recovered = Recovered::open(directory, settings, wall, random)?;
            recovered.replay.damage(None, &what);
            Ok(recovered)
        }
        recovered => recovered,
    }
}

impl Recovered {
    /// The manager, and the workers for its jobs.
    pub(crate) fn start(self) -> (Manager, Workers) {
        let set_aside = self.files_set_aside().first().map(|name| self.reader.directory().path().join(name));
        let set_aside = set_aside.map(|path| path.display().to_string());
        (self.replay.finish(set_aside), Workers::new(self.writer, self.reader, self.store))
    }

    /// Fails with `Damaged` only if the store is.
    fn open(
        directory: &Arc<dyn Directory>,
        settings: &Arc<ManagerSettings>,
        wall: WallTime,
        random: &mut fastrand::Rng,
    ) -> Result<Self, DiskFault> {
        let (store, meta) = open_store(directory, settings, random)?;
        let options = Options::new(settings.segment_bytes, random.u32(..));
        let log = Log::open(directory.clone(), &options, meta.position).map_err(log_fault)?;
        if log.torn_bytes > 0 {
            tracing::info!(bytes = log.torn_bytes, "dropped an incomplete last write, as a crash leaves");
        }
        let replayed = meta.position..log.appender.end();
        let manager = Manager::new(settings.clone(), log.appender, &log.segments, log.writer.last_segment());
        let replay = Replay::new(manager, &meta, random.u64(1..), store.clone());
        let (writer, reader, torn_bytes) = (log.writer, log.reader, log.torn_bytes);
        let mut recovered = Self { replay, writer, reader, store, replayed, torn_bytes, rebuilt: false };

        log.damage.iter().for_each(|damage| recovered.note(damage));
        if meta.position != Position::ZERO {
            recovered.restore(meta.position)?;
        }
        recovered.replay_log()?;
        recovered.replay.resume(wall);
        if meta.position == Position::ZERO {
            // No ticket may name a store that a crash could still undo.
            recovered.checkpoint(recovered.replayed.end)?;
        }
        Ok(recovered)
    }

    fn restore(&mut self, checkpointed: Position) -> Result<(), DiskFault> {
        for (name, saved, pages) in self.store.queues()? {
            self.replay.restore_queue(&name, saved, pages);
        }
        let (uses, shared) = (self.store.segments()?, self.store.shared_segments()?);
        self.replay.restore_segments(&uses, &shared, checkpointed, self.store.file_bytes());
        self.replay.restore_sessions(self.store.session_totals()?, self.store.sieve()?);
        self.replay.restore_retained(self.store.has_retained()?);
        let needed: BTreeSet<_> = uses.iter().chain(&shared).map(|&(segment, _)| segment).collect();
        for &segment in needed.range(..checkpointed.segment()) {
            match self.reader.check(segment) {
                Err(LogError::Damaged(damage)) => self.note(&damage),
                checked => checked.map_err(log_fault)?,
            }
        }
        Ok(())
    }

    fn replay_log(&mut self) -> Result<(), DiskFault> {
        let (from, to) = (self.replayed.start, self.replayed.end);
        let mut scan = self.reader.scan(from, to).map_err(log_fault)?;
        let mut next_report = 0;
        while let Some(found) = scan.advance().map_err(log_fault)? {
            let mut boundary = None;
            match found {
                Found::Record(position, body) => {
                    if from == Position::ZERO && !std::mem::replace(&mut self.rebuilt, true) {
                        let what = "is lost, and is rebuilt from the log; messages may be delivered again";
                        self.replay.damage(None, &format!("{} {what}", self.store.place()));
                    }
                    if position.segment() >= next_report {
                        tracing::info!(
                            "replaying the log at segment {} of {}",
                            position.segment(),
                            to.segment()
                        );
                        next_report = position.segment() + PROGRESS_SEGMENTS;
                    }
                    self.replay.record(position, body)?;
                }
                Found::Commit(position) => boundary = Some(position),
                Found::Damage(damage) => self.note(&damage),
                _ => {}
            }
            let position = if from == Position::ZERO { Some(from) } else { boundary };
            if let Some(position) = position.filter(|_| self.replay.wants_checkpoint()) {
                self.checkpoint(position)?;
            }
        }
        Ok(())
    }

    pub(super) fn note(&mut self, damage: &Damage) {
        self.replay.damage(Some(damage.position.segment()), &damage.to_string());
    }

    /// On a full disk, a manager that has a store starts all the same, and saves the checkpoint later.
    pub(super) fn checkpoint(&mut self, position: Position) -> Result<(), DiskFault> {
        // Past this checkpoint, no later start would find the damage again.
        for &segment in &self.replay.manager.damage().segments {
            self.reader.set_aside(segment).map_err(log_fault)?;
        }
        let checkpoint = self.replay.manager.begin_checkpoint(position);
        let result = self.store.save(&checkpoint);
        let fault = result.as_ref().err().cloned();
        self.replay.manager.checkpoint_done(result);
        match fault {
            Some(DiskFault::Full(_)) if self.replayed.start != Position::ZERO => Ok(()),
            fault => fault.map_or(Ok(()), Err),
        }
    }
}

fn open_store(
    directory: &Arc<dyn Directory>,
    settings: &ManagerSettings,
    random: &mut fastrand::Rng,
) -> Result<(Arc<Store>, Meta), DiskFault> {
    let open = |afresh| Store::open(directory.clone(), settings, afresh).map(Arc::new);
    let mut store = open(false)?;
    match store.meta()? {
        Some(meta) if meta.position != Position::ZERO => return Ok((store, meta)),
        // A rebuild that was cut short starts again.
        Some(_) => {
            drop(store);
            store = open(true)?;
        }
        None => {}
    }
    Ok((store, Meta { store_id: random.u64(..), ..Meta::default() }))
}

pub(super) fn is_set_aside(name: &str) -> bool {
    name.ends_with(".damaged")
}

fn set_store_aside(directory: &dyn Directory) -> Result<(), DiskFault> {
    let moved = directory.list().and_then(|names| {
        let free = (1..).map(|number| format!("store.{number}.damaged")).find(|name| !names.contains(name));
        directory.rename(FILE_NAME, &free.unwrap_or_default())?;
        directory.sync()
    });
    moved.map_err(|error| io_fault(&directory.path().display().to_string(), &error))
}

/// Damage that the log cannot get past is no reason to set the store aside.
pub(super) fn log_fault(error: LogError) -> DiskFault {
    match DiskFault::from(error) {
        DiskFault::Damaged(what) => DiskFault::Fatal(what),
        fault => fault,
    }
}
