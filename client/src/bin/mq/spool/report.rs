//! A spool's status, for people.

use std::fmt;

use mq_client::spool::SpoolStatus;
use mq_sizing::units::{format_bytes, format_count};
use serde::Serialize;

use crate::output::{age, printable, tally};

/// All of it.
#[derive(Serialize)]
pub(super) struct Report(pub(super) SpoolStatus);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(status @ SpoolStatus { accounts, drops, .. }) = self;
        writeln!(f, "spool     {} to {}", printable(&status.origin), status.queue)?;
        writeln!(f, "server    {}", printable(&status.servers.join(",")))?;
        let counts = [
            ("accepted", accounts.accepted),
            ("forwarded", accounts.forwarded),
            ("held", accounts.held),
            ("dropped", accounts.dropped),
            ("diverted", accounts.diverted),
        ];
        writeln!(f, "messages  {}", tally(counts, [("refused", status.refused)]))?;
        if accounts.dropped > 0 {
            let reasons = [
                ("as the oldest", drops.oldest),
                ("at random", drops.random),
                ("by priority", drops.priority),
                ("expired", drops.expired),
                ("damaged", drops.damaged),
                ("undeliverable", drops.undeliverable),
            ];
            writeln!(f, "dropped   {}", tally([], reasons))?;
        }
        let messages = share(accounts.held, status.max_messages, format_count);
        let bytes = share(status.held_bytes, status.max_bytes, format_bytes);
        writeln!(f, "holds     {messages} messages, {bytes}; when full: {}", status.when_full)?;
        if let Some(seconds) = status.oldest_age_seconds {
            writeln!(f, "oldest    created {} ago", age(seconds))?;
        }
        let confirmed = status.last_confirmation_seconds.map(|seconds| format!("{} ago", age(seconds)));
        writeln!(f, "confirmed {}", confirmed.as_deref().unwrap_or("never"))?;
        write!(f, "link      {}", status.link)?;
        status.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))?;
        status.alarms.iter().try_for_each(|alarm| write!(f, "\nalarm     {alarm}"))
    }
}

fn share(used: u64, limit: u64, format: fn(u64) -> String) -> String {
    if limit == u64::MAX { format(used) } else { format!("{} of {}", format(used), format(limit)) }
}

/// What is left after a `put`, and why.
pub(crate) struct Summary<'a>(pub(crate) &'a SpoolStatus);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SpoolStatus { accounts, reason, .. } = self.0;
        let rare = [("dropped", accounts.dropped), ("diverted", accounts.diverted)];
        let so_far = tally([("forwarded", accounts.forwarded)], rare);
        write!(f, "spool: {} held; in its life {so_far}", format_count(accounts.held))?;
        reason
            .iter()
            .filter(|_| accounts.held > 0)
            .try_for_each(|reason| write!(f, "\nnot forwarding: {reason}"))
    }
}
