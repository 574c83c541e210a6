//! Which broker to use, and how long to wait for it.

use std::time::Duration;

use clap::Args;
use mq_client::spool::SpoolBuilder;
use mq_client::{Client, ClientBuilder, DEFAULT_SERVER, Error, ErrorCode, Spool};
use mq_sizing::units::format_duration;

use crate::flags;
use crate::output::note;

#[derive(Args)]
pub(crate) struct Server {
    /// The broker's native listener, or several to fail over between, with commas between them [default:
    /// 127.0.0.1:7411, or what a spool last had]
    #[arg(long = "server", env = "MQ_SERVER", value_name = "HOST:PORT")]
    #[arg(global = true, display_order = 98)]
    address: Option<String>,
    /// How long to go on without a broker
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = flags::positive_duration)]
    #[arg(global = true, display_order = 99)]
    give_up_after: Duration,
}

impl Server {
    /// Settings under which a silent broker is noticed well before it is time to give up.
    pub(crate) fn builder(&self, command: &str) -> ClientBuilder {
        Client::builder()
            .name(format!("mq-{command}"))
            .heartbeat(Duration::from_secs(2))
            .connect_timeout(self.give_up_after.min(Duration::from_secs(5)))
            .reconnect_backoff(Duration::from_millis(50), Duration::from_millis(500))
            .give_up_after(self.give_up_after)
    }

    fn address(&self) -> &str {
        self.address.as_deref().unwrap_or(DEFAULT_SERVER)
    }

    /// Opens a spool that forwards to the broker, or where it did before if none is named.
    pub(crate) async fn spool(&self, settings: SpoolBuilder, queue: &str) -> Result<Spool, Error> {
        match &self.address {
            Some(address) => settings.open(queue, address).await,
            None => settings.reopen(queue).await,
        }
    }

    /// How long to go on with a broker that gets nothing done.
    pub(crate) fn patience(&self) -> Duration {
        self.give_up_after
    }

    /// Makes one attempt to connect.
    pub(crate) async fn connect(&self, builder: ClientBuilder) -> Result<Client, Error> {
        builder.connect(self.address()).await
    }

    /// Connects, waiting for a broker that is still to start.
    pub(crate) async fn wait_for(&self, builder: ClientBuilder) -> Result<Client, Error> {
        let started = tokio::time::Instant::now();
        let may_pass = |error: &Error| {
            matches!(error, Error::Unreachable { .. }) || error.code() == Some(ErrorCode::ShuttingDown)
        };
        let error = match self.connect(builder.clone()).await {
            Err(error) if may_pass(&error) => error,
            outcome => return outcome,
        };
        note(format_args!(
            "no broker at {} yet; trying for {}",
            self.address(),
            format_duration(self.give_up_after)
        ));
        let client = builder.connect_lazy(self.address())?;
        tokio::time::timeout_at(started + self.give_up_after, client.connected())
            .await
            .map_err(|_| error)??;
        Ok(client)
    }
}
