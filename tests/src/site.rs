//! A data directory and a configuration, with the `mq-broker` program running on them.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use mq_client::{Client, ClientBuilder};
use mq_protocol::status::{QueueStatus, SessionStatus, SessionsQuery, SessionsStatus, Status};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::{Http, program, take};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for something that must happen, and panics if it never does.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

/// The password that [`Site::add_users`] gives a user.
pub fn password_of(user: &str) -> String {
    format!("secret: {user}")
}

/// Kills its broker and removes its files when dropped.
pub struct Site {
    /// The broker, and the line in which it says where it listens.
    running: Option<(Child, serde_json::Value)>,
    folder: TempDir,
    environment: Vec<(String, String)>,
    listen: SocketAddr,
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log().lines().take(40).for_each(|line| eprintln!("{line}"));
        }
    }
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
            listen: ([127, 0, 0, 1], 0).into(),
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

    /// A file beside the configuration.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Has later starts listen where the running broker does, and gives that address.
    pub fn keep_address(&mut self) -> SocketAddr {
        self.listen = self.address();
        self.listen
    }

    /// Gives each user [a password](password_of).
    pub async fn add_users(&self, users: &[&str]) {
        for user in users {
            self.set_password(user, &password_of(user)).await;
        }
    }

    /// Runs `mq-broker passwd`.
    pub async fn set_password(&self, user: &str, password: &str) {
        let mut command = self.command();
        let mut child = command
            .args(["passwd", user])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .expect("it starts");
        child
            .stdin
            .take()
            .expect("a pipe")
            .write_all(format!("{password}\n").as_bytes())
            .await
            .expect("it reads");
        assert!(soon(child.wait()).await.expect("it ends").success());
    }

    /// Sends SIGHUP, and gives the line in which the broker says why it could not reload, if it could not.
    pub async fn reload(&self) -> Result<(), String> {
        let seen = self.log().len();
        kill_process(Pid::from_raw(self.pid() as i32).expect("a process id"), Signal::HUP)
            .expect("the broker is alive");
        let outcome = async {
            loop {
                match self.log()[seen..]
                    .split_inclusive('\n')
                    .find(|line| line.contains("reload") && line.ends_with('\n'))
                {
                    Some(line) if line.contains("cannot reload") => return Err(line.to_owned()),
                    Some(_) => return Ok(()),
                    None => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
        };
        soon(outcome).await
    }

    /// Replaces the configuration, for the next start.
    pub fn configure(&self, config: &str) {
        fs::write(self.folder.path().join("broker.toml"), config).expect("the folder is writable");
    }

    /// The command that runs a broker here.
    pub fn command(&self) -> Command {
        let mut command = Command::new(program("mq-broker"));
        command
            .args(["--json", "--listen", &self.listen.to_string(), "--config"])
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
        self.builder().connect(self.address()).await.expect("the broker takes connections")
    }

    /// The settings of those. They sign in as `admin`, which a broker without users ignores.
    pub fn builder(&self) -> ClientBuilder {
        Client::builder().credentials("admin", password_of("admin"))
    }

    /// A client of the HTTP listener, which does not sign in.
    pub fn http(&self) -> Http {
        Http::new(self.listener("http"))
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
