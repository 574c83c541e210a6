//! A lane: `mq put --spool`, fed with numbered lines, and started again where its spool says after each kill.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::{program, soon};

const LINE_BYTES: usize = 200;
const TICK: Duration = Duration::from_millis(20);

pub(super) struct Lane {
    doom: Arc<Notify>,
    life: JoinHandle<()>,
}

#[derive(Clone, Copy)]
struct Traffic {
    lane: u64,
    records: u64,
    span: Duration,
    started: Instant,
}

impl Lane {
    pub(super) fn start(lane: u64, records: u64, span: Duration, station: SocketAddr) -> Self {
        let (doom, traffic) =
            (Arc::new(Notify::new()), Traffic { lane, records, span, started: Instant::now() });
        Self { life: tokio::spawn(live(traffic, station, doom.clone())), doom }
    }

    /// Counts 1, unless it has finished.
    pub(super) fn kill(&self) -> u64 {
        self.doom.notify_one();
        u64::from(!self.life.is_finished())
    }

    /// Waits until its station has all its records.
    pub(super) async fn finish(self) {
        soon(self.life).await.expect("the lane does its work");
    }
}

async fn live(traffic: Traffic, station: SocketAddr, doom: Arc<Notify>) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let spool = folder.path().join("spool");
    loop {
        let first = accepted(&spool).await;
        let flags = format!(
            "put tolls --drain --segment-size 256KiB --origin lane-{} --server {station}",
            traffic.lane
        );
        let mut command = Command::new(program("mq"));
        command.args(flags.split(' ')).arg("--spool").arg(&spool).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().expect("mq starts");
        let input = child.stdin.take().expect("a pipe");
        tokio::select! {
            (fed, status) = async { (traffic.feed(input, first).await, child.wait().await) } => {
                return assert!(fed.is_ok() && status.as_ref().is_ok_and(|status| status.success()), "{status:?}");
            }
            () = doom.notified() => {}
        }
        child.kill().await.expect("the lane ends");
    }
}

/// The lines that a spool has taken. One that was killed before it was made has none.
async fn accepted(spool: &Path) -> u64 {
    let output =
        Command::new(program("mq")).args(["spool", "--json"]).arg(spool).output().await.expect("mq runs");
    let status = serde_json::from_slice::<serde_json::Value>(&output.stdout).ok();
    status.and_then(|status| status["accepted"].as_u64()).unwrap_or(0)
}

impl Traffic {
    async fn feed(self, mut input: ChildStdin, mut next: u64) -> std::io::Result<()> {
        while next < self.records {
            let share = self.started.elapsed().div_duration_f64(self.span).min(1.0);
            let due = ((share * self.records as f64) as u64).max(next);
            let line = |number| format!("{:<LINE_BYTES$}\n", format!("{} {number}", self.lane));
            input.write_all((next..due).map(line).collect::<String>().as_bytes()).await?;
            next = due;
            tokio::time::sleep(TICK).await;
        }
        Ok(())
    }
}

/// A record's lane and number.
pub(super) fn read(payload: &[u8]) -> (usize, u64) {
    let text = str::from_utf8(payload).ok().filter(|text| text.len() == LINE_BYTES);
    let numbers = text.and_then(|text| text.trim_end().split_once(' '));
    numbers.and_then(|(lane, number)| lane.parse().ok().zip(number.parse().ok())).expect("a whole record")
}
