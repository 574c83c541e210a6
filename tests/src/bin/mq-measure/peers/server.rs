//! Starts each broker on loopback and a fresh store, with the settings that suit it best.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use mq_tests::{Authority, Site, installed, program};
use tokio::net::TcpStream;

use super::dialect::Protocol;
use super::line::Endpoint;
use crate::Result;
use crate::gauges::cpu_time;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Broker {
    WeirMq,
    Mosquitto,
    Nats,
    Redis,
    /// Its program.
    FlashMq(PathBuf),
    /// An MQTT broker that runs already, and its name.
    Running(String, SocketAddr),
}

/// What a contest asks of its brokers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Conditions {
    pub(super) has_tls: bool,
    /// What is added to each sync.
    pub(super) sync_delay: Option<Duration>,
}

impl Broker {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::WeirMq => "WeirMQ",
            Self::Mosquitto => "Mosquitto",
            Self::Nats => "NATS",
            Self::Redis => "Redis",
            Self::FlashMq(_) => "FlashMQ",
            Self::Running(name, _) => name,
        }
    }

    pub(super) fn is_flashmq(&self) -> bool {
        self.name().eq_ignore_ascii_case("flashmq")
    }

    /// Its program, the flag that makes that print its version, and those before its configuration file.
    fn program(&self) -> Option<(PathBuf, &'static str, &'static [&'static str])> {
        Some(match self {
            Self::WeirMq => (program("mq-broker"), "--version", &["--config"]),
            Self::Mosquitto => (installed("mosquitto"), "-h", &["-c"]),
            Self::Nats => (installed("nats-server"), "--version", &["-c"]),
            Self::Redis => (installed("redis-server"), "--version", &[]),
            Self::FlashMq(path) => (path.clone(), "--version", &["--config-file"]),
            Self::Running(..) => return None,
        })
    }

    pub(super) fn version(&self) -> Result<String> {
        let Some((path, flag, _)) = self.program() else { return Ok("as given".to_owned()) };
        let output = Command::new(&path).arg(flag).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}; install it", path.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut numbers = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
        Ok(numbers.find(|word| word.split('.').count() == 3).unwrap_or("unknown").to_owned())
    }

    /// Its configuration file. Relative paths lead into its own folder.
    fn settings(&self, protocol: Protocol, port: u16, window: u64, has_tls: bool) -> String {
        let tls = |lines| if has_tls { lines } else { "" };
        match self {
            Self::WeirMq => format!(
                "listen.{}{} = '127.0.0.1:{port}'\n{}mqtt.in_flight = {window}\n\
                 managers.main.queues.memory.storage = 'memory'\n\
                 managers.main.queues.persistent.storage = 'persistent'\n\
                 managers.main.queues.backlog.storage = 'persistent'\n",
                if matches!(protocol, Protocol::Native(_)) { "native" } else { "mqtt" },
                tls("_tls"),
                tls("tls = { certificate = 'own.pem', key = 'own.key' }\n"),
            ),
            Self::Mosquitto => format!(
                "listener {port} 127.0.0.1\n{}user root\nallow_anonymous true\nset_tcp_nodelay true\n\
                 max_inflight_messages {window}\nmax_queued_messages 0\npersistence {}\n",
                tls("certfile own.pem\nkeyfile own.key\n"),
                matches!(protocol, Protocol::Mqtt { is_clean: false, .. }),
            ),
            Self::Nats => format!("listen: 127.0.0.1:{port}\njetstream {{ store_dir: data }}\n"),
            Self::Redis => format!(
                "bind 127.0.0.1\nport {port}\nsave ''\nappendonly yes\nappendfsync always\n\
                 auto-aof-rewrite-percentage 0\n"
            ),
            // On two cores it is much faster with one thread than with two.
            Self::FlashMq(_) => format!(
                "thread_count 1\nallow_anonymous true\nmax_qos_msg_pending_per_client 65535\n\
                 max_qos_bytes_pending_per_client 1000000000\nclient_max_write_buffer_size 134217728\n\
                 listen {{\nprotocol mqtt\ninet_protocol ip4\ninet4_bind_address 127.0.0.1\nport {port}\n\
                 tcp_nodelay true\n{}}}\n",
                tls("fullchain own.pem\nprivkey own.key\n"),
            ),
            Self::Running(..) => String::new(),
        }
    }
}

/// It is killed when dropped.
pub(super) struct Server {
    pub(super) endpoint: Endpoint,
    /// It lends its folder.
    pub(super) site: Site,
    command: Option<Command>,
    child: Option<Child>,
}

impl Server {
    pub(super) async fn start(
        broker: &Broker,
        protocol: Protocol,
        window: u64,
        terms: Conditions,
    ) -> Result<Self> {
        let (site, address) = match broker {
            Broker::Running(_, address) => (Site::new(""), *address),
            _ => (Site::new(""), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?),
        };
        let authority = terms.has_tls.then(|| Authority::new(&site, "authority"));
        let tls =
            authority.inspect(|authority| drop(authority.issue("own"))).map(|authority| authority.trusted());
        fs::write(site.path("settings"), broker.settings(protocol, address.port(), window, terms.has_tls))?;
        let log = File::create(site.path("log"))?;
        let command = broker.program().map(|(path, _, flags)| {
            let mut command =
                terms.sync_delay.map_or_else(|| Command::new(&path), |delay| slowed(&path, delay));
            command.args(flags).arg(site.path("settings")).current_dir(site.path(""));
            log.try_clone().map(|copy| _ = command.stdout(copy).stderr(log)).map(|()| command)
        });
        let endpoint = Endpoint { address, protocol, tls };
        let mut server = Self { endpoint, site, command: command.transpose()?, child: None };
        server.restart().await.map(|()| server)
    }

    /// Starts it, and waits until it listens.
    pub(super) async fn restart(&mut self) -> Result<()> {
        let Some(command) = &mut self.command else { return Ok(()) };
        let child =
            command.spawn().map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
        let (child, started) = (self.child.insert(child), Instant::now());
        while TcpStream::connect(self.endpoint.address).await.is_err() {
            if child.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                return Err(format!("it did not start: {}", self.site.log()).into());
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            drop(child.kill());
            drop(child.wait());
        }
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub(super) fn cpu_time(&self) -> Option<Duration> {
        cpu_time(self.pid()?)
    }

    pub(super) fn end_of_log(&self) -> String {
        let log = self.site.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a program whose syncs each take so much longer. Its other system calls are left alone.
fn slowed(program: &Path, delay: Duration) -> Command {
    let mut command = Command::new("strace");
    // A thread is stopped at every call until it has made a traced one, and each begins with `set_robust_list`.
    command.args([
        "--daemonize",
        "--follow-forks",
        "--seccomp-bpf",
        "--output=/dev/null",
        "--trace=fsync,fdatasync,set_robust_list",
    ]);
    command.arg(format!("--inject=fsync,fdatasync:delay_exit={}", delay.as_micros())).arg(program);
    command
}
