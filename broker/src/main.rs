//! The `mq-broker` program.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mq_broker::{Broker, Config, ConfigError, Error, offline};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

/// Runs a WeirMQ broker until SIGTERM or SIGINT.
///
/// With no configuration it listens on 127.0.0.1:7411, keeps its data in ./data, and has one manager, `main`,
/// whose queues are created on first use. MQ_LOG sets how much it logs, such as `warn` or `debug`.
#[derive(Parser)]
#[command(name = "mq-broker", version)]
struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// The configuration file
    #[arg(long, short, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to keep messages, in place of the configuration's data_dir
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The native listener's address, in place of the configuration's; port 0 picks a free one
    #[arg(long, global = true, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The MQTT listener's address, such as 127.0.0.1:1883, in place of the configuration's
    #[arg(long, global = true, value_name = "HOST:PORT", value_parser = address)]
    mqtt: Option<SocketAddr>,
    /// Print, and log, JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check the configuration, print its plan, and exit
    Check,
    /// Read all of a stopped broker's data, change nothing, and exit 1 if any is damaged
    Verify,
    /// Print a stopped broker's messages as lines for `mq put --jsonl`, and change nothing
    Dump {
        /// QUEUE or QUEUE@MANAGER [default: every queue]
        queue: Option<String>,
    },
    /// Salvage what is intact in a stopped broker's data, and set the damage aside
    Repair,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "the configuration names no listener; add `native = \"127.0.0.1:7411\"` under [listen], or pass --listen"
    )]
    NoListener,
    #[error("the data is damaged; `mq-broker verify` says where")]
    Damaged,
    #[error(transparent)]
    Broker(#[from] Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let failure = match run(&flags) {
        Ok(code) => return code,
        Err(failure) => failure,
    };
    let text = match flags.json {
        true => json!({ "error": failure.to_string() }).to_string(),
        false => format!("error: {failure}"),
    };
    drop(writeln!(io::stderr(), "{text}"));
    let bad_input = matches!(
        failure,
        Failure::Config(_) | Failure::NoListener | Failure::Broker(Error::NoSuchQueue { .. })
    );
    ExitCode::from(if bad_input { 2 } else { 1 })
}

fn run(flags: &Flags) -> Result<ExitCode, Failure> {
    let mut config = flags.config.as_ref().map_or_else(|| Ok(Config::new("data")), Config::from_file)?;
    if let Some(data_dir) = &flags.data_dir {
        config = config.with_data_dir(data_dir);
    }
    if let Some(address) = flags.listen {
        config = config.with_native(address);
    }
    if let Some(address) = flags.mqtt {
        config = config.with_mqtt(address);
    }
    match &flags.command {
        None | Some(Command::Check) if !config.has_listener() => return Err(Failure::NoListener),
        None => {
            log_to_stderr(flags.json);
            allow_open_files();
            tokio::runtime::Runtime::new()?.block_on(serve(config, flags.json))?;
        }
        Some(Command::Check) => report(&config.report(), flags.json)?,
        Some(Command::Verify) => {
            let findings = offline::verify(&config)?;
            report(&findings, flags.json)?;
            return Ok(if findings.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Some(Command::Repair) => report(&offline::repair(&config)?, flags.json)?,
        Some(Command::Dump { queue }) => {
            match offline::dump(&config, queue.as_deref(), &mut BufWriter::new(io::stdout())) {
                Err(Error::Output { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {}
                Ok(findings) if !findings.is_sound() => return Err(Failure::Damaged),
                dumped => drop(dumped?),
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn report(report: &(impl std::fmt::Display + serde::Serialize), json: bool) -> io::Result<()> {
    if json { print(&json!(report)) } else { print(report) }
}

async fn serve(config: Config, json: bool) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let broker = Broker::start(config).await?;
    if json {
        // A broker serves just as well when nobody reads its output.
        let (native, mqtt, websocket) = (broker.native_addr(), broker.mqtt_addr(), broker.websocket_addr());
        drop(print(&json!({ "native": native, "mqtt": mqtt, "websocket": websocket })));
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = broker.halted() => {}
    }
    tracing::info!("stopping");
    broker.stop().await?;
    tracing::info!("stopped cleanly");
    Ok(())
}

/// Each connection takes one, and the usual soft limit of 1,024 is there only for programs that use `select`.
fn allow_open_files() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

fn log_to_stderr(json: bool) {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("MQ_LOG");
    let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy()).with_writer(io::stderr);
    let logs = logs.with_target(false).with_ansi(io::stderr().is_terminal()).log_internal_errors(false);
    if json { logs.json().init() } else { logs.init() }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}").or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("write HOST:PORT, such as 127.0.0.1:7411")
}
