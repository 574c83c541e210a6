//! Three `nats-server` processes on loopback, as one JetStream cluster.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::{Http, installed, soon};

/// Kills its servers and removes their files when dropped.
pub struct Cluster {
    folder: TempDir,
    servers: Vec<Server>,
}

struct Server {
    /// Those for clients, for the other servers and for monitoring. They are bound and never listen, so that the
    /// system gives their ports to nobody else.
    sockets: [TcpSocket; 3],
    running: Option<Child>,
    is_paused: bool,
}

impl Server {
    fn address(&self, purpose: usize) -> SocketAddr {
        self.sockets[purpose].local_addr().expect("it is bound")
    }
}

impl Cluster {
    /// Starts them, and waits until they have a leader. `MQ_NATS_SERVER` names another build of the server.
    pub async fn start() -> Self {
        Self::start_with(3, "").await
    }

    /// So many servers, with more lines in their configurations.
    pub async fn start_with(count: usize, settings: &str) -> Self {
        let socket = || {
            let socket = TcpSocket::new_v4().expect("a socket");
            socket
                .set_reuseaddr(true)
                .and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, 0).into()))
                .expect("a port");
            socket
        };
        let servers = (0..count)
            .map(|_| Server { sockets: [(); 3].map(|()| socket()), running: None, is_paused: false })
            .collect();
        let mut cluster = Self { folder: tempfile::tempdir().expect("a temporary folder"), servers };
        let routes: Vec<_> =
            cluster.servers.iter().map(|server| format!("nats://{}", server.address(1))).collect();
        for (index, server) in cluster.servers.iter().enumerate() {
            let [clients, peers, monitor] = [0, 1, 2].map(|purpose| server.address(purpose));
            let routing = format!("cluster {{ name: test, listen: {peers}, routes: {routes:?} }}");
            let text = format!(
                "server_name: s{index}\nlisten: {clients}\nhttp: {monitor}\njetstream {{ store_dir: s{index} }}\n{}\n{settings}",
                if count > 1 { &routing } else { "" }
            );
            fs::write(cluster.path(index, "conf"), text).expect("the folder is writable");
        }
        (0..count).for_each(|index| cluster.restart(index));
        let is_ready = |report: &Value| count == 1 || report["meta_cluster"]["leader"].is_string();
        cluster.find_in_reports(|_, report| is_ready(report).then_some(())).await;
        cluster
    }

    fn path(&self, server: usize, ending: &str) -> PathBuf {
        self.folder.path().join(format!("s{server}.{ending}"))
    }

    /// Where a server takes clients.
    pub fn address(&self, server: usize) -> SocketAddr {
        self.servers[server].address(0)
    }

    /// The table of a manager `m` that uses it. More of its keys may follow.
    pub fn table(&self) -> String {
        let servers: Vec<_> =
            self.servers.iter().map(|server| format!("nats://{}", server.address(0))).collect();
        format!("[managers.m.cluster]\nservers = {servers:?}\nreplicas = {}\n", servers.len())
    }

    /// Starts a server that is not running.
    pub fn restart(&mut self, server: usize) {
        let log =
            File::options().create(true).append(true).open(self.path(server, "log")).expect("a log file");
        let program =
            std::env::var_os("MQ_NATS_SERVER").map_or_else(|| installed("nats-server"), PathBuf::from);
        let mut command = Command::new(program);
        command.arg("-c").arg(self.path(server, "conf")).current_dir(self.folder.path()).stderr(log);
        self.servers[server].running = Some(command.spawn().expect("nats-server is installed"));
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self, server: usize) {
        if let Some(mut child) = self.servers[server].running.take() {
            drop(child.kill());
            drop(child.wait());
        }
    }

    /// Removes the files of a server that is not running.
    pub fn wipe(&self, server: usize) {
        fs::remove_dir_all(self.folder.path().join(format!("s{server}"))).expect("it has files");
    }

    /// Stops a server's process, or lets it go on.
    pub fn set_paused(&mut self, server: usize, is_paused: bool) {
        let pid =
            Pid::from_raw(self.pids().nth(server).flatten().expect("it runs") as i32).expect("a process id");
        kill_process(pid, if is_paused { Signal::STOP } else { Signal::CONT }).expect("the server is alive");
        self.servers[server].is_paused = is_paused;
    }

    /// Each server's process, if it runs.
    pub fn pids(&self) -> impl Iterator<Item = Option<u32>> {
        self.servers.iter().map(|server| server.running.as_ref().map(Child::id))
    }

    /// What a server says of JetStream, if it runs.
    async fn report(&self, server: usize) -> Option<Value> {
        let server = Some(&self.servers[server]).filter(|server| !server.is_paused)?;
        let reply = Http::new(server.address(2)).try_send("GET /jsz?streams=true&config=true", b"").await;
        serde_json::from_str(&reply.ok()?.text()).ok()
    }

    /// Asks the servers in turn, until something is found in a report.
    async fn find_in_reports<T>(&self, find: impl Fn(usize, &Value) -> Option<T>) -> T {
        let asking = async {
            for server in (0..self.servers.len()).cycle() {
                if let Some(found) = self.report(server).await.and_then(|report| find(server, &report)) {
                    return found;
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            unreachable!("the cycle has no end")
        };
        soon(asking).await
    }

    /// Whether each stream, and the cluster itself, is led by a server that runs.
    pub async fn has_leaders(&self) -> bool {
        let (mut all, mut led, mut is_led) = (BTreeSet::new(), BTreeSet::new(), false);
        for server in 0..self.servers.len() {
            let Some(report) = self.report(server).await else { continue };
            is_led |= report["meta_cluster"]["leader"] == format!("s{server}");
            for stream in streams(&report) {
                all.insert(stream["name"].to_string());
                led.extend(is_led_by(stream, server).then(|| stream["name"].to_string()));
            }
        }
        is_led && all == led
    }

    /// The server that leads the stream of this name, and what it says of it, once all its replicas are current.
    pub async fn stream(&self, name: &str) -> (usize, Value) {
        let is_current =
            |replica: &Value| replica["current"] == true && replica["active"].as_u64() < Some(2_000_000_000);
        let is_whole = |stream: &Value, server| {
            let replicas = stream["cluster"]["replicas"].as_array();
            is_led_by(stream, server) && replicas.is_some_and(|all| all.iter().all(is_current))
        };
        let find = |server, report: &Value| {
            let stream = streams(report).find(|stream| stream["name"] == name)?;
            (self.servers.len() == 1 || is_whole(stream, server)).then(|| (server, stream.clone()))
        };
        self.find_in_reports(find).await
    }
}

fn is_led_by(stream: &Value, server: usize) -> bool {
    stream["cluster"]["leader"] == format!("s{server}")
}

fn streams(report: &Value) -> impl Iterator<Item = &Value> {
    let accounts = report["account_details"].as_array().into_iter().flatten();
    accounts.filter_map(|account| account["stream_detail"].as_array()).flatten()
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for server in 0..self.servers.len() {
            self.kill(server);
            if std::thread::panicking() {
                let log = fs::read_to_string(self.path(server, "log")).unwrap_or_default();
                let is_telling = |line: &&str| {
                    line.contains("leader") || !(line.contains("[INF]") || line.contains("rout"))
                };
                log.lines().filter(is_telling).take(60).for_each(|line| eprintln!("s{server} {line}"));
            }
        }
    }
}
