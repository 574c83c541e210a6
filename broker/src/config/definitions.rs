//! The queues that operators have declared while the broker ran. Each manager keeps them in a file in its folder.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use indexmap::IndexMap;
use mq_log::disk::Directory;
use mq_sizing::Storage;
use toml::Table;

use super::{Config, ConfigError, ManagerSettings, file, text};
use crate::storage::{label, replace_file};

pub(crate) const DEFINITIONS_FILE: &str = "queues.toml";
const HEADING: &str =
    "# The queues that were created through the API. Edit this only while the broker is stopped.\n";

/// By manager and queue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions(BTreeMap<String, IndexMap<Arc<str>, Definition>>);

#[derive(Clone, Debug)]
struct Definition {
    table: Arc<file::Queue>,
    /// Its part of the file.
    text: Arc<str>,
}

impl Definition {
    fn new(name: &str, table: file::Queue, stated: Table) -> Self {
        let text = Table::from_iter([(name.to_owned(), stated.clone().into())]).to_string();
        table.stated.get_or_init(|| stated.into());
        Self { table: table.into(), text: text.into() }
    }
}

impl Definitions {
    pub(crate) fn load(config: &Config) -> Result<Self, ConfigError> {
        let mut all = Self::default();
        for manager in &config.managers {
            let folder = config.data_dir.join(&manager.name);
            // The folder's format is this file's too.
            label::check(&folder).map_err(|cause| ConfigError::at("", cause).in_file(&folder))?;
            let path = folder.join(DEFINITIONS_FILE);
            if path.exists() {
                let read = text::read(&path).and_then(|text| all.read(&manager.name, &text));
                read.map_err(|error| error.in_file(&path))?;
            }
        }
        Ok(all)
    }

    /// Takes the text of a manager's file.
    pub(crate) fn read(&mut self, manager: &str, text: &str) -> Result<(), ConfigError> {
        let tables: IndexMap<String, file::Queue> = file::parse(text)?;
        let mut stated: BTreeMap<String, Table> = file::parse(text)?;
        let one = |(name, table): (String, _)| {
            let definition = Definition::new(&name, table, stated.remove(&name).unwrap_or_default());
            (name.into(), definition)
        };
        self.0.insert(manager.to_owned(), tables.into_iter().map(one).collect());
        Ok(())
    }

    pub(crate) fn get(&self, manager: &str, queue: &str) -> Option<&Table> {
        self.0.get(manager)?.get(queue)?.table.stated.get().map(|table| &**table)
    }

    /// Sets a queue's table, or with `None` removes it.
    pub(crate) fn set(
        &mut self,
        manager: &str,
        queue: &str,
        table: Option<Table>,
    ) -> Result<(), ConfigError> {
        let queues = self.0.entry(manager.to_owned()).or_default();
        let located = |error: ConfigError| error.within(&format!("managers.{manager}.queues.{queue}"));
        match table {
            Some(stated) => {
                let table = file::interpret(&stated).map_err(located)?;
                queues.insert(queue.into(), Definition::new(queue, table, stated))
            }
            None => queues.shift_remove(queue),
        };
        Ok(())
    }

    /// What a manager's file should hold.
    pub(crate) fn text(&self, manager: &str) -> Option<String> {
        let parts = self.0.get(manager)?.values().flat_map(|definition| ["\n", &definition.text]);
        Some([HEADING].into_iter().chain(parts).collect())
    }

    /// Replaces a manager's file, in one step.
    pub(crate) fn save(&self, manager: &str, folder: &dyn Directory) -> io::Result<()> {
        let text = self.text(manager).unwrap_or_default();
        if text.len() as u64 > text::MAX_FILE_BYTES {
            return Err(io::Error::other("it would be over 16 MiB; delete some queues"));
        }
        replace_file(folder, DEFINITIONS_FILE, text.as_bytes())
    }
}

impl Config {
    /// The managers' settings with those queues among their own. Where both declare one, the configuration wins.
    pub(crate) fn managers_with(
        &self,
        definitions: &Definitions,
    ) -> Result<Vec<ManagerSettings>, ConfigError> {
        if definitions.0.values().all(IndexMap::is_empty) {
            return Ok(self.managers.clone());
        }
        let mut tables = self.keys.managers.clone();
        for ((name, own), settings) in tables.iter_mut().zip(&self.managers) {
            own.auto_create = Some(settings.auto_create);
            for (queue, Definition { table, .. }) in definitions.0.get(name).into_iter().flatten() {
                if table.storage == Storage::Replicated {
                    let cause = "all brokers must agree on a replicated queue; declare it in their configuration files";
                    return Err(ConfigError::at(format!("managers.{name}.queues.{queue}.storage"), cause));
                }
                own.queues.entry(String::from(&**queue)).or_insert_with(|| table.clone());
            }
        }
        super::resolve_managers(&self.keys, &tables)
    }

    /// The same, at a start or a reload, when a fault may lie in either place.
    pub(crate) fn managers_with_saved(
        &self,
        definitions: &Definitions,
    ) -> Result<Vec<ManagerSettings>, ConfigError> {
        let place = format!("with the queues in {}/*/{DEFINITIONS_FILE}", self.data_dir.display());
        self.managers_with(definitions)
            .map_err(|error| self.blame(ConfigError::at("", format!("{place}: {error}"))))
    }
}
