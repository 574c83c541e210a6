//! Shows a queue's messages without taking them.

use bytes::Bytes;
use mq_protocol::admin::{BrowsePage, BrowseQuery, Browsed};
use mq_protocol::{Fault, Message, json};

use super::{Operator, bad_request};
use crate::format::{EntryId, State};
use crate::manager::Sighting;
use crate::manager::chores::Task;
use crate::time::Time;

const USUAL_PAGE: u32 = 20;
const MAX_PAGE: u32 = 200;

impl Operator {
    /// To look at messages takes the same right as to take them.
    pub(crate) async fn browse(&self, query: BrowseQuery) -> Result<BrowsePage, Fault> {
        let (queue, manager) = self.hub.locate(&query.queue)?;
        let manager = &self.hub.managers[manager];
        if let Some(user) = self.user.as_ref().filter(|user| !user.may_get(queue, &manager.name)) {
            return Err(user.refusal(format_args!("browse {queue}@{}", manager.name), "get"));
        }
        let unreadable =
            |_| bad_request("`after` is no place in a queue; pass the `next` of the page before");
        let after =
            query.after.map(|place| u64::from_str_radix(&place, 16)).transpose().map_err(unreadable)?;
        let count = query.limit.unwrap_or(USUAL_PAGE).clamp(1, MAX_PAGE) as usize;
        let finding = manager.chore(queue, Task::Browse { after: after.map(EntryId), count }).await?;
        let shown_bytes = query.payload_bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX);
        let mut page = BrowsePage::default();
        page.messages = finding.seen.into_iter().map(|seen| show(seen, shown_bytes, finding.now)).collect();
        page.next = page.messages.last().filter(|_| finding.has_more).map(|last| last.place.clone());
        Ok(page)
    }
}

fn show(
    (Sighting { row, state, attempts }, body): (Sighting, Bytes),
    shown_bytes: usize,
    now: Time,
) -> Browsed {
    let (mut message, mut shown) = (Message::decode(body).unwrap_or_default(), Browsed::default());
    shown.place = format!("{:016x}", row.id.0);
    shown.state = match state {
        State::Ready => "waiting",
        State::Out => "in-flight",
        State::Delayed(_) => "delayed",
        State::Parked(_) => "parked",
    }
    .to_owned();
    (shown.attempts, shown.age_seconds) = (attempts, now.since(row.accepted).as_secs_f64());
    shown.expires_in_seconds = (row.expires != Time::NEVER).then(|| row.expires.since(now).as_secs_f64());
    (shown.payload_bytes, shown.truncated) =
        (message.payload.len() as u64, message.payload.len() > shown_bytes);
    // Text that is cut within a character would be shown as bytes.
    let end =
        str::from_utf8(&message.payload).map_or(shown_bytes, |text| text.floor_char_boundary(shown_bytes));
    message.payload.truncate(end);
    shown.message =
        json::to_value(message, attempts.saturating_add(u32::from(shown.state != "in-flight")), row.weight);
    shown
}
