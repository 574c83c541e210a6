//! Looks into, repairs and restores the data directory of a broker that is not running.

use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::{fmt, fs};

use mq_log::disk::Directory;
use mq_protocol::{Message, json};
use mq_sizing::units::format_count;
use serde::Serialize;

use crate::config::{Definitions, ManagerSettings};
use crate::format::session_name;
use crate::manager::ALL_SESSIONS;
use crate::manager::io::DiskFault;
use crate::runtime::{Access, DataDir, RESTORING};
use crate::storage::{Recovered, STATE_IN_STORE, recover};
use crate::time::WallTime;
use crate::{Config, Error, archive};

/// What [`verify`] or [`repair`] found. Display it for people, or serialize it for programs.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    sound: bool,
    repaired: bool,
    managers: Vec<ManagerFindings>,
    /// The managers that were restored, and that the configuration lacks.
    unserved: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct ManagerFindings {
    name: String,
    queues: Vec<QueueFindings>,
    torn_bytes: u64,
    /// The first hundred.
    damage: Vec<String>,
    damage_count: u64,
    lost_state: Vec<&'static str>,
    set_aside: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct QueueFindings {
    name: String,
    intact: u64,
    /// To this damage.
    lost: u64,
}

/// Reads every record and index page of every manager, and changes nothing. It blocks.
pub fn verify(config: &Config) -> Result<Findings, Error> {
    examine(config, Access::Read)
}

/// Writes damaged messages off, rebuilds a lost store from the log, and rewrites damaged segments. The damaged
/// files are kept under other names. It blocks.
pub fn repair(config: &Config) -> Result<Findings, Error> {
    examine(config, Access::Write)
}

/// Fills an empty data directory from a backup, and then does as [`verify`]. If the backup is not whole, the directory
/// stays empty. It blocks.
pub fn restore(config: &Config, backup: impl Read) -> Result<Findings, Error> {
    let (path, lock) = (&config.data_dir, DataDir::lock(&config.data_dir, Access::Create)?);
    let (failed, staging) = (|source| Error::DataDir { path: path.clone(), source }, path.join(RESTORING));
    if let Some(manager) = lock.managers()?.first() {
        let cause = format!(
            "{} holds the data of manager {manager}; move that away, or give another --data-dir",
            path.display()
        );
        return Err(Error::Restore { cause });
    }
    drop(fs::remove_dir_all(&staging));
    fs::create_dir(&staging).map_err(failed)?;
    if let Err(cause) = archive::unpack(backup, &staging) {
        drop(fs::remove_dir_all(&staging));
        return Err(Error::Restore { cause });
    }
    let sync = || fs::File::open(path)?.sync_all();
    let move_in = || {
        for folder in fs::read_dir(&staging)?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(folder.path(), path.join(folder.file_name()))?;
        }
        sync().and_then(|()| fs::remove_dir(&staging)).and_then(|()| sync())
    };
    move_in().map_err(failed)?;
    let unserved = lock
        .managers()?
        .into_iter()
        .filter(|name| config.managers.iter().all(|known| known.name != *name))
        .collect();
    drop(lock);
    Ok(Findings { unserved, ..verify(config)? })
}

