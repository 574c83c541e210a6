//! Runs the broker, under signals and perhaps under systemd.

use std::io::{self, IsTerminal};

use mq_broker::{Broker, Config};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::flags::{Flags, Sources};
use crate::{Failure, allocator, print};

pub(crate) fn run(config: Config, flags: &Flags) -> Result<(), Failure> {
    log_to_stderr(flags.json || flags.log_json);
    allow_open_files();
    runtime(flags.threads)?.block_on(serve(config, flags))
}

/// Of two cores, one is better left to the disk's threads than woken for every batch.
fn runtime(threads: Option<u16>) -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    match threads.map_or(if cores > 2 { cores } else { 1 }, usize::from) {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

async fn serve(config: Config, flags: &Flags) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    notify(&[NotifyState::Status("recovering")]);
    let broker = Broker::start(config).await?;
    notify(&[NotifyState::Ready, NotifyState::Status("serving")]);
    if let Some(address) = broker.http_addr() {
        tracing::info!("the console is at http://{address}/");
    }
    if flags.json {
        // A broker serves just as well when nobody reads its output.
        drop(print(&broker.listeners().map(|(key, address)| (key, json!(address))).collect::<Value>()));
    }
    loop {
        tokio::select! {
            () = allocator::return_memory_when_quiet() => {}
            _ = hang_up.recv() => reload(&broker, flags.sources.clone()).await,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = broker.halted() => break,
        }
    }
    tracing::info!("stopping");
    notify(&[NotifyState::Stopping, NotifyState::Status("stopping")]);
    broker.stop().await?;
    tracing::info!("stopped cleanly");
    Ok(())
}

async fn reload(broker: &Broker, sources: Sources) {
    notify(
        &[NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect::<Vec<_>>(),
    );
    let outcome = broker.reload(move || sources.read()).await;
    match &outcome {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("cannot reload, so the old configuration still holds: {error}"),
    }
    let status =
        if outcome.is_ok() { "serving" } else { "serving with the old configuration; the reload failed" };
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot tell systemd of the broker's state: {error}");
    }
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
    // The cluster's client logs each redial as an error. The broker says what that comes to.
    let filter = filter.from_env_lossy().add_directive("async_nats=off".parse().expect("it is a directive"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    let logs = logs.with_target(false).with_ansi(io::stderr().is_terminal()).log_internal_errors(false);
    if json { logs.json().init() } else { logs.init() }
}
