//! `mq sub`: takes messages from topics, through a temporary or a named session.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use mq_client::{Client, Error, Session, SessionBuilder, SessionWhenFull, Subscription};
use mq_protocol::status::{SessionStatus, SessionsQuery};
use mq_sizing::units::parse_duration;

use crate::failure::Failure;
use crate::output::{Format, note, printable};
use crate::server::Server;
use crate::stop::Stop;
use crate::take::Form;
use crate::{flags, sessions, take};

/// The broker may be away, and that must not keep the program from ending.
const ASK_FOR: Duration = Duration::from_secs(1);

#[derive(Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Topics to subscribe to, such as 'toll/+/passage' or 'toll/#'
    #[arg(value_name = "FILTER", required_unless_present = "session")]
    filters: Vec<String>,
    /// A condition for these filters, such as 'speed > 120 AND lane IN (1, 2)'
    #[arg(long, value_name = "TEXT", requires = "filters", allow_hyphen_values = true)]
    selector: Option<String>,
    /// Create or resume this session, which keeps its subscriptions and gathers messages between runs
    #[arg(long, value_name = "NAME", value_parser = flags::session)]
    session: Option<String>,
    /// The manager whose topics to use [default: the broker's first]
    #[arg(long, value_name = "NAME", value_parser = flags::manager)]
    manager: Option<String>,
    /// End the session first, with its subscriptions and messages
    #[arg(long, requires = "session")]
    fresh: bool,
    /// Remove a subscription of the session; may be repeated
    #[arg(long, value_name = "FILTER", requires = "session")]
    unsubscribe: Vec<String>,
    /// How long the session outlasts its consumer, such as 7d, 0s or unlimited
    #[arg(long, value_name = "TIME", value_parser = expiry, requires = "session")]
    expiry: Option<Duration>,
    /// The depth at which the session is full, or unlimited
    #[arg(long, value_name = "N", value_parser = flags::max_messages)]
    max_messages: Option<u64>,
    /// The payload bytes at which the session is full, such as 10MiB, or unlimited
    #[arg(long, value_name = "SIZE", value_parser = flags::max_bytes)]
    max_bytes: Option<u64>,
    /// What a full session does: drop-oldest or drop-newest
    #[arg(long, value_name = "POLICY", value_parser = when_full)]
    when_full: Option<SessionWhenFull>,
    /// Print the topic and a tab before each payload
    #[arg(long)]
    show_topic: bool,
    #[command(flatten)]
    take: take::Flags,
}

impl Flags {
    fn builder(&self, client: &Client) -> Result<SessionBuilder, Error> {
        let selector = self.selector.as_deref().unwrap_or("");
        let mut wanted = self.filters.iter().map(|filter| Subscription::from(filter).with_selector(selector));
        let (mut builder, manager) = match &self.session {
            Some(session) => {
                let (name, manager) = flags::locate(session, self.manager.as_deref())?;
                (client.session(name), manager)
            }
            None => {
                let first = wanted.next().expect("a filter is required without a session");
                (client.subscribe(first), self.manager.as_deref())
            }
        };
        builder = wanted.fold(builder, SessionBuilder::subscribe);
        builder = manager.into_iter().fold(builder, SessionBuilder::manager);
        builder = self.expiry.into_iter().fold(builder, SessionBuilder::expiry);
        builder = self.max_messages.into_iter().fold(builder, SessionBuilder::max_messages);
        builder = self.max_bytes.into_iter().fold(builder, SessionBuilder::max_bytes);
        builder = self.when_full.into_iter().fold(builder, SessionBuilder::when_full);
        Ok(builder.fresh(self.fresh).prefetch(self.take.prefetch()).limit(self.take.limit()))
    }
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let client = server.wait_for(server.builder("sub")).await?;
    let mut stop = Stop::listen()?;
    if let Some(name) =
        flags.session.as_deref().filter(|_| flags.filters.is_empty() && !flags.unsubscribe.is_empty())
    {
        // Opening it would create it.
        if status_of(&client, name, flags).await?.is_none() {
            return Err(Failure::NoSession(name.to_owned()));
        }
    }
    let mut session = flags.builder(&client)?.await?;
    let printing = stop.unless_asked(follow(&client, &mut session, flags, format)).await;
    if session.restarts() > 0 {
        note(
            "warning: the broker no longer had the session after a lost connection; messages may be missing",
        );
    }
    warn_of_drops(&client, &session, flags).await;
    let closing = session.close().await;
    printing.transpose()?;
    closing?;
    Ok(client.close().await?)
}

async fn follow(
    client: &Client,
    session: &mut Session,
    flags: &Flags,
    format: Format,
) -> Result<(), Failure> {
    let before = session.subscriptions();
    for filter in &flags.unsubscribe {
        session.unsubscribe(filter).await?;
        if !before.iter().any(|known| known.filter == *filter) {
            note(format_args!("warning: the session had no subscription to {}", printable(filter)));
        }
    }
    announce(session, flags);
    take::print_all(client, session.as_mut(), &flags.take, Form::new(format, flags.show_topic)).await
}

async fn status_of(client: &Client, session: &str, flags: &Flags) -> Result<Option<SessionStatus>, Error> {
    let (name, manager) = flags::locate(session, flags.manager.as_deref())?;
    let query =
        manager.into_iter().fold(SessionsQuery::default().with_name(name), SessionsQuery::with_manager);
    Ok(client.sessions(&query).await?.sessions.pop())
}

/// A full session drops messages without telling its consumer, so this asks.
async fn warn_of_drops(client: &Client, session: &Session, flags: &Flags) {
    if let Ok(Ok(Some(status))) =
        tokio::time::timeout(ASK_FOR, status_of(client, session.name(), flags)).await
        && let shed @ 1.. = status.books.shed
    {
        note(format_args!(
            "warning: since it was created, the session has dropped {shed} message(s) for want of room"
        ));
    }
}

fn announce(session: &Session, flags: &Flags) {
    let subscriptions = session.subscriptions();
    let (name, how) = (session.name(), if session.resumed() { "resumed" } else { "created" });
    if subscriptions.is_empty() && flags.unsubscribe.is_empty() {
        // Most likely a misspelt name, which would otherwise look like a quiet topic.
        note(format_args!("warning: session {name} was {how} with no subscriptions; give a FILTER"));
    } else if io::stderr().is_terminal() {
        let list = sessions::summary(subscriptions.iter().map(|known| (&*known.filter, &*known.selector)));
        match flags.session {
            Some(_) => note(format_args!("session {name} {how}; subscribed to {list}")),
            None => note(format_args!("subscribed to {list}")),
        }
    }
}

fn expiry(text: &str) -> Result<Duration, String> {
    if text == flags::UNLIMITED {
        Ok(Duration::MAX)
    } else {
        parse_duration(text).map_err(|error| error.to_string())
    }
}

fn when_full(text: &str) -> Result<SessionWhenFull, &'static str> {
    let policies = [SessionWhenFull::DropOldest, SessionWhenFull::DropNewest];
    policies.into_iter().find(|policy| policy.name() == text).ok_or("write drop-oldest or drop-newest")
}
