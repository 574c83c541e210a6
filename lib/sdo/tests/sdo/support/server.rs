//! A MariaDB of one test's own, run by `tests/mariadb`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub(crate) struct MariaDb {
    pub(crate) url: String,
    script: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl MariaDb {
    pub(crate) fn start(options: &[&str]) -> Self {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/mariadb"));
        let mut script = command.args(options).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut server = Self { url: String::new(), script, answers };
        server.url = server.answers.next().expect("MariaDB did not start").unwrap();
        server
    }

    /// `kill`, `start`, `freeze` or `thaw`. It returns when that is done.
    pub(crate) fn order(&mut self, order: &str) {
        writeln!(self.script.stdin.as_mut().unwrap(), "{order}").unwrap();
        assert_eq!(self.answers.next().expect("the script ended").unwrap(), "ok");
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        drop(self.script.wait());
    }
}
