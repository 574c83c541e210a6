//! Shows a queue's messages without taking them.

use std::time::Duration;

use bytes::Bytes;
use mq_protocol::admin::{BrowsePage, BrowseQuery, Browsed};
use mq_protocol::{Fault, Message, Weight, json};

use super::{Operator, bad_request};
use crate::format::{EntryId, State};
use crate::manager::Sighting;
use crate::manager::chores::Task;
use crate::time::Time;

const USUAL_PAGE: u32 = 20;
const MAX_PAGE: u32 = 200;

/// A message that is being looked at.
pub(crate) struct Sight {
    pub(crate) place: u64,
    pub(crate) state: &'static str,
    pub(crate) attempts: u32,
    pub(crate) age: Duration,
    pub(crate) expires_in: Option<Duration>,
    pub(crate) weight: Weight,
    pub(crate) body: Bytes,
}

impl Operator {
    /// To look at messages takes the same right as to take them.
    pub(crate) async fn browse(&self, query: BrowseQuery) -> Result<BrowsePage, Fault> {
        let (queue, place) = self.hub.locate(&query.queue)?;
        let manager = &self.hub.managers[place];
        if let Some(user) = self.user.as_ref().filter(|user| !user.may_get(queue, &manager.name)) {
            return Err(user.refusal(format_args!("browse {queue}@{}", manager.name), "get"));
        }
        let unreadable =
            |_| bad_request("`after` is no place in a queue; pass the `next` of the page before");
        let after =
            query.after.map(|place| u64::from_str_radix(&place, 16)).transpose().map_err(unreadable)?;
        let count = query.limit.unwrap_or(USUAL_PAGE).clamp(1, MAX_PAGE) as usize;
        let (sights, has_more) = match self.hub.replicated(queue, place) {
            Some((gateway, queue)) => {
                let _turn = gateway.reading.acquire().await;
                gateway
                    .call(move |own| own.whereabouts(queue))
                    .await?
                    .browse(&*gateway.engine, after, count)
                    .await?
            }
            None => {
                let finding = manager.chore(queue, Task::Browse { after: after.map(EntryId), count }).await?;
                (
                    finding.seen.into_iter().map(|seen| Sight::of(seen, finding.now)).collect(),
                    finding.has_more,
                )
            }
        };
        let shown_bytes = query.payload_bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX);
        let mut page = BrowsePage::default();
        page.messages = sights.into_iter().map(|sight| show(sight, shown_bytes)).collect();
        page.next = page.messages.last().filter(|_| has_more).map(|last| last.place.clone());
        Ok(page)
    }
}

impl Sight {
    fn of((Sighting { row, state, attempts }, body): (Sighting, Bytes), now: Time) -> Self {
        let state = match state {
            State::Ready => "waiting",
            State::Out => "in-flight",
            State::Delayed(_) => "delayed",
            State::Parked(_) => "parked",
        };
        let expires_in = (row.expires != Time::NEVER).then(|| row.expires.since(now));
        Self {
            place: row.id.0,
            state,
            attempts,
            age: now.since(row.accepted),
            expires_in,
            weight: row.weight,
            body,
        }
    }
}

fn show(
    Sight { place, state, attempts, age, expires_in, weight, body }: Sight,
    shown_bytes: usize,
) -> Browsed {
    let (mut message, mut shown) = (Message::decode(body).unwrap_or_default(), Browsed::default());
    (shown.place, shown.state) = (format!("{place:016x}"), state.to_owned());
    (shown.attempts, shown.age_seconds) = (attempts, age.as_secs_f64());
    shown.expires_in_seconds = expires_in.map(|span| span.as_secs_f64());
    (shown.payload_bytes, shown.truncated) =
        (message.payload.len() as u64, message.payload.len() > shown_bytes);
    // Text that is cut within a character would be shown as bytes.
    let end =
        str::from_utf8(&message.payload).map_or(shown_bytes, |text| text.floor_char_boundary(shown_bytes));
    message.payload.truncate(end);
    shown.message =
        json::to_value(message, attempts.saturating_add(u32::from(shown.state != "in-flight")), weight);
    shown
}
