//! Opens a manager's directory, whatever state it was left in.

use std::sync::Arc;

use mq_log::disk::Directory;
use mq_log::{Damage, Found, Log, LogError, Options, Position, Reader};

use super::engine::{FILE_NAME, io_fault};
use super::jobs::Workers;
use super::store::Store;
use crate::config::ManagerSettings;
use crate::format::Meta;
use crate::manager::io::DiskFault;
use crate::manager::{Manager, Replay};
use crate::time::WallTime;

const STRICT: &str = "`strict` is set, so the broker stops here; unset it to go on with what is intact";

/// Gives the manager as it last was, and the workers for its jobs.
pub(crate) fn recover(
    directory: &Arc<dyn Directory>,
    settings: &Arc<ManagerSettings>,
    wall: WallTime,
    random: &mut fastrand::Rng,
) -> Result<(Manager, Workers), DiskFault> {
    let mut recovery = Recovery { directory, settings, wall, random };
    match recovery.run() {
        Err(DiskFault::Damaged(what)) if settings.strict => {
            Err(DiskFault::Fatal(format!("{what}; {STRICT}")))
        }
        Err(DiskFault::Damaged(what)) => {
            tracing::error!("{what}; setting it aside");
            recovery.set_store_aside()?;
            recovery.run()
        }
        recovered => recovered,
    }
}

struct Recovery<'a> {
    directory: &'a Arc<dyn Directory>,
    settings: &'a Arc<ManagerSettings>,
    wall: WallTime,
    random: &'a mut fastrand::Rng,
}

impl Recovery<'_> {
    /// Fails with `Damaged` only if the store is.
    fn run(&mut self) -> Result<(Manager, Workers), DiskFault> {
        let (store, meta) = self.open_store()?;
        let rebuilding = meta.position == Position::ZERO;
        let options = Options::new(self.settings.segment_bytes, self.random.u32(..));
        let log = Log::open(self.directory.clone(), &options, meta.position).map_err(log_fault)?;
        let end = log.appender.end();
        if log.torn_bytes > 0 {
            tracing::info!(
                bytes = log.torn_bytes,
                "dropped a write that a crash cut short; it had no receipt"
            );
        }

        let manager =
            Manager::new(self.settings.clone(), log.appender, &log.segments, log.writer.last_segment());
        let load = |queue: &str, key| store.page(queue, key);
        let mut replay = Replay::new(manager, &meta, &load);
        if !rebuilding {
            store.each_queue(|name, saved, pages| replay.restore_queue(name, saved, pages))?;
            replay.restore_segments(&store.segments()?, meta.position, store.file_bytes());
        }
        log.damage.iter().try_for_each(|damage| self.damage(&mut replay, damage))?;
        self.replay(&mut replay, &log.reader, &store, meta.position, end)?;
        for segment in
            replay.segments_in_use().into_iter().filter(|&segment| segment < meta.position.segment())
        {
            match log.reader.check(segment) {
                Err(LogError::Damaged(damage)) => self.damage(&mut replay, &damage)?,
                checked => checked.map_err(log_fault)?,
            }
        }

        let now = self.wall.resume(replay.last_seen(), meta.wall_offset);
        replay.manager.set_time(now);
        replay.manager.set_wall_offset(self.wall.offset_from(now));
        if rebuilding {
            // No ticket may name a store that a crash could still undo.
            checkpoint(&mut replay.manager, &store, end)?;
        }
        Ok((replay.finish(), Workers::new(log.writer, log.reader, Arc::new(store))))
    }

    fn open_store(&mut self) -> Result<(Store, Meta), DiskFault> {
        let open = |afresh| Store::open(&**self.directory, self.settings, afresh);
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
        Ok((store, Meta { store_id: self.random.u64(..), ..Meta::default() }))
    }

    fn replay(
        &self,
        replay: &mut Replay<'_>,
        reader: &Reader,
        store: &Store,
        from: Position,
        to: Position,
    ) -> Result<(), DiskFault> {
        let rebuilding = from == Position::ZERO;
        let mut unannounced = rebuilding;
        let mut scan = reader.scan(from, to).map_err(log_fault)?;
        while let Some(found) = scan.advance().map_err(log_fault)? {
            let mut boundary = None;
            match found {
                Found::Record(position, body) => {
                    if std::mem::take(&mut unannounced) {
                        self.announce_rebuild(replay)?;
                    }
                    replay.record(position, body)?;
                }
                Found::Commit(position) => boundary = Some(position),
                Found::Damage(damage) => self.damage(replay, &damage)?,
                _ => {}
            }
            let position = if rebuilding { Some(Position::ZERO) } else { boundary };
            if let Some(position) = position.filter(|_| replay.wants_checkpoint()) {
                checkpoint(&mut replay.manager, store, position)?;
            }
        }
        Ok(())
    }

    fn announce_rebuild(&self, replay: &mut Replay<'_>) -> Result<(), DiskFault> {
        let what = format!("{} is lost", self.directory.path().join(FILE_NAME).display());
        if self.settings.strict {
            return Err(DiskFault::Fatal(format!("{what}; {STRICT}")));
        }
        let cost =
            "messages may be delivered again; counters, attempt counts and stream positions start afresh";
        replay.damage(None, &format!("{what}, and was rebuilt from the log: {cost}"));
        Ok(())
    }

    fn damage(&self, replay: &mut Replay<'_>, damage: &Damage) -> Result<(), DiskFault> {
        if self.settings.strict {
            return Err(DiskFault::Fatal(format!("{damage}; {STRICT}")));
        }
        replay.damage(Some(damage.position.segment()), &damage.to_string());
        Ok(())
    }

    fn set_store_aside(&self) -> Result<(), DiskFault> {
        let directory = self.directory;
        let moved = directory.list().and_then(|names| {
            let free =
                (1..).map(|number| format!("store.{number}.damaged")).find(|name| !names.contains(name));
            directory.rename(FILE_NAME, &free.unwrap_or_default())?;
            directory.sync()
        });
        moved.map_err(|error| io_fault(&directory.path().display().to_string(), &error))
    }
}

fn checkpoint(manager: &mut Manager, store: &Store, position: Position) -> Result<(), DiskFault> {
    let checkpoint = manager.take_checkpoint(position);
    manager.checkpoint_saved(&checkpoint, store.save(&checkpoint)?);
    Ok(())
}

/// Damage that the log cannot get past is no reason to set the store aside.
fn log_fault(error: LogError) -> DiskFault {
    DiskFault::Fatal(error.to_string())
}
