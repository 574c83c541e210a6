//! Changes which queues are declared, and how: by an operator's order, or by reading the configuration again.
//!
//! Either way the whole configuration is resolved as at a start, so no change is taken that a restart would refuse.

use std::sync::Arc;

use mq_protocol::admin::{Effect, Settings};
use mq_protocol::{DEAD_LETTER, ErrorCode, Fault, TOPICS, check_name};
use serde_json::Value;
use tokio::task::spawn_blocking;
use toml::Table;

use super::{bad_request, interrupted};
use crate::config::{DEFINITIONS_FILE, Definitions, ManagerSettings};
use crate::hub::Hub;
use crate::manager::chores::Task;
use crate::manager::{ALL_SESSIONS, Manager};
use crate::runtime::ManagerHandle;
use crate::security::Policy;
use crate::{Config, ConfigError};

#[derive(Debug)]
pub(super) struct Declared {
    pub(super) config: Config,
    pub(super) definitions: Definitions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Declarer {
    File,
    Operator,
}

impl Declarer {
    pub(super) fn name(self) -> &'static str {
        if self == Self::File { "file" } else { "operator" }
    }
}

pub(super) enum Edit {
    Create(Settings),
    Change(Settings),
    Delete,
}

impl Declared {
    pub(super) fn table_of(&self, manager: usize, queue: &str) -> Option<(Declarer, &Table)> {
        let manager = &self.config.managers[manager];
        let in_file = manager.queues.get(queue).and_then(|queue| queue.stated.as_deref());
        let by_operator =
            || self.definitions.get(&manager.name, queue).map(|table| (Declarer::Operator, table));
        in_file.map(|table| (Declarer::File, table)).or_else(by_operator)
    }

    /// The queue's table after an edit.
    fn edited(&self, manager: usize, queue: &str, edit: Edit) -> Result<Option<Table>, Fault> {
        let conflict = |cause: &str| Err(Fault::new(ErrorCode::Conflict, format!("{queue}: {cause}")));
        let channels = &self.config.managers[manager].channels;
        let is_needed = queue == DEAD_LETTER
            || channels.iter().any(|own| own.from.server.is_none() && own.from.queue() == queue);
        let (old, patch) = match (edit, self.table_of(manager, queue)) {
            (_, Some((Declarer::File, _))) => {
                return conflict(
                    "the configuration file declares it; edit that, and reload, or for a replicated queue restart",
                );
            }
            (Edit::Create(_), Some(_)) => return conflict("it has been created before; change it instead"),
            (Edit::Delete, _) if is_needed => {
                return conflict("the manager or a channel needs it; purge it instead");
            }
            (Edit::Delete, _) => return Ok(None),
            (Edit::Create(patch) | Edit::Change(patch), old) => {
                (old.map(|(_, table)| as_settings(table)), patch)
            }
        };
        as_table(merged(old.unwrap_or_default(), patch)).map(Some)
    }

    /// Makes a queue's new table durable, if the configuration can take it.
    fn commit(
        &mut self,
        manager: usize,
        queue: &str,
        table: Option<Table>,
    ) -> Result<Vec<ManagerSettings>, Fault> {
        let (name, mut definitions) = (&self.config.managers[manager].name, self.definitions.clone());
        definitions.set(name, queue, table).map_err(bad_request)?;
        let managers = self.config.managers_with(&definitions).map_err(bad_request)?;
        let folder = self.config.data_dir.join(name);
        mq_log::disk::open(&folder).and_then(|folder| definitions.save(name, &*folder)).map_err(|error| {
            let code =
                if mq_log::disk::is_full(&error) { ErrorCode::DiskFull } else { ErrorCode::StorageFailed };
            Fault::new(code, format!("cannot write {}: {error}", folder.join(DEFINITIONS_FILE).display()))
        })?;
        self.definitions = definitions;
        Ok(managers)
    }
}

