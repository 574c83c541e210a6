//! Reads a configuration, and refuses one that the broker could not honour.

mod channels;
mod cluster;
mod definitions;
mod error;
mod file;
mod listeners;
mod manager;
mod mqtt;
mod pools;
mod queue;
mod reload;
mod report;
mod routes;
mod security;
mod sessions;
mod settings;
mod shed;
mod sizing;
mod table;
pub(crate) mod text;
mod values;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use channels::{ChannelSettings, End, crossing_allowance};
pub(crate) use cluster::{ClusterSettings, ReplicatedQueue};
pub(crate) use definitions::{DEFINITIONS_FILE, Definitions};
pub use error::ConfigError;
use indexmap::IndexMap;
pub(crate) use listeners::{Listener, Listeners, Protocol};
use mq_protocol::DEFAULT_SERVER;
use mq_sizing::QueueShape;
pub(crate) use mqtt::MqttSettings;
pub(crate) use pools::PoolSettings;
pub use report::Report;
pub(crate) use security::{HttpTable, PeerTable, SecuritySettings};
pub(crate) use sessions::{SessionSettings, TEMPORARY_GRACE};
pub(crate) use settings::{ManagerSettings, MemoryShares, QueueSettings, Resends, Reservation, WhenFull};
pub(crate) use shed::{ShedSettings, Source};
pub(crate) use sizing::AutoSizing;
use toml::Table;

use crate::security::Policy;

const DEFAULT_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const DEFAULT_MAX_CONNECTIONS: u64 = 30_000;
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);
const DEFAULT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKE_TIMEOUT: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(600);
/// Each has threads and open files of its own.
const MAX_MANAGERS: usize = 256;
pub(crate) const MIN_HEARTBEAT: Duration = Duration::from_millis(50);
pub(crate) const MAX_HEARTBEAT: Duration = Duration::from_secs(3600);

/// A checked configuration. `docs/configuration.md` lists the keys.
///
/// ```
/// let config = mq_broker::Config::from_toml(r#"
///     [managers.centre.queues.tolls]
///     sizing = { rate = 333.3, service_time = "1ms", message_size = "512B", outage = "15m" }
/// "#)?;
/// println!("{}", config.report());
/// # Ok::<(), mq_broker::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) data_dir: PathBuf,
    pub(crate) listeners: Listeners,
    pub(crate) security: SecuritySettings,
    pub(crate) mqtt: MqttSettings,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_connections: Option<u64>,
    pub(crate) heartbeat: Duration,
    pub(crate) handshake_timeout: Duration,
    /// Never empty. The first is the default.
    pub(crate) managers: Vec<ManagerSettings>,
    /// As they were stated, and as they were read.
    tables: Arc<Table>,
    keys: Arc<file::File>,
    file: Option<PathBuf>,
}

