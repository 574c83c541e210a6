//! Which broker to use, as whom, and how long to wait for it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::FalseyValueParser;
use mq_client::spool::SpoolBuilder;
use mq_client::{Client, ClientBuilder, DEFAULT_SERVER, Error, ErrorCode, FileError, Spool, Tls};
use mq_sizing::units::format_duration;

use crate::failure::Failure;
use crate::flags;
use crate::output::note;

const PASSWORD: &str = "MQ_PASSWORD";

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Server {
    /// The broker's native listener, or several to fail over between, with commas between them [default:
    /// 127.0.0.1:7411, or what a spool last had]
    #[arg(long = "server", env = "MQ_SERVER", value_name = "HOST:PORT")]
    #[arg(global = true)]
    address: Option<String>,
    /// How long to go on without a broker
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = flags::positive_duration)]
    #[arg(global = true)]
    give_up_after: Duration,
    /// Sign in as this user, with the password in --password-file or in MQ_PASSWORD
    #[arg(long, global = true, env = "MQ_USER", value_name = "NAME")]
    user: Option<String>,
    /// A file that holds the password alone
    #[arg(long, global = true, env = "MQ_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Use TLS, and believe the system's authorities; --ca and --certificate imply TLS
    #[arg(long, global = true, env = "MQ_TLS", value_parser = FalseyValueParser::new())]
    tls: bool,
    /// Believe only the authorities in this PEM file
    #[arg(long, global = true, env = "MQ_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Sign in with this certificate, whose common name is the user
    #[arg(long, global = true, env = "MQ_CERTIFICATE", value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, global = true, env = "MQ_KEY", value_name = "FILE")]
    key: Option<PathBuf>,
    #[arg(skip)]
    secured: ClientBuilder,
}

impl Server {
    /// Reads the password and the certificates.
    pub(crate) fn load(&mut self) -> Result<(), Error> {
        let invalid = |cause: &str| Error::Invalid(cause.to_owned());
        let unusable = |error: FileError| Error::Invalid(error.to_string());
        let mut builder = Client::builder();
        if let Some(user) = &self.user {
            let missing = |_| invalid("--user needs a password; give --password-file, or set MQ_PASSWORD");
            let password = match &self.password_file {
                Some(file) => mq_tls::read_password(file).map_err(unusable),
                None => std::env::var(PASSWORD).map_err(missing),
            };
            builder = builder.credentials(user, password?);
        } else if self.password_file.is_some() {
            return Err(invalid("--password-file needs --user"));
        }
        let tls = match &self.ca {
            Some(ca) => Some(Tls::trusting(ca).map_err(unusable)?),
            None => (self.tls || self.certificate.is_some()).then(Tls::system),
        };
        self.secured = match (tls, &self.certificate, &self.key) {
            (Some(tls), Some(certificate), Some(key)) => {
                builder.tls(tls.with_identity(certificate, key).map_err(unusable)?)
            }
            (tls, None, None) => tls.into_iter().fold(builder, ClientBuilder::tls),
            _ => return Err(invalid("--certificate and --key go together; give both")),
        };
        Ok(())
    }

    /// Settings under which a silent broker is noticed well before it is time to give up.
    pub(crate) fn builder(&self, command: &str) -> ClientBuilder {
        (self.secured.clone())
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

    /// Connects for one piece of work.
    pub(crate) async fn with<T>(
        &self,
        command: &str,
        work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let client = self.connect(self.builder(command)).await?;
        let result = work(&client).await?;
        client.close().await?;
        Ok(result)
    }

    /// Connects, waiting for a broker that is still to start.
    pub(crate) async fn wait_for(&self, builder: ClientBuilder) -> Result<Client, Error> {
        let started = tokio::time::Instant::now();
        let may_pass = |error: &Error| {
            matches!(error, Error::Unreachable { .. })
                || matches!(error.code(), Some(ErrorCode::ShuttingDown | ErrorCode::Busy))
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
