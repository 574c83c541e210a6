//! `mq queue` and `mq replay`: what an operator does to queues.

mod browse;
mod settings;
mod show;

use std::fmt;

use clap::{Args, Subcommand};
use mq_client::Client;
use mq_client::admin::{Effect, Order};
use mq_sizing::units::format_count;
use serde::Serialize;
use serde_json::Value;

use self::settings::{assignment, nest};
use crate::confirm::Consent;
use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, printable};
use crate::server::Server;

const EXAMPLES: &str = "\
Examples:
  mq queue create tolls sizing.rate=333 sizing.service_time=1ms sizing.message_size=512B sizing.outage=15m
  mq queue change tolls when_full=refuse 'topics=[\"toll/+/passage\"]' expiry=";

#[derive(Args)]
pub(crate) struct Named {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
}

#[derive(Args)]
pub(crate) struct Doomed {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Assignments {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    /// Keys of a queue's table in a configuration file. A value is TOML or plain text, and none removes the key
    #[arg(value_name = "KEY=VALUE", value_parser = assignment)]
    assignments: Vec<(String, Value)>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List every queue
    List,
    /// Show one queue, with its settings
    Show(Named),
    /// Declare a queue, which then survives restarts
    Create(Assignments),
    /// Change the settings of a queue that the configuration file does not declare
    Change(Assignments),
    /// Stop deliveries; it still takes messages
    Pause(Named),
    /// Start deliveries again
    Resume(Named),
    /// Show messages without taking them
    Browse(browse::Flags),
    /// Remove the messages that wait now
    Purge(Doomed),
    /// Move the messages that wait now to another queue of the same manager
    Move {
        /// QUEUE or QUEUE@MANAGER
        #[arg(value_parser = flags::queue)]
        queue: String,
        /// The other queue
        #[arg(value_parser = flags::queue)]
        to: String,
        /// Move at most this many
        #[arg(long, value_name = "N")]
        count: Option<u64>,
    },
    /// Send its clients away, purge it, and forget it
    Delete(Doomed),
}

#[derive(Args)]
pub(crate) struct ReplayFlags {
    /// Only those that came from this queue
    #[arg(long, value_name = "QUEUE", value_parser = flags::queue)]
    from: Option<String>,
    /// Whose dead letters [default: the broker's first manager]
    #[arg(long, value_name = "NAME", value_parser = flags::manager)]
    manager: Option<String>,
    /// Move at most this many
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

pub(crate) async fn run(command: Command, server: &Server, format: Format) -> Result<(), Failure> {
    let work = async |client: &Client| {
        let (order, deed) = match command {
            Command::List => return show::list(client, format).await,
            Command::Show(Named { queue }) => return show::one(client, &queue, format).await,
            Command::Browse(flags) => return browse::run(client, flags, format).await,
            Command::Create(own) => (Order::create(&own.queue, nest(&own.assignments)?), "created"),
            Command::Change(own) => (Order::change(&own.queue, nest(&own.assignments)?), "changed"),
            Command::Pause(Named { queue }) => (Order::pause(queue), "paused"),
            Command::Resume(Named { queue }) => (Order::resume(queue), "resumed"),
            Command::Purge(own) => (Order::purge(own.confirm(client, "purge").await?), "purged"),
            Command::Delete(own) => (Order::delete(own.confirm(client, "delete").await?), "deleted"),
            Command::Move { queue, to, count } => (Order::move_to(queue, to, count), "moved"),
        };
        carry_out(client, &order, deed, format).await
    };
    server.with("queue", work).await
}

pub(crate) async fn replay(
    ReplayFlags { from, manager, count }: ReplayFlags,
    server: &Server,
    format: Format,
) -> Result<(), Failure> {
    let order = Order::replay(manager, from, count);
    server.with("replay", async |client| carry_out(client, &order, "replayed", format).await).await
}

impl Doomed {
    async fn confirm(self, client: &Client, verb: &str) -> Result<String, Failure> {
        let deed = async || {
            let depth = client.queue(&self.queue).await?.status.books.depth;
            Ok(format!("{verb} {} with its {} message(s)", self.queue, format_count(depth)))
        };
        self.consent.get(deed).await?;
        Ok(self.queue)
    }
}

async fn carry_out(
    client: &Client,
    order: &Order,
    deed: &'static str,
    format: Format,
) -> Result<(), Failure> {
    let is_counted = matches!(order, Order::Purge { .. } | Order::Move { .. } | Order::Replay { .. });
    let report = Report { effect: client.order(order).await?, deed, is_counted };
    format.print(&report)?;
    let Effect { stopped, reason, .. } = report.effect;
    if stopped { Err(Failure::StoppedShort(printable(&reason.unwrap_or_default()))) } else { Ok(()) }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    effect: Effect,
    #[serde(skip)]
    deed: &'static str,
    #[serde(skip)]
    is_counted: bool,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Effect { queue, messages, skipped, reason, stopped, .. }, deed) = (&self.effect, self.deed);
        let (queue, count) = (printable(queue), format_count(*messages));
        match (self.is_counted, messages) {
            (true, _) => write!(f, "{queue}: {count} message(s) {deed}"),
            (false, 0) => write!(f, "{queue}: {deed}"),
            (false, _) => write!(f, "{queue}: {deed}, with {count} message(s)"),
        }?;
        if *skipped > 0 {
            write!(f, "; {} passed over", format_count(*skipped))?;
        }
        reason.iter().filter(|_| !stopped).try_for_each(|reason| write!(f, ": {}", printable(reason)))
    }
}