impl Config {
    /// One manager, `main`, whose queues are created on first use, and a listener on `127.0.0.1:7411`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let usual = Self::from_toml(&format!("listen.native = {DEFAULT_SERVER:?}"));
        usual.expect("the defaults are valid").with_data_dir(data_dir)
    }

    /// Reads a configuration's text. Relative paths start at the working directory.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::resolve(file::parse(text)?, file::parse(text)?)
    }

    /// Reads a configuration file. Relative paths start at the file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let config = text::read(path).and_then(|text| Self::from_toml(&text)).map_err(|e| e.in_file(path))?;
        let config = Self { file: Some(path.to_owned()), ..config };
        Ok(Self { data_dir: config.locate(&config.data_dir), ..config })
    }

    /// Replaces `data_dir`.
    #[must_use]
    pub fn with_data_dir(self, data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: data_dir.into(), ..self }
    }

    /// Replaces `listen.native`. With port 0 the system picks a free one.
    #[must_use]
    pub fn with_native(self, address: impl Into<SocketAddr>) -> Self {
        self.with_listener(Protocol::Native, address.into())
    }

    /// Replaces `listen.mqtt`. With port 0 the system picks a free one.
    #[must_use]
    pub fn with_mqtt(self, address: impl Into<SocketAddr>) -> Self {
        self.with_listener(Protocol::Mqtt, address.into())
    }

    /// Replaces `listen.http`. With port 0 the system picks a free one.
    #[must_use]
    pub fn with_http(self, address: impl Into<SocketAddr>) -> Self {
        self.with_listener(Protocol::Http, address.into())
    }

    fn with_listener(mut self, protocol: Protocol, address: SocketAddr) -> Self {
        self.listeners.insert(Listener::plain(protocol), address);
        self
    }

    /// Whether any client could reach a broker under this configuration.
    #[doc(hidden)]
    pub fn has_listener(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// The file of the users' passwords, if it names one.
    #[doc(hidden)]
    pub fn password_file(&self) -> Option<PathBuf> {
        self.security.password_file.as_deref().map(|path| self.locate(path))
    }

    /// What a broker would reserve and enforce for the queues that this declares.
    pub fn report(&self) -> Report {
        Report::of(self, &self.managers)
    }

    /// Does all the checks of a start: it reads the passwords and certificates, and the queues that operators have
    /// created, which the report then has too.
    pub fn check(&self) -> Result<Report, ConfigError> {
        Policy::load(self)?;
        Ok(Report::of(self, &self.managers_with_saved(&Definitions::load(self)?)?))
    }

    /// Where a path that it states leads.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }

    /// Names its file in an error.
    pub(crate) fn blame(&self, error: ConfigError) -> ConfigError {
        self.file.iter().fold(error, |error, file| error.in_file(file))
    }

    /// A manager's settings. One that is not configured gets the defaults, and lets no position lapse.
    pub(crate) fn manager(&self, name: &str) -> ManagerSettings {
        self.managers.iter().find(|manager| manager.name == name).cloned().unwrap_or_else(|| {
            ManagerSettings {
                name: name.to_owned(),
                resends: Resends { keep: None, per_user: None },
                ..Self::new("data").managers.swap_remove(0)
            }
        })
    }

    fn resolve(mut file: file::File, tables: Table) -> Result<Self, ConfigError> {
        let heartbeat = file.heartbeat.map_or(DEFAULT_HEARTBEAT, |interval| interval.0);
        if !(MIN_HEARTBEAT..=MAX_HEARTBEAT).contains(&heartbeat) {
            return Err(ConfigError::at("heartbeat", "this is out of range; give 50ms to 1h"));
        }
        let handshake_timeout = file.handshake_timeout.map_or(DEFAULT_HANDSHAKE_TIMEOUT, |span| span.0);
        if !HANDSHAKE_TIMEOUT.contains(&handshake_timeout) {
            return Err(ConfigError::at("handshake_timeout", "this is out of range; give 100ms to 10m"));
        }
        let data_dir = file.data_dir.take().unwrap_or_else(|| "data".into());
        if data_dir.as_os_str().is_empty() {
            return Err(ConfigError::at("data_dir", "this is empty; name a folder, such as \"data\""));
        }
        complete_managers(&mut file, &tables)?;
        let managers = resolve_managers(&file, &file.managers)?;
        Ok(Self {
            data_dir,
            security: security::resolve(&file, &managers)?,
            mqtt: mqtt::resolve(&file.mqtt, &managers).map_err(|error| error.within("mqtt"))?,
            max_message_bytes: max_message_bytes(&file)?,
            max_connections: file.max_connections.map_or(Some(DEFAULT_MAX_CONNECTIONS), |limit| limit.0),
            listeners: listeners::resolve(&file.listen).map_err(|error| error.within("listen"))?,
            heartbeat,
            handshake_timeout,
            managers,
            tables: tables.into(),
            keys: file.into(),
            file: None,
        })
    }
}

fn max_message_bytes(file: &file::File) -> Result<usize, ConfigError> {
    match file.max_message_size.map_or(DEFAULT_MESSAGE_BYTES, |size| size.0.0) {
        bytes @ ..=MAX_MESSAGE_BYTES => Ok(bytes as usize),
        _ => Err(ConfigError::at("max_message_size", "this is too large; give at most 16MiB")),
    }
}

/// Adds the usual manager if there is none, and gives each queue its table as it was written.
fn complete_managers(file: &mut file::File, tables: &Table) -> Result<(), ConfigError> {
    if file.managers.len() > MAX_MANAGERS {
        return Err(ConfigError::at("managers", format!("these are too many; give at most {MAX_MANAGERS}")));
    }
    if file.managers.is_empty() {
        file.managers.insert("main".to_owned(), file::Manager::default());
    }
    for (name, manager) in &file.managers {
        let stated = tables.get("managers").and_then(|managers| managers.get(name)?.get("queues"));
        for (name, queue) in &manager.queues {
            let table = stated.and_then(|queues| queues.get(name)?.as_table());
            queue.stated.get_or_init(|| table.cloned().unwrap_or_default().into());
        }
    }
    Ok(())
}

fn resolve_managers(
    file: &file::File,
    tables: &IndexMap<String, file::Manager>,
) -> Result<Vec<ManagerSettings>, ConfigError> {
    let largest = (max_message_bytes(file)?, file.max_message_size.is_some());
    let one = |(name, table): (&String, _)| {
        manager::resolve(name, table, largest, file.strict)
            .map_err(|error| error.within(&format!("managers.{name}")))
    };
    let managers: Vec<_> = tables.iter().map(one).collect::<Result<_, _>>()?;
    channels::check(&managers)?;
    Ok(managers)
}

/// The settings of one queue by itself, in a manager with the usual segments.
pub(crate) fn queue_settings(table: &Table) -> Result<QueueSettings, ConfigError> {
    queue::resolve(&file::interpret(table)?, QueueShape::default().segment_bytes as u32)
}
