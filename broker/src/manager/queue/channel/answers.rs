//! What a channel makes of the far end's answers.

use std::time::Duration;

use mq_protocol::frame::{ClientFrame, Continuity, Receipts, StreamOpened};
use mq_protocol::{ErrorCode, Fault, Receipt};

use super::HangUp;
use super::flow::Crossing;
use super::health::{Health, Trouble};
use super::link::{Link, Phase};
use crate::format::{Change, EntryId, Fate};
use crate::manager::commons::Commons;
use crate::manager::io::Peer;
use crate::manager::queue::Queue;
use crate::manager::queue::verdicts::clipped;
use crate::manager::shedding::Service;
use crate::time::Time;

/// For so long, a destination's refusal stands for the messages that come after it.
const REFUSAL_STANDS: Duration = Duration::from_secs(1);

impl Queue {
    /// Takes a frame that the destination has sent.
    pub(crate) fn hear(&mut self, peer: Peer, frame: ClientFrame, commons: &mut Commons) {
        if self.link_peer() != Some(peer) {
            return;
        }
        self.with_link(commons, |queue, link, health, commons| {
            let asked_at = std::mem::replace(&mut link.heard_at, commons.now);
            match (frame, &link.phase) {
                (ClientFrame::StreamOpened(opened), Phase::Opening) => {
                    link.flow.greeting = commons.now.since(asked_at);
                    queue.opened(link, health, &opened, commons);
                    Ok(())
                }
                (ClientFrame::Receipts(receipts), Phase::Open) => {
                    queue.answered(link, health, &receipts, asked_at, commons)
                }
                (ClientFrame::Resend(resend), Phase::Open) => link.outbox.resend(&resend).map_err(breach),
                (ClientFrame::Closed(closed), _) => queue.closed(link, health, closed.fault, commons.now),
                _ => Err(breach("an answer is out of turn")),
            }
        });
    }

    fn opened(&mut self, link: &mut Link, health: &mut Health, opened: &StreamOpened, commons: &mut Commons) {
        let before = self.current_bookmark();
        link.outbox.opened(opened, link.max_frame_bytes, |(), _| {});
        let unknown = link.outbox.progress().confirmed - before.confirmed;
        if let Some(what) = describe_break(opened.continuity, unknown) {
            commons.report_gap(format!(
                "{:?}, to which {} goes, {what}",
                link.destination,
                self.address(commons)
            ));
        }
        let text = "it was sent, and the far end can no longer tell whether it arrived".to_owned();
        self.settle_stamps(link, vec![Err(Fault::new(ErrorCode::Unknown, text)); unknown as usize], commons);
        (link.phase, link.gate) = (Phase::Open, commons.journal.gate());
        // A far end that opens streams and confirms nothing has not recovered.
        let is_owed = self.contents.tally().depth > 0;
        health.trouble.take_if(|trouble| !(is_owed && matches!(trouble, Trouble::Stalled(_))));
    }

    fn answered(
        &mut self,
        link: &mut Link,
        health: &mut Health,
        receipts: &Receipts,
        last_heard: Time,
        commons: &mut Commons,
    ) -> Result<(), HangUp> {
        if !link.flow.has_sent(receipts.runs.iter().map(|run| u64::from(run.count)).sum()) {
            return Err(breach("it answers messages that were not sent"));
        }
        let mut answers = Vec::new();
        link.outbox.receipts(receipts, |(), answer| answers.push(answer)).map_err(breach)?;
        let is_blocked = answers.is_empty() && !receipts.detail.is_empty();
        health.trouble = is_blocked.then(|| Trouble::Blocked(clipped(&receipts.detail).to_owned()));
        let Some(crossing) = link.flow.confirm(answers.len(), commons.now) else { return Ok(()) };
        commons.budget.deliveries -= crossing.cost;
        commons.freed = true;
        self.measure(link, &crossing, last_heard, commons);
        self.settle_stamps(link, answers, commons);
        Ok(())
    }