pub(super) async fn edit(hub: Arc<Hub>, address: &str, edit: Edit) -> Result<Effect, Fault> {
    let (queue, place) = hub.locate(address)?;
    check_name(queue).map_err(|_| bad_request(format!("{queue}: only a queue that lasts has settings")))?;
    let (manager, name) = (&hub.managers[place], queue.to_owned());
    let mut declared = hub.desk.declared.clone().lock_owned().await;
    let is_new = match manager.call(move |manager| manager.detail(&name)).await? {
        Err(fault) if !matches!(edit, Edit::Create(_)) => return Err(fault),
        found => found.is_err(),
    };
    if is_new && let Some(max) = declared.config.managers[place].max_queues {
        check_room(manager, max).await?;
    }
    let (table, name) = (declared.edited(place, queue, edit)?, queue.to_owned());
    let is_deletion = table.is_none();
    let commit = move || (declared.commit(place, &name, table), declared);
    // Nobody may declare it again before its messages are gone.
    let (managers, _declared) = spawn_blocking(commit).await.map_err(interrupted)?;
    let settings = Arc::new(managers?.swap_remove(place));
    manager.call(|manager| manager.reconfigure(settings)).await?;
    if is_deletion {
        return Ok(manager.chore(queue, Task::Delete).await?.effect);
    }
    // An earlier queue of its name may have left the configuration while it was paused.
    if is_new {
        return Ok(manager.chore(queue, Task::Resume).await?.effect);
    }
    let mut effect = Effect::default();
    effect.queue = format!("{queue}@{}", manager.name);
    Ok(effect)
}

/// Queues that were made on first use count too.
async fn check_room(manager: &ManagerHandle, max_queues: u64) -> Result<(), Fault> {
    let count =
        |own: &mut Manager| own.depths().filter(|(name, _)| ![TOPICS, ALL_SESSIONS].contains(name)).count();
    match manager.call(count).await? {
        count if (count as u64) < max_queues => Ok(()),
        count => {
            let text =
                format!("manager {} has {count} queues; delete some, or raise its max_queues", manager.name);
            Err(Fault::new(ErrorCode::LimitReached, text))
        }
    }
}

pub(crate) async fn reload(
    hub: Arc<Hub>,
    read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
) -> Result<(), ConfigError> {
    let mut declared = hub.desk.declared.clone().lock_owned().await;
    let work = move || {
        let outcome = read().and_then(|next| {
            declared.config.check_successor(&next)?;
            let (policy, managers) = (Policy::load(&next)?, next.managers_with_saved(&declared.definitions)?);
            for (_, new) in declared
                .config
                .managers
                .iter()
                .zip(&managers)
                .filter(|(old, new)| new.auto_create && !old.auto_create)
            {
                tracing::warn!(
                    manager = new.name,
                    "queues are now created on first use; auto_create = false stops that"
                );
            }
            declared.config = next;
            hub.gate.replace(policy);
            for (handle, settings) in hub.managers.iter().zip(managers) {
                drop(handle.call(|manager| manager.reconfigure(settings.into())));
            }
            Ok(())
        });
        let mut reloads = hub.desk.reloads.lock();
        *reloads = (reloads.0 + u64::from(outcome.is_ok()), outcome.as_ref().err().map(ToString::to_string));
        outcome
    };
    spawn_blocking(work).await.unwrap_or_else(|_| Err(ConfigError::at("", "the reload was broken off")))
}

pub(super) fn as_settings(table: &Table) -> Settings {
    match serde_json::to_value(table) {
        Ok(Value::Object(settings)) => settings,
        _ => Settings::new(),
    }
}

pub(super) fn as_table(settings: Settings) -> Result<Table, Fault> {
    Table::try_from(settings).map_err(|error| bad_request(format!("the settings are no table: {error}")))
}

/// As RFC 7396 has it.
pub(super) fn merged(mut target: Settings, patch: Settings) -> Settings {
    for (key, value) in patch {
        let value = match (value, target.remove(&key)) {
            (Value::Null, _) => continue,
            (Value::Object(patch), Some(Value::Object(old))) => merged(old, patch).into(),
            (Value::Object(patch), _) => merged(Settings::new(), patch).into(),
            (value, _) => value,
        };
        target.insert(key, value);
    }
    target
}