/// Writes the queued messages as JSON lines that `mq put --jsonl` reads, each queue's in the order of delivery.
/// With an address, only that queue's. Each has what is left of its expiry. Expired and damaged messages are left out,
/// and the result says what damage it met. It changes nothing, and blocks.
pub fn dump(config: &Config, queue: Option<&str>, mut out: impl Write) -> Result<Findings, Error> {
    let (name, manager) =
        queue.map(|queue| queue.split_once('@').map_or((queue, None), |(q, m)| (q, Some(m)))).unzip();
    let (mut found, mut written, mut line) = (name.is_none(), Ok(()), Vec::new());
    let managers = each_manager(config, Access::Read, |settings, recovered| {
        let queues = recovered.manager().status().1;
        if manager.flatten().is_some_and(|manager| manager != settings.name) || (found && name.is_some()) {
            return Ok(());
        }
        found |= queues.iter().any(|queue| Some(queue.name.as_str()) == name);
        let now = recovered.manager().now();
        recovered.each_message(name, |queue, held, body| {
            if held.row.expires <= now {
                return ControlFlow::Continue(());
            }
            line.clear();
            let mut message = Message::decode(body).unwrap_or_default();
            let address = match session_name(queue) {
                Some(session) => format!("{ALL_SESSIONS}/{session}@{}", settings.name),
                None => format!("{queue}@{}", settings.name),
            };
            message.expiry = message.expiry.map(|_| held.row.expires.since(now));
            json::write(&mut line, message, held.attempts.saturating_add(1), held.row.weight, Some(&address));
            line.push(b'\n');
            written = std::mem::replace(&mut written, Ok(())).and_then(|()| out.write_all(&line));
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    })?;
    written.and_then(|()| out.flush()).map_err(|source| Error::Output { source })?;
    match queue.filter(|_| !found) {
        Some(queue) => Err(Error::NoSuchQueue { queue: queue.to_owned() }),
        None => Ok(Findings::of(managers, false)),
    }
}

/// Refuses a directory in which [`verify`] would find damage.
pub(crate) fn insist_on_sound(
    directory: Arc<dyn Directory>,
    settings: &Arc<ManagerSettings>,
) -> Result<(), DiskFault> {
    let mut trial = open(&mq_log::disk::overlay(directory), settings)?;
    trial.verify()?;
    trial.manager().damage().finds.first().map_or(Ok(()), |first| {
        let fix =
            "`strict` is set, so nothing was changed; run `mq-broker repair` to go on with what is intact";
        Err(DiskFault::Damaged(format!("{first}; {fix}")))
    })
}

fn examine(config: &Config, access: Access) -> Result<Findings, Error> {
    let managers = each_manager(config, access, |_, recovered| {
        recovered.verify()?;
        if access == Access::Write { recovered.repair() } else { Ok(()) }
    });
    Ok(Findings::of(managers?, access == Access::Write))
}

fn open(directory: &Arc<dyn Directory>, settings: &Arc<ManagerSettings>) -> Result<Recovered, DiskFault> {
    recover(directory, settings, WallTime::now(), &mut fastrand::Rng::new())
}

/// Works on every manager that has a folder, whether or not the configuration names it.
fn each_manager(
    config: &Config,
    access: Access,
    mut work: impl FnMut(&ManagerSettings, &mut Recovered) -> Result<(), DiskFault>,
) -> Result<Vec<ManagerFindings>, Error> {
    let data_dir = DataDir::lock(&config.data_dir, access)?;
    let mut config = config.clone();
    // A look at the data needs no valid settings, as when it is taken without the configuration file.
    if let Ok(managers) = Definitions::load(&config).and_then(|saved| config.managers_with(&saved)) {
        config.managers = managers;
    }
    let mut names = data_dir.managers()?;
    if names.is_empty() {
        let source = io::Error::new(io::ErrorKind::NotFound, "it holds no manager's files");
        return Err(Error::DataDir { path: config.data_dir.clone(), source });
    }
    names.sort_by_key(|name| {
        config.managers.iter().position(|known| known.name == *name).unwrap_or(usize::MAX)
    });
    let mut findings = Vec::new();
    for name in names {
        let (settings, directory) = (Arc::new(config.manager(&name)), data_dir.manager(&name)?);
        let failed = |fault: DiskFault| Error::Storage { manager: name.clone(), cause: fault.to_string() };
        let already_aside = directory.list().unwrap_or_default();
        let mut recovered = open(&directory, &settings).map_err(failed)?;
        work(&settings, &mut recovered).map_err(failed)?;
        let mut found = ManagerFindings::of(name, &recovered);
        found.set_aside.retain(|name| access == Access::Write || already_aside.contains(name));
        findings.push(found);
    }
    Ok(findings)
}

impl Findings {
    /// Whether there was no damage. A write that a crash cut short is none.
    pub fn is_sound(&self) -> bool {
        self.sound
    }

    fn of(managers: Vec<ManagerFindings>, repairing: bool) -> Self {
        let sound = managers.iter().all(|manager| manager.damage_count == 0);
        Self { sound, repaired: repairing && !sound, managers, unserved: Vec::new() }
    }
}

impl ManagerFindings {
    fn of(name: String, recovered: &Recovered) -> Self {
        let damage = recovered.manager().damage();
        let queues = recovered.manager().depths().map(|(name, intact)| QueueFindings {
            name: name.to_owned(),
            intact,
            lost: damage.lost.get(name).copied().unwrap_or(0),
        });
        Self {
            name,
            queues: queues.collect(),
            torn_bytes: recovered.torn_bytes,
            damage: damage.finds.clone(),
            damage_count: damage.count,
            lost_state: if recovered.rebuilt { STATE_IN_STORE.to_vec() } else { Vec::new() },
            set_aside: recovered.files_set_aside(),
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.managers.iter().try_for_each(|manager| write!(f, "{manager}"))?;
        for name in &self.unserved {
            writeln!(
                f,
                "the configuration has no manager {name}, so its messages would not be served; add [managers.{name}]"
            )?;
        }
        f.write_str(match (self.sound, self.repaired) {
            (true, _) => "no damage",
            (false, true) => "repaired",
            (false, false) => "damaged; `mq-broker repair`, or a start, goes on with what is intact",
        })
    }
}

impl fmt::Display for ManagerFindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "manager {}", self.name)?;
        for QueueFindings { name, intact, lost } in &self.queues {
            let lost = if *lost > 0 { format!(", {} lost", format_count(*lost)) } else { String::new() };
            writeln!(f, "  queue {name}: {} intact{lost}", format_count(*intact))?;
        }
        if self.torn_bytes > 0 {
            writeln!(
                f,
                "  the last {} bytes are an incomplete write, as a crash leaves",
                format_count(self.torn_bytes)
            )?;
        }
        self.damage.iter().try_for_each(|what| writeln!(f, "  damage: {what}"))?;
        if let more @ 1.. = self.damage_count - self.damage.len() as u64 {
            writeln!(f, "  damage: {} more", format_count(more))?;
        }
        self.lost_state.iter().try_for_each(|what| writeln!(f, "  lost with the store: {what}"))?;
        self.set_aside.iter().try_for_each(|name| writeln!(f, "  set aside: {name}"))
    }
}
