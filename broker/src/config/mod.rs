//! Reads a configuration, and refuses one that the broker could not honour.

mod channels;
mod error;
mod file;
mod manager;
mod pools;
mod queue;
mod report;
mod routes;
mod sessions;
mod settings;
mod shed;
mod sizing;
mod values;

use std::fs;
use std::io::Read;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use channels::{ChannelSettings, End, crossing_allowance};
pub use error::ConfigError;
use mq_protocol::DEFAULT_SERVER;
pub(crate) use pools::PoolSettings;
pub use report::Report;
pub(crate) use sessions::{SessionSettings, TEMPORARY_GRACE};
pub(crate) use settings::{ManagerSettings, MemoryShares, QueueSettings, Resends, Reservation, WhenFull};
pub(crate) use shed::{ShedSettings, Source};
pub(crate) use sizing::AutoSizing;

const MAX_FILE_BYTES: u64 = 16 << 20;
const DEFAULT_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const DEFAULT_MAX_CONNECTIONS: u64 = 10_000;
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);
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
    pub(crate) native: Option<SocketAddr>,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_connections: Option<u64>,
    pub(crate) heartbeat: Duration,
    /// Never empty. The first is the default.
    pub(crate) managers: Vec<ManagerSettings>,
}

impl Config {
    /// One manager, `main`, whose queues are created on first use, and a listener on `127.0.0.1:7411`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let listen = file::Listen { native: Some(DEFAULT_SERVER.to_owned()) };
        let file = file::File { data_dir: Some(data_dir.into()), listen, ..file::File::default() };
        Self::resolve(file).expect("the defaults are valid")
    }

    /// Reads a configuration's text. A relative `data_dir` starts at the working directory.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::resolve(file::File::parse(text.strip_prefix('\u{feff}').unwrap_or(text))?)
    }

    /// Reads a configuration file. A relative `data_dir` starts at the file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let config = read_text(path).and_then(|text| Self::from_toml(&text)).map_err(|e| e.in_file(path))?;
        let data_dir = path.parent().unwrap_or(Path::new("")).join(&config.data_dir);
        Ok(config.with_data_dir(data_dir))
    }

    /// Replaces `data_dir`.
    #[must_use]
    pub fn with_data_dir(self, data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: data_dir.into(), ..self }
    }

    /// Replaces `listen.native`. With port 0 the system picks a free one.
    #[must_use]
    pub fn with_native(self, address: impl Into<SocketAddr>) -> Self {
        Self { native: Some(address.into()), ..self }
    }

    /// Whether any client could reach a broker under this configuration.
    pub fn has_listener(&self) -> bool {
        self.native.is_some()
    }

    /// What a broker would reserve and enforce under this configuration.
    pub fn report(&self) -> Report {
        Report::of(self)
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

    fn resolve(mut file: file::File) -> Result<Self, ConfigError> {
        let max_message_bytes = file.max_message_size.map_or(DEFAULT_MESSAGE_BYTES, |size| size.0.0);
        if max_message_bytes > MAX_MESSAGE_BYTES {
            return Err(ConfigError::at("max_message_size", "this is too large; give at most 16MiB"));
        }
        let heartbeat = file.heartbeat.map_or(DEFAULT_HEARTBEAT, |interval| interval.0);
        if !(MIN_HEARTBEAT..=MAX_HEARTBEAT).contains(&heartbeat) {
            return Err(ConfigError::at("heartbeat", "this is out of range; give 50ms to 1h"));
        }
        let data_dir = file.data_dir.unwrap_or_else(|| "data".into());
        if data_dir.as_os_str().is_empty() {
            return Err(ConfigError::at("data_dir", "this is empty; name a folder, such as \"data\""));
        }
        if file.managers.is_empty() {
            file.managers.insert("main".to_owned(), file::Manager::default());
        }
        let max_message_bytes = max_message_bytes as usize;
        let managers = file.managers.iter().map(|(name, table)| {
            let settings = manager::resolve(
                name,
                table,
                (max_message_bytes, file.max_message_size.is_some()),
                file.strict,
            );
            settings.map_err(|error| error.within(&format!("managers.{name}")))
        });
        let managers = managers.collect::<Result<Vec<_>, _>>()?;
        channels::check(&managers)?;
        Ok(Self {
            data_dir,
            native: file.listen.native.as_deref().map(|text| address("listen.native", text)).transpose()?,
            max_message_bytes,
            max_connections: file.max_connections.map_or(Some(DEFAULT_MAX_CONNECTIONS), |limit| limit.0),
            heartbeat,
            managers,
        })
    }
}

fn address(key: &str, text: &str) -> Result<SocketAddr, ConfigError> {
    text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or_else(|| {
        ConfigError::at(
            key,
            format!("{text:?} is not an address; write HOST:PORT, such as \"{DEFAULT_SERVER}\""),
        )
    })
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(ConfigError::at("", format!("cannot read the file: {error}"))),
        Ok(size) if size as u64 > MAX_FILE_BYTES => {
            Err(ConfigError::at("", "the file is over 16 MiB; is it the configuration?"))
        }
        Ok(_) if bytes.starts_with(b"\xff\xfe") => utf16(&bytes, u16::from_le_bytes),
        Ok(_) if bytes.starts_with(b"\xfe\xff") => utf16(&bytes, u16::from_be_bytes),
        Ok(_) => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            ConfigError::at("", "the text is not UTF-8; save the file in that encoding").on_line(Some(line))
        }),
    }
}

/// Some Windows programs save text so, with a byte order mark.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ConfigError> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| ConfigError::at("", "the UTF-16 text is damaged; save the file again as UTF-8"))
}