    /// Gives the first stamped messages their fates, and brings the bookmark up to the outbox.
    fn settle_stamps(
        &mut self,
        link: &mut Link,
        answers: Vec<Result<Receipt, Fault>>,
        commons: &mut Commons,
    ) {
        let mut bookmark = self.current_bookmark();
        for (number, answer) in (bookmark.confirmed..).zip(answers) {
            let id = self.contents.stamps().and_then(|stamps| stamps.id(number));
            let Some(id) = id.filter(|&id| self.contents.is_out(id)) else { continue };
            if let Err(fault) = answer {
                self.park(id, &fault.to_string(), commons);
            } else if let Some(row) = self.change(id, &Change::Settled(Fate::Acked), commons) {
                (bookmark.forwarded, bookmark.confirmed_at) = (bookmark.forwarded + 1, Some(commons.now));
                self.shedder.iter_mut().for_each(|shedder| shedder.acked(row.weight));
            }
        }
        let progress = link.outbox.progress();
        (bookmark.confirmed, bookmark.stored) = (progress.confirmed, progress.stored);
        bookmark.set_ticket(link.outbox.ticket());
        self.bookmark(bookmark, Vec::new(), commons);
        // Nobody waits for this, so it rides on the next sync.
        link.securing.push_back((commons.journal.end(), progress.confirmed));
    }

    /// Tells the meter for how long the messages kept the line busy. Their time of flight is no part of that.
    fn measure(&mut self, link: &Link, crossing: &Crossing, last_heard: Time, commons: &mut Commons) {
        let (now, shared) = (commons.now, self.shared_line(commons));
        let due = (crossing.taken.0 + link.flow.round_trip.unwrap_or_default()).min(now);
        let servers = self.settings.pool.and_then(|pool| commons.servers[pool].as_mut());
        let free_since = servers.map_or(last_heard, |servers| servers.finish(now));
        let work = link.flow.time_for(crossing, shared).unwrap_or_else(|| now.since(due.max(free_since)));
        let service = Service::of(crossing.count, work, (due, crossing.taken.1), now);
        self.meter.iter_mut().for_each(|meter| meter.served(&service));
    }

    /// A channel that has never had a destination can never deliver its messages. One that had is only amiss for now,
    /// as after a slip in a configuration, and they wait.
    fn closed(
        &self,
        link: &mut Link,
        health: &mut Health,
        fault: Option<Fault>,
        now: Time,
    ) -> Result<(), HangUp> {
        let fault = fault
            .unwrap_or_else(|| Fault::new(ErrorCode::BadFrame, "the stream was closed unasked".to_owned()));
        health.trouble = Some(Trouble::Refused(clipped(&fault.to_string()).to_owned()));
        let is_final = matches!(
            fault.code,
            ErrorCode::NoSuchQueue | ErrorCode::NoSuchManager | ErrorCode::BadName | ErrorCode::Forbidden
        );
        let bookmark = self.current_bookmark();
        let has_worked = bookmark.ticket.is_some() || bookmark.forwarded > 0;
        if !is_final || link.phase != Phase::Opening || has_worked {
            return Err(Some(fault));
        }
        link.phase = Phase::Refused { until: now + REFUSAL_STANDS, fault };
        Ok(())
    }

    pub(super) fn turn_away(
        &mut self,
        fault: &Fault,
        until: Time,
        commons: &mut Commons,
    ) -> Result<(), HangUp> {
        if until <= commons.now {
            return Err(Some(fault.clone()));
        }
        let reason = fault.to_string();
        while let Some((row, _)) = self.next_in_line(commons) {
            self.park(row.id, &reason, commons);
        }
        self.needs.wake_by(until);
        Ok(())
    }

    pub(super) fn park(&mut self, id: EntryId, reason: &str, commons: &mut Commons) {
        self.change(id, &Change::Parked { reason: clipped(reason).into() }, commons);
    }
}

/// What is amiss with a far end that has opened a stream, and has no answer for so many messages that were sent.
pub(crate) fn describe_break(continuity: Continuity, unknown: u64) -> Option<&'static str> {
    match continuity {
        Continuity::Gap => Some("was restored from an older copy, and lacks messages that it had confirmed"),
        Continuity::OtherStore => Some("has another store than the one that confirmed earlier messages"),
        _ => (unknown > 0)
            .then_some("cannot tell whether it has the unconfirmed messages, which are now dead letters"),
    }
}

fn breach(what: impl std::fmt::Display) -> HangUp {
    Some(Fault::new(ErrorCode::BadFrame, format!("the far end breaks the protocol: {what}")))
}
