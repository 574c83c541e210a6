//! The addresses that a client fails over between.

use std::time::Duration;

use mq_protocol::dialling::host_and_port;

use super::Socket;
use crate::builder::Settings;
use crate::{DEFAULT_SERVER, Error, Result};

/// One or more brokers. The present one is first, and stays so for as long as it works.
pub(crate) struct Servers(Vec<String>);

impl Servers {
    /// Reads `HOST:PORT`, or several with commas between them.
    pub(crate) fn parse(list: &str) -> Result<Self> {
        let check = |server: &str| {
            host_and_port(server, None).ok_or_else(|| {
                Error::Invalid(format!(
                    "{server:?} is not a broker's address; write HOST:PORT, such as {DEFAULT_SERVER}"
                ))
            })
        };
        list.split(',').map(str::trim).map(check).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn into_addresses(self) -> Vec<String> {
        self.0
    }

    pub(super) fn present(&self) -> &str {
        &self.0[0]
    }

    /// Sends the present broker to the back of the line.
    pub(super) fn pass_over(&mut self) {
        self.0.rotate_left(1);
    }

    /// Gives each broker one attempt, in turn. If all fail, the error is that of the first.
    pub(crate) async fn connect(&mut self, settings: &Settings, timeout: Duration) -> Result<Socket> {
        let mut first_error = None;
        for _ in 0..self.0.len() {
            match Socket::open(self.present(), settings, timeout).await {
                Ok(socket) => return Ok(socket),
                Err(error) => first_error.get_or_insert(error),
            };
            self.pass_over();
        }
        Err(first_error.expect("the list is never empty"))
    }
}
