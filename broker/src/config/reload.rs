//! Which changes a running broker can take up.

use toml::{Table, Value};

use super::{Config, ConfigError, ManagerSettings};

/// These, and all that is within them. The listeners and the data directory are compared as flags have left them.
const RELOADED: [&str; 8] =
    ["allow_anonymous", "password_file", "users", "tls", "http", "peers", "listen", "data_dir"];
const RELOADED_IN_MANAGER: [&str; 4] = ["queues", "pools", "auto_create", "max_queues"];

impl Config {
    /// Refuses a successor that differs in what only a start can change.
    pub(crate) fn check_successor(&self, next: &Self) -> Result<(), ConfigError> {
        let names =
            |config: &Self| config.managers.iter().map(|manager| manager.name.clone()).collect::<Vec<_>>();
        let changed = if self.data_dir != next.data_dir {
            Some("data_dir".to_owned())
        } else if self.listeners != next.listeners {
            Some("listen".to_owned())
        } else if names(self) != names(next) {
            Some("managers".to_owned())
        } else {
            first_difference(&mut Vec::new(), &self.tables, &next.tables)
                .or_else(|| self.managers.iter().zip(&next.managers).find_map(replicated_difference))
        };
        let cause = "only a restart can change this; restart the broker, or put it back";
        changed.map_or(Ok(()), |key| Err(next.blame(ConfigError::at(key, cause))))
    }
}

/// The key of a queue that is replicated under either, and differs.
fn replicated_difference((old, new): (&ManagerSettings, &ManagerSettings)) -> Option<String> {
    let replicated =
        [old, new].into_iter().flat_map(|manager| &manager.cluster).flat_map(|cluster| &cluster.queues);
    let stated =
        |manager: &ManagerSettings, name: &str| manager.queues.get(name).map(|queue| queue.stated.clone());
    let mut changed = replicated.filter(|queue| stated(old, &queue.name) != stated(new, &queue.name));
    changed.next().map(|queue| format!("managers.{}.queues.{}", old.name, queue.name))
}

fn first_difference<'a>(path: &mut Vec<&'a str>, old: &'a Table, new: &'a Table) -> Option<String> {
    static EMPTY: std::sync::LazyLock<Table> = std::sync::LazyLock::new(Table::new);
    let reloaded: &[&str] = match path[..] {
        [] => &RELOADED,
        ["managers", _] => &RELOADED_IN_MANAGER,
        _ => &[],
    };
    let table = |value: Option<&'a Value>| value.map_or(Some(&*EMPTY), Value::as_table);
    old.keys().chain(new.keys()).filter(|key| !reloaded.contains(&key.as_str())).find_map(|key| {
        path.push(key);
        let found = match table(old.get(key)).zip(table(new.get(key))) {
            Some((old, new)) => first_difference(path, old, new),
            None => (old.get(key) != new.get(key)).then(|| path.join(".")),
        };
        path.pop();
        found
    })
}
