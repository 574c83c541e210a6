//! The queues that operators have declared while the broker ran. Each manager keeps them in a file in its folder.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use mq_log::disk::Directory;
use toml::{Table, Value};

use super::{Config, ConfigError, ManagerSettings, file, text};
use crate::storage::replace_file;

pub(crate) const DEFINITIONS_FILE: &str = "queues.toml";
const HEADING: &str =
    "# The queues that were created through the API. Edit this only while the broker is stopped.\n";

/// By manager, the table of each queue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions(BTreeMap<String, Table>);

impl Definitions {
    pub(crate) fn load(config: &Config) -> Result<Self, ConfigError> {
        let mut all = BTreeMap::new();
        for manager in &config.managers {
            let path = config.data_dir.join(&manager.name).join(DEFINITIONS_FILE);
            if path.exists() {
                all.insert(manager.name.clone(), read(&path).map_err(|error| error.in_file(&path))?);
            }
        }
        Ok(Self(all))
    }

    pub(crate) fn get(&self, manager: &str, queue: &str) -> Option<&Table> {
        self.0.get(manager)?.get(queue)?.as_table()
    }

    /// Sets a queue's table, or with `None` removes it.
    pub(crate) fn set(&mut self, manager: &str, queue: &str, table: Option<Table>) {
        let queues = self.0.entry(manager.to_owned()).or_default();
        match table {
            Some(table) => queues.insert(queue.to_owned(), table.into()),
            None => queues.remove(queue),
        };
    }

    /// What a manager's file should hold.
    pub(crate) fn text(&self, manager: &str) -> Option<String> {
        self.0.get(manager).map(|queues| format!("{HEADING}\n{queues}"))
    }

    /// Replaces a manager's file, in one step.
    pub(crate) fn save(&self, manager: &str, folder: &dyn Directory) -> io::Result<()> {
        let text = self.text(manager).unwrap_or_default();
        if text.len() as u64 > text::MAX_FILE_BYTES {
            return Err(io::Error::other("it would be too long to be read again"));
        }
        replace_file(folder, DEFINITIONS_FILE, text.as_bytes())
    }
}

fn read(path: &Path) -> Result<Table, ConfigError> {
    let text = text::read(path)?;
    file::parse::<BTreeMap<String, file::Queue>>(&text)?;
    file::parse(&text)
}

impl Config {
    /// The managers' settings with those queues among their own. Where both declare one, the configuration wins.
    pub(crate) fn managers_with(
        &self,
        definitions: &Definitions,
    ) -> Result<Vec<ManagerSettings>, ConfigError> {
        if definitions.0.values().all(Table::is_empty) {
            return Ok(self.managers.clone());
        }
        let mut tables = Table::clone(&self.tables);
        for manager in &self.managers {
            let own = within(within(&mut tables, "managers"), &manager.name);
            own.insert("auto_create".to_owned(), manager.auto_create.into());
            for (name, table) in definitions.0.get(&manager.name).into_iter().flatten() {
                if table.get("storage").and_then(Value::as_str) == Some("replicated") {
                    let cause = "all brokers must agree on a replicated queue; declare it in their configuration files";
                    return Err(ConfigError::at(
                        format!("managers.{}.queues.{name}.storage", manager.name),
                        cause,
                    ));
                }
                within(own, "queues").entry(name).or_insert_with(|| table.clone());
            }
        }
        super::resolve_managers(&mut file::interpret(&tables)?, &tables)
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

fn within<'a>(table: &'a mut Table, key: &str) -> &'a mut Table {
    match table.entry(key).or_insert_with(|| Table::new().into()) {
        Value::Table(inner) => inner,
        _ => unreachable!("the configuration has been read, so this is a table"),
    }
}
