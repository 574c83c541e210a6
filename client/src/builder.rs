//! A client's settings.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::Credentials;

use crate::connection::{Servers, Socket, spawn_driver};
use crate::{Client, Error, Result, Tls};

pub(crate) const MAX_NAME_BYTES: usize = 128;
const MAX_USER_BYTES: usize = 64;
const MAX_PASSWORD_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) credentials: Option<Credentials>,
    pub(crate) tls: Option<Tls>,
    pub(crate) heartbeat: Duration,
    pub(crate) first_pause: Duration,
    pub(crate) longest_pause: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) give_up_after: Option<Duration>,
    pub(crate) window_messages: usize,
    pub(crate) window_bytes: usize,
}

/// Sets up a [`Client`]. The settings are checked on connecting.
///
/// ```no_run
/// # async fn connect() -> mq_client::Result<()> {
/// # use std::time::Duration;
/// let client = mq_client::Client::builder()
///     .name("station-17/lane-3")
///     .give_up_after(Duration::from_secs(60))
///     .connect("centre.example:7411")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) settings: Settings,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        let settings = Settings {
            name: "mq-client".into(),
            credentials: None,
            tls: None,
            heartbeat: Duration::from_secs(5),
            first_pause: Duration::from_millis(50),
            longest_pause: Duration::from_secs(5),
            connect_timeout: Duration::from_secs(5),
            give_up_after: None,
            window_messages: 4096,
            window_bytes: 16 << 20,
        };
        Self { settings }
    }
}

impl ClientBuilder {
    /// What the broker calls this client and the origin of its messages: 1 to 128 bytes, which need not be
    /// unique. The default is `mq-client`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Signs in with a password. Without [`tls`](Self::tls), anybody on the way can read it.
    pub fn credentials(mut self, user: impl Into<String>, password: impl AsRef<[u8]>) -> Self {
        self.settings.credentials = Some(Credentials::new(user, password));
        self
    }

    /// Connects with TLS, to a broker whose certificate has the host of its address.
    ///
    /// ```no_run
    /// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
    /// let tls = mq_client::Tls::trusting("ca.pem")?.with_identity("station-17.pem", "station-17.key")?;
    /// let client = mq_client::Client::builder().tls(tls).connect("centre.example:7411").await?;
    /// # Ok(()) }
    /// ```
    pub fn tls(mut self, tls: Tls) -> Self {
        self.settings.tls = Some(tls);
        self
    }

    /// The heartbeat interval to ask for. Three silent ones end a connection. The default is 5 s.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.settings.heartbeat = interval;
        self
    }

    /// The pause before reconnecting, which doubles from `first` to `max` and is shortened at random by
    /// up to half. The default is 50 ms to 5 s.
    pub fn reconnect_backoff(mut self, first: Duration, max: Duration) -> Self {
        (self.settings.first_pause, self.settings.longest_pause) = (first, max);
        self
    }

    /// How long one attempt to connect may take, the handshake included. The default is 5 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// After this long without a broker, whatever waits for one fails and consumers end. By default they wait.
    ///
    /// The client goes on trying, and its publishers work again once it succeeds.
    pub fn give_up_after(mut self, outage: Duration) -> Self {
        self.settings.give_up_after = Some(outage);
        self
    }

    /// The most messages that each publisher holds unanswered. The default is 4,096.
    pub fn window(mut self, messages: usize) -> Self {
        self.settings.window_messages = messages;
        self
    }

    /// The most bytes that each publisher holds unanswered. A larger message or atomic batch goes alone. The
    /// default is 16 MiB.
    pub fn window_bytes(mut self, bytes: usize) -> Self {
        self.settings.window_bytes = bytes;
        self
    }

    /// Connects to the broker at `HOST:PORT`, and fails if this first attempt does.
    ///
    /// With several addresses and commas between them, every attempt tries each in turn.
    pub async fn connect(self, server: impl ToString) -> Result<Client> {
        let mut servers = self.check(&server.to_string())?;
        let socket = servers.connect(&self.settings, self.settings.connect_timeout).await?;
        Ok(self.start(servers, Some(socket)))
    }

    /// Returns at once and connects in the background, for a program that may start before its broker.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn connect_lazy(self, server: impl ToString) -> Result<Client> {
        let servers = self.check(&server.to_string())?;
        Ok(self.start(servers, None))
    }

    pub(crate) fn start(self, servers: Servers, socket: Option<Socket>) -> Client {
        let settings = Arc::new(self.settings);
        Client::new(spawn_driver(servers, Arc::clone(&settings), socket), settings)
    }

    pub(crate) fn check(&self, servers: &str) -> Result<Servers> {
        let servers = Servers::parse(servers)?;
        let settings = &self.settings;
        let fits =
            |own: &Credentials| own.user.len() <= MAX_USER_BYTES && own.password.len() <= MAX_PASSWORD_BYTES;
        let rules = [
            (
                settings.credentials.as_ref().is_none_or(fits),
                "credentials: use a name of up to 64 bytes, and a password of up to 1,024",
            ),
            ((1..=MAX_NAME_BYTES).contains(&settings.name.len()), "name: use 1 to 128 bytes"),
            (settings.heartbeat >= Duration::from_millis(1), "heartbeat: use 1 ms or more"),
            (!settings.first_pause.is_zero(), "reconnect_backoff: use a first pause above zero"),
            (
                settings.first_pause <= settings.longest_pause,
                "reconnect_backoff: put the shorter pause first",
            ),
            (!settings.connect_timeout.is_zero(), "connect_timeout: use a time above zero"),
            (settings.window_messages > 0, "window: use 1 message or more"),
            (settings.window_bytes > 0, "window_bytes: use 1 byte or more"),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(servers), |(_, fix)| Err(Error::Invalid(format!("the client's {fix}"))))
    }
}
