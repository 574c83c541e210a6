//! The command line, and the configuration that follows from it: flags over environment over file.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::builder::FalseyValueParser;
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use mq_broker::{Config, ConfigError};

const CONSOLE: ([u8; 4], u16) = ([127, 0, 0, 1], 7412);

/// Runs a WeirMQ broker until SIGTERM or SIGINT. SIGHUP reloads its queues, users and certificates.
///
/// With no configuration it listens on 127.0.0.1:7411, has its console on port 7412, keeps its data in
/// ./data, and has one manager, `main`, whose queues are created on first use. MQ_LOG sets how much it logs, such as
/// `warn` or `debug`.
#[derive(Parser)]
#[command(name = "mq-broker", version)]
pub(crate) struct Flags {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) sources: Sources,
    /// Print, and log, JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Log JSON
    #[arg(long, env = "MQ_LOG_JSON", value_parser = FalseyValueParser::new())]
    pub(crate) log_json: bool,
    /// The threads that serve connections. A single one runs the managers too [default: 1 on up to two cores, and
    /// else one for each]
    #[arg(long, env = "MQ_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) threads: Option<u16>,
}

#[derive(Args, Clone)]
pub(crate) struct Sources {
    /// The configuration file
    #[arg(long, short, global = true, env = "MQ_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to keep messages, in place of the configuration's data_dir
    #[arg(long, global = true, env = "MQ_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The native listener's address, in place of the configuration's; port 0 picks a free one
    #[arg(long, global = true, env = "MQ_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The MQTT listener's address, such as 127.0.0.1:1883
    #[arg(long, global = true, env = "MQ_LISTEN_MQTT", value_name = "HOST:PORT", value_parser = address)]
    mqtt: Option<SocketAddr>,
    /// The address of the console, the HTTP API and the metrics, such as 127.0.0.1:7412
    #[arg(long, global = true, env = "MQ_LISTEN_HTTP", value_name = "HOST:PORT", value_parser = address)]
    http: Option<SocketAddr>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check the configuration and the files that it names, print its plan, and exit
    Check,
    /// Set a user's password, from the terminal or from standard input
    Passwd(crate::passwd::Flags),
    /// Read all of a stopped broker's data, change nothing, and exit 1 if any is damaged
    Verify,
    /// Print a stopped broker's messages as lines for `mq put --jsonl`, and change nothing
    Dump {
        /// QUEUE or QUEUE@MANAGER [default: every queue]
        queue: Option<String>,
    },
    /// Salvage what is intact in a stopped broker's data, and set the damage aside
    Repair,
    /// Fill an empty data directory from a file that `mq backup` wrote
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
    },
    /// Print a script that lets a shell complete commands and flags
    Completions {
        /// The shell to write for
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

impl Sources {
    pub(crate) fn read(&self) -> Result<Config, ConfigError> {
        let mut config = match &self.config {
            Some(file) => Config::from_file(file)?,
            // A second broker on the machine has another --listen, and would find the console's port taken.
            None if self.listen.is_some() => Config::new("data"),
            None => Config::new("data").with_http(CONSOLE),
        };
        config = self.data_dir.iter().fold(config, Config::with_data_dir);
        config = self.listen.into_iter().fold(config, Config::with_native);
        config = self.mqtt.into_iter().fold(config, Config::with_mqtt);
        Ok(self.http.into_iter().fold(config, Config::with_http))
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("write HOST:PORT, such as 127.0.0.1:7411")
}
