//! `mq sessions`: lists a manager's sessions a page at a time, or ends one.

mod listing;
mod rows;
mod totals;

use std::fmt;

use clap::Args;
use mq_client::status::SessionsQuery;
use mq_client::{Client, Error, ErrorCode, Fault};
use serde::Serialize;

use crate::confirm::Consent;
use crate::failure::Failure;
use crate::flags;
use crate::output::Format;
use crate::server::Server;
use listing::Listing;
pub(crate) use rows::summary;
pub(crate) use totals::Totals;

/// The most that a broker lists at once.
const PAGE_SESSIONS: u64 = 1000;

#[derive(Args)]
pub(crate) struct Flags {
    /// Show this session alone, in full: NAME or NAME@MANAGER
    #[arg(value_parser = flags::session, conflicts_with_all = ["limit", "after"])]
    name: Option<String>,
    /// The manager whose sessions these are [default: the broker's first]
    #[arg(long, value_name = "NAME", value_parser = flags::manager)]
    manager: Option<String>,
    /// List at most this many; 0 gives the totals alone
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// List those whose names come after this one
    #[arg(long, value_name = "NAME")]
    after: Option<String>,
    /// End this session, and purge its messages
    #[arg(long, value_name = "NAME", value_parser = flags::session)]
    #[arg(conflicts_with_all = ["name", "limit", "after"])]
    end: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let mut query = SessionsQuery::default();
    query.manager.clone_from(&flags.manager);
    query.after.clone_from(&flags.after);
    if let Some(session) = flags.name.as_ref().or(flags.end.as_ref()) {
        let (name, manager) = flags::locate(session, flags.manager.as_deref())?;
        (query.name, query.manager) = (Some(name.into()), manager.map(Into::into));
    }
    let client = server.connect(server.builder("sessions")).await?;
    match flags.end {
        Some(_) => end(&client, &query, &flags.consent, format).await?,
        None => list(&client, query, flags.limit.unwrap_or(u64::MAX), format).await?,
    }
    Ok(client.close().await?)
}

async fn end(
    client: &Client,
    query: &SessionsQuery,
    consent: &Consent,
    format: Format,
) -> Result<(), Failure> {
    let parts: Vec<_> = [&query.name, &query.manager].into_iter().filter_map(Option::as_deref).collect();
    let ended = parts.join("@");
    consent.get(async || Ok(format!("end the session {ended} and purge its messages"))).await?;
    client.end_session(&ended).await?;
    format.print(&Ended { ended })
}

#[derive(Serialize)]
struct Ended {
    ended: String,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "session {} ended", self.ended)
    }
}

async fn list(
    client: &Client,
    mut query: SessionsQuery,
    mut left: u64,
    format: Format,
) -> Result<(), Failure> {
    let is_wanted = |name: &str| query.manager.as_ref().is_none_or(|wanted| wanted == name);
    let Some(manager) = client.status().await?.managers.into_iter().find(|found| is_wanted(&found.name))
    else {
        let text = format!("{}: `mq status` lists the managers", query.manager.unwrap_or_default());
        return Err(refusal(ErrorCode::NoSuchManager, text));
    };
    let mut listing = Listing::new(&manager, format, query.name.is_some())?;
    let mut next = None;
    while left > 0 {
        query.limit = Some(left.min(PAGE_SESSIONS) as u32);
        let page = client.sessions(&query).await?;
        if let Some(name) = query.name.as_ref().filter(|_| page.sessions.is_empty()) {
            let text = format!("{name}@{}: `mq sessions` lists those that there are", manager.name);
            return Err(refusal(ErrorCode::NoSuchSession, text));
        }
        if page.next.is_some() && page.next == query.after {
            return Err(Error::Protocol("the broker's list of sessions does not move on".into()).into());
        }
        left = left.saturating_sub(page.sessions.len() as u64);
        listing.add(page.sessions)?;
        next = page.next.filter(|_| query.name.is_none());
        if next.is_none() {
            break;
        }
        query.after.clone_from(&next);
    }
    listing.finish(next.as_deref())
}

fn refusal(code: ErrorCode, text: String) -> Failure {
    Error::Refused(Fault::new(code, text)).into()
}
