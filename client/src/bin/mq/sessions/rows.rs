//! One session for people: a row of a table, or in full.

use std::fmt;

use mq_client::status::{Books, SessionStatus};
use mq_sizing::units::{format_bytes, format_count};

use super::totals::{RARE_FATES, books_line, seconds};
use crate::output::{self, printable};

/// A summary names no more subscriptions than this, and is cut to so many characters of each.
const SUBSCRIPTIONS_SHOWN: usize = 3;
const CHARACTERS_SHOWN: usize = 60;

/// What a table shows of a session. It is small, however many subscriptions that has.
pub(super) struct Row {
    before_counts: Vec<String>,
    books: Books,
    subscriptions: String,
}

impl Row {
    pub(super) fn new(session: &SessionStatus) -> Self {
        let before_counts = vec![
            printable(&session.name),
            printable(&session.state),
            if session.connected { "yes" } else { "no" }.into(),
            seconds(session.idle_seconds.round()),
            session.expires_in_seconds.map_or("-".into(), |left| seconds(left.round())),
        ];
        Self { before_counts, books: session.books, subscriptions: summary(pairs(session)) }
    }
}

/// Rare counts get a column only where some session has one, to keep the table narrow.
pub(super) fn table(rows: Vec<Row>) -> String {
    let rare: Vec<_> =
        RARE_FATES.into_iter().filter(|(_, count)| rows.iter().any(|row| count(&row.books) > 0)).collect();
    let mut header =
        vec!["session", "state", "connected", "idle", "expires in", "depth", "accepted", "acked"];
    header.extend(rare.iter().map(|(name, _)| *name));
    let numbers = 3..header.len();
    header.push("subscriptions");
    let cells = |Row { before_counts, books, subscriptions }| {
        let counts = [books.depth, books.accepted, books.acked];
        let counts = counts.into_iter().chain(rare.iter().map(|(_, count)| count(&books)));
        before_counts.into_iter().chain(counts.map(format_count)).chain([subscriptions]).collect()
    };
    output::table(header, rows.into_iter().map(cells).collect(), numbers)
}

/// The first few of these filters with their selectors, on one short line.
pub(crate) fn summary<'a>(subscriptions: impl ExactSizeIterator<Item = (&'a str, &'a str)>) -> String {
    let count = subscriptions.len();
    let short = |text: String| match text.char_indices().nth(CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    };
    let shown: Vec<_> = subscriptions.take(SUBSCRIPTIONS_SHOWN).map(describe).map(short).collect();
    match count - shown.len() {
        0 if shown.is_empty() => "nothing".into(),
        0 => shown.join("; "),
        more => format!("{}; and {} more", shown.join("; "), format_count(more as u64)),
    }
}

fn pairs(session: &SessionStatus) -> impl ExactSizeIterator<Item = (&str, &str)> {
    session.subscriptions.iter().map(|known| (&*known.filter, known.selector.as_deref().unwrap_or("")))
}

fn describe((filter, selector): (&str, &str)) -> String {
    match selector {
        "" => printable(filter),
        _ => format!("{} where {}", printable(filter), printable(selector)),
    }
}

/// All that is known of a session.
pub(super) struct Detail<'a>(pub(super) &'a SessionStatus);

impl fmt::Display for Detail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(session) = self;
        let [name, manager, state, when_full] =
            [&session.name, &session.manager, &session.state, &session.when_full].map(|text| printable(text));
        let consumer = if session.connected { "connected" } else { "not connected" };
        let idle = seconds(session.idle_seconds.round());
        write!(f, "session {name}@{manager}: {state}, {consumer}, idle for {idle}")?;
        if let Some(left) = session.expires_in_seconds {
            write!(f, ", expires in {}", seconds(left.round()))?;
        }
        writeln!(f, "\nmessages: {}", books_line(&session.books))?;
        writeln!(
            f,
            "depth: {} of {}, {} of {}, {} in flight; when full, {when_full}",
            format_count(session.books.depth),
            session.max_messages.map_or("unlimited".into(), format_count),
            format_bytes(session.payload_bytes),
            session.max_bytes.map_or("unlimited".into(), format_bytes),
            format_count(session.in_flight),
        )?;
        pairs(session).try_for_each(|pair| writeln!(f, "subscribed to {}", describe(pair)))
    }
}
