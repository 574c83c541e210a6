//! A spool's settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mq_log::disk;
use mq_sizing::Workload;

use super::engine::{Engine, Tuning};
use super::shell::{Shell, wall_clock};
use super::store::{Lock, Recovered, Request, Store};
use super::{Spool, SpoolError, WhenFull};
use crate::builder::MAX_NAME_BYTES;
use crate::client::parse_queue;
use crate::state::Window;
use crate::{ClientBuilder, DEFAULT_SERVER, Error, Result, random};

/// The most messages in flight.
const WINDOW: u64 = 4096;
/// The addresses are kept in the state, whose size is bounded.
const MAX_SERVERS_BYTES: usize = 1 << 10;
/// The share of outages that a spool sized for them survives, when messages arrive at random.
const PERCENTILE: f64 = 0.9999;

/// Sets up a [`Spool`]. The settings are checked on opening.
///
/// An origin, limit, policy or segment size that is not set stays as the spool has it.
#[derive(Clone, Debug)]
#[must_use]
pub struct SpoolBuilder {
    directory: PathBuf,
    request: Request,
    /// The rate, the size of a payload, and the outage.
    traffic: Option<(f64, u64, Duration)>,
    tuning: Tuning,
    connection: ClientBuilder,
}

impl SpoolBuilder {
    pub(super) fn new(directory: PathBuf) -> Self {
        let (wait_timeout, stall_after) = (Duration::from_secs(5), Duration::from_secs(30));
        let tuning = Tuning { window: WINDOW, wait_timeout, stall_after };
        Self {
            directory,
            request: Request::default(),
            traffic: None,
            tuning,
            connection: ClientBuilder::default(),
        }
    }

    /// The name under which the broker keeps the spool's accounts: 1 to 128 bytes. A new spool takes the host's
    /// name and the directory's, as in `lane-3/tolls`.
    pub fn origin(mut self, name: impl Into<String>) -> Self {
        self.request.origin = Some(name.into());
        self
    }

    /// Sets both limits, so that `rate` messages a second of up to `payload_bytes` outlast an outage this long.
    /// [`max_messages`](Self::max_messages) and [`max_bytes`](Self::max_bytes) override it.
    pub fn sized_for(mut self, rate: f64, payload_bytes: u64, outage: Duration) -> Self {
        self.traffic = Some((rate, payload_bytes, outage));
        self
    }

    /// The most messages to hold. Each takes 24 bytes of RAM. A new spool holds 1,000,000.
    pub fn max_messages(mut self, messages: u64) -> Self {
        self.request.max_messages = Some(messages);
        self
    }

