//! Runs the program, always against an address of the test's own.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::mock::soon;

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ended {
    /// Checks the exit status, and that standard error holds each of these.
    #[track_caller]
    pub(crate) fn with(self, code: i32, texts: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert!(texts.iter().all(|text| self.err.contains(text)), "{texts:?} in {self:#?}");
        self
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub(crate) fn start(server: &str, arguments: &str) -> Child {
    command(arguments).env("MQ_SERVER", server).spawn().unwrap()
}

/// Names no broker, so it is only for a spool that remembers one.
pub(crate) fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mq"));
    command.args(arguments.split_whitespace()).env_remove("MQ_SERVER").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) async fn finish(child: Child) -> Ended {
    let output = soon(child.wait_with_output()).await.unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ended { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
}

pub(crate) async fn mq(server: &str, arguments: &str, input: impl AsRef<[u8]>) -> Ended {
    let mut child = start(server, arguments);
    let mut stdin = child.stdin.take().unwrap();
    // The program may rightly stop reading.
    let feed = async move { stdin.write_all(input.as_ref()).await.ok() };
    tokio::join!(feed, finish(child)).1
}
