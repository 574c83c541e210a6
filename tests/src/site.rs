//! A data directory and a configuration, with the `mq-broker` program running on them.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use mq_client::Client;
use mq_protocol::status::{QueueStatus, SessionStatus, SessionsQuery, SessionsStatus, Status};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::{program, take};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for something that must happen, and panics if it never does.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

/// Kills its broker and removes its files when dropped.
pub struct Site {
    /// The broker, and the line in which it says where it listens.
    running: Option<(Child, serde_json::Value)>,
    folder: TempDir,
    environment: Vec<(String, String)>,
}

impl Site {
    /// Starts a broker with this configuration, on a free port.
    pub async fn start(config: &str) -> Self {
        let mut site = Self::new(config);
        site.restart().await;
        site
    }

    /// A site whose broker is not yet started.
    pub fn new(config: &str) -> Self {
        let site = Self {
            running: None,
            folder: tempfile::tempdir().expect("a temporary folder"),
            environment: Vec::new(),
        };
        site.configure(config);
        site
    }

    /// Sets an environment variable for the broker.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.to_owned(), value.to_owned()));
    }

    /// Runs one of the broker's other commands, and gives its exit code and what it printed.
    pub async fn offline(&self, arguments: &[&str]) -> (i32, String) {
        let output = soon(self.command().args(arguments).output()).await.expect("the command runs");
        let printed = if output.stdout.is_empty() { output.stderr } else { output.stdout };
        (output.status.code().expect("no signal"), String::from_utf8_lossy(&printed).into_owned())
    }

    /// Replaces the configuration, for the next start.
    pub fn configure(&self, config: &str) {
        fs::write(self.folder.path().join("broker.toml"), config).expect("the folder is writable");
    }

    /// The command that runs a broker here.
    pub fn command(&self) -> Command {
        let mut command = Command::new(program("mq-broker"));
        command
            .args(["--json", "--listen", "127.0.0.1:0", "--config"])
            .arg(self.folder.path().join("broker.toml"));
        command.env_remove("MQ_LOG").envs(self.environment.clone()).kill_on_drop(true);
        command
    }

    /// Starts the broker again, and does not wait for it.
    pub fn spawn(&self) -> Child {
        let log = fs::File::options().create(true).append(true).open(self.folder.path().join("log"));
        self.command()
            .stdout(Stdio::piped())
            .stderr(log.expect("a log file"))
            .spawn()
            .expect("the broker starts")
    }

    /// Waits until a spawned broker listens.
    pub async fn adopt(&mut self, mut child: Child) {
        let mut line = String::new();
        soon(BufReader::new(child.stdout.as_mut().expect("a pipe")).read_line(&mut line))
            .await
            .expect("text");
        let ready: serde_json::Value =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("no start: {}", self.log()));
        self.running = Some((child, ready));
    }

    /// Starts the broker again, on another port.
    pub async fn restart(&mut self) {
        self.adopt(self.spawn()).await;
    }

    /// Sends SIGKILL, and waits for the end.
    pub async fn kill(&mut self) {
        self.signal(Signal::KILL).await;
    }

    /// Sends SIGTERM, and checks that the broker stops cleanly.
    pub async fn stop(&mut self) {
        assert_eq!(self.signal(Signal::TERM).await, Some(0), "{}", self.log());
    }

    /// Kills or stops the broker, and starts it again.
    pub async fn bounce(&mut self, crash: bool) {
        if crash {
            self.kill().await
        } else {
            self.stop().await
        }
        self.restart().await;
    }

    /// Sends a signal that ends the broker, and gives its exit code.
    pub async fn signal(&mut self, signal: Signal) -> Option<i32> {
        let pid = Pid::from_raw(self.pid() as i32).expect("a process id");
        kill_process(pid, signal).expect("the broker is alive");
        let (mut child, _) = self.running.take().expect("a running broker");
        let code = soon(child.wait()).await.expect("the broker ends").code();
        assert!(!self.log().contains("panicked"), "{}", self.log());
        code
    }

    /// The broker's process id.
    pub fn pid(&self) -> u32 {
        self.running.as_ref().and_then(|(child, _)| child.id()).expect("a running broker")
    }

    /// The native listener's address.
    pub fn address(&self) -> SocketAddr {
        self.listener("native")
    }

    /// The address for a key of `[listen]`.
    pub fn listener(&self, key: &str) -> SocketAddr {
        let (_, ready) = self.running.as_ref().expect("a running broker");
        ready[key].as_str().and_then(|text| text.parse().ok()).expect("such a listener")
    }

    /// A new connection.
    pub async fn client(&self) -> Client {
        Client::connect(self.address()).await.expect("the broker takes connections")
    }

    /// All that the brokers here have logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// The data directory.
    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The disk that the managers' files take, as `du` counts it.
    pub fn disk_bytes(&self) -> u64 {
        let list = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        let files = list(self.data_dir()).flat_map(|manager| list(manager.path()));
        files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum()
    }

    /// Asks for the status until it passes a check. The books must balance every time.
    pub async fn status_when(&self, check: impl Fn(&Status) -> bool) -> Status {
        let (client, started) = (self.client().await, std::time::Instant::now());
        loop {
            let status = soon(client.status()).await.expect("a status");
            assert!(status.queues.iter().all(|queue| queue.books.balance()), "{status:#?}");
            assert!(status.managers.iter().all(|manager| manager.sessions.books.balance()), "{status:#?}");
            if check(&status) {
                return status;
            }
            assert!(started.elapsed() < PATIENCE, "it never happened: {status:#?}\n{}", self.log());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The first manager's sessions, once they have been handed all that was published and pass a check.
    pub async fn sessions_when(&self, check: impl Fn(&SessionsStatus) -> bool) -> SessionsStatus {
        let passes =
            |status: &Status| status.managers[0].topics.waiting == 0 && check(&status.managers[0].sessions);
        self.status_when(passes).await.managers.swap_remove(0).sessions
    }

    /// The first manager's sessions, once they have been handed all that was published.
    pub async fn handed_over(&self) -> SessionsStatus {
        self.sessions_when(|_| true).await
    }

    /// The same, once none of them is in RAM.
    pub async fn all_evicted(&self) -> SessionsStatus {
        self.sessions_when(|sessions| sessions.ready == 0).await
    }

    /// One session's status, once it has been handed all that was published. Asking does not wake it.
    pub async fn session(&self, name: &str) -> SessionStatus {
        self.handed_over().await;
        let page = soon(self.client().await.sessions(&SessionsQuery::default().with_name(name))).await;
        let session =
            page.expect("a page").sessions.pop().unwrap_or_else(|| panic!("there is no session {name}"));
        assert!(session.books.balance(), "{session:#?}");
        session
    }

    /// Resumes a session, takes and acknowledges all its numbered messages, and leaves it.
    pub async fn drain_session(&self, name: &str) -> Vec<u64> {
        let (depth, client) = (self.session(name).await.books.depth, self.client().await);
        let mut session = soon(client.session(name).limit(depth)).await.expect("the session opens");
        let numbers = take(session.as_mut(), depth).await;
        soon(session.close()).await.expect("the acknowledgements are durable");
        numbers
    }

    /// A queue's status, once it passes a check.
    pub async fn queue_when(&self, name: &str, check: impl Fn(&QueueStatus) -> bool) -> QueueStatus {
        let status = self.status_when(|status| status.queue(name).is_some_and(&check)).await;
        status.queue(name).cloned().expect("the check saw it")
    }

    /// A queue's status now.
    pub async fn queue(&self, name: &str) -> QueueStatus {
        self.queue_when(name, |_| true).await
    }
}