    /// The most payload to hold. A new spool holds 1 GiB.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.request.max_bytes = Some(bytes);
        self
    }

    /// What to do at either limit. A new spool [waits](WhenFull::Wait).
    pub fn when_full(mut self, policy: WhenFull) -> Self {
        self.request.when_full = Some(policy);
        self
    }

    /// How long a message [waits](WhenFull::Wait) while the spool lets none in. The default is 5 s.
    pub fn wait_timeout(mut self, timeout: Duration) -> Self {
        self.tuning.wait_timeout = timeout;
        self
    }

    /// How long a broker may leave messages unanswered, without saying why, before the spool connects again or
    /// fails over. A message gets a second more for each KiB beyond 64. The default is 30 s.
    pub fn stall_after(mut self, silence: Duration) -> Self {
        self.tuning.stall_after = silence;
        self
    }

    /// The size of the log's files in bytes, from 4 KiB to 1 GiB. A message must fit in one, and an empty spool keeps up
    /// to three. A new spool takes 4 MiB.
    pub fn segment_size(mut self, bytes: u32) -> Self {
        self.request.segment_bytes = Some(bytes);
        self
    }

    /// The settings of the spool's connection. Their window bounds the messages that await the spool's own
    /// receipt, and `give_up_after` does not apply.
    pub fn connection(mut self, settings: ClientBuilder) -> Self {
        self.connection = settings;
        self
    }

    /// Opens the spool for `QUEUE` or `QUEUE@MANAGER`, and starts to forward in the background. No broker need
    /// be in reach.
    ///
    /// `servers` is `HOST:PORT`, or several to fail over between, with commas between them.
    pub async fn open(mut self, queue: &str, servers: impl ToString) -> Result<Spool> {
        self.request.servers = Some(self.connection.check(&servers.to_string())?.into_addresses());
        self.reopen(queue).await
    }

    /// As [`open`](Self::open), with the addresses that the spool last had. A new one takes [`DEFAULT_SERVER`].
    pub async fn reopen(self, queue: &str) -> Result<Spool> {
        // Bad settings must leave no directory behind.
        self.connection.check(DEFAULT_SERVER)?;
        let request = self.request_for(queue)?;
        let Self { directory, tuning, connection, .. } = self;
        let opening = tokio::task::spawn_blocking(move || open_files(&directory, &request));
        let (store, lock, recovered) = opening.await.map_err(|_| Error::Closed)??;
        let servers = connection.check(&recovered.checkpoint.state.servers.join(","))?;
        let clock = recovered.checkpoint.clock;
        let engine = Engine::new(recovered, tuning, random::unique_u64());

        let settings = &connection.settings;
        let window = Arc::new(Window::new(settings.window_messages, settings.window_bytes));
        // With no patience, the connection reports every attempt that fails, and goes on trying.
        let client = connection.give_up_after(Duration::ZERO).start(servers, None);
        let shell = Shell::start(client.hub(), (engine, clock), (store, lock), Arc::clone(&window))?;
        Ok(Spool::new(Arc::clone(client.hub()), shell, window))
    }

    fn request_for(&self, queue: &str) -> Result<Request> {
        parse_queue(queue)?;
        let mut request = Request { queue: queue.into(), ..self.request.clone() };
        if let Some((rate, payload_bytes, outage)) = self.traffic {
            let messages = messages_for(rate, payload_bytes, outage)?;
            request.max_messages.get_or_insert(messages);
            request.max_bytes.get_or_insert(messages.saturating_mul(payload_bytes));
        }
        let is_name = |name: &String| (1..=MAX_NAME_BYTES).contains(&name.len());
        let is_segment_size = |bytes| (4 << 10..=1 << 30).contains(&bytes);
        let servers_bytes: usize = request.servers.iter().flatten().map(String::len).sum();
        let rules = [
            (!self.directory.as_os_str().is_empty(), "directory: give a path"),
            (request.origin.as_ref().is_none_or(is_name), "origin: use 1 to 128 bytes"),
            (servers_bytes <= MAX_SERVERS_BYTES, "addresses: use 1 KiB or less in all"),
            (request.max_messages != Some(0), "max_messages: use 1 or more"),
            (request.max_bytes != Some(0), "max_bytes: use 1 byte or more"),
            (request.segment_bytes.is_none_or(is_segment_size), "segment size: use 4 KiB to 1 GiB"),
            (!self.tuning.stall_after.is_zero(), "stall_after: use a time above zero"),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(request), |(_, fix)| Err(Error::Invalid(format!("the spool's {fix}"))))
    }
}

/// The backlog at the end of the outage, taking the link to be twice as fast as the traffic.
fn messages_for(rate: f64, payload_bytes: u64, outage: Duration) -> Result<u64> {
    let invalid = |cause: String| Error::Invalid(format!("the spool cannot be sized: {cause}"));
    let service_time = Duration::try_from_secs_f64(0.5 / rate).ok().filter(|time| !time.is_zero());
    let service_time = service_time.ok_or_else(|| invalid("use a rate above zero and below 1e9".into()))?;
    let workload = Workload::new(rate, service_time, payload_bytes).percentile(PERCENTILE).outage(outage);
    let size = workload.size().map_err(|error| invalid(error.to_string()))?;
    Ok(size.outage_messages.max(size.percentile_messages))
}

fn open_files(path: &Path, request: &Request) -> Result<(Store, Lock, Recovered), SpoolError> {
    let directory = disk::open(path).map_err(SpoolError::io("create", path))?;
    let lock = Lock::take(path)?;
    let request = Request { default_origin: default_origin(directory.path()), ..request.clone() };
    let (store, recovered) = Store::open(directory, &request, WINDOW, wall_clock(), random::unique_u64())?;
    Ok((store, lock, recovered))
}

fn default_origin(directory: &Path) -> String {
    let (system, folder) = (rustix::system::uname(), directory.file_name().unwrap_or_default());
    let name = format!("{}/{}", system.nodename().to_string_lossy(), folder.to_string_lossy());
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].replace(char::is_control, "-")
}
