//! The accounts of those who forward to a manager. They are on disk, apart from those that have changed lately.

use std::collections::BTreeMap;

use mq_protocol::status::{self, OriginKey, OriginPage, OriginStatus};
use mq_protocol::{ErrorCode, Fault};
use mq_sizing::units::format_count;

use super::Manager;
use super::io::{DiskFault, ReadJob};
use crate::format::{Gap, GapCause, Ledger, StreamPosition};
use crate::time::Time;

pub(crate) const ORIGINS_PAGE: usize = 512;

/// A page that awaits the store's part.
pub(super) type Gathered = BTreeMap<OriginKey, OriginStatus>;

impl Manager {
    /// Starts on a page, which comes out with the effects. What is in RAM is taken first, so that nothing can slip
    /// into the store unseen.
    pub(crate) fn list_origins(&mut self, after: Option<OriginKey>) {
        let mut gathered = Gathered::new();
        let open = self.queues.iter().flat_map(|(_, queue)| queue.intake.positions());
        let open = open.map(|position| (position, true));
        for (position, connected) in self.unsaved_positions().map(|position| (position, false)).chain(open) {
            let status = self.origin_status(position, connected);
            if let Some(status) =
                status.filter(|status| after.as_ref().is_none_or(|after| *after < status.key))
            {
                gathered.insert(status.key.clone(), status);
            }
            if gathered.len() > ORIGINS_PAGE + 1 {
                gathered.pop_last();
            }
        }
        self.origins = gathered;
        self.commons.read(ReadJob::Origins { after, limit: ORIGINS_PAGE + 1 });
    }

    pub(super) fn origins_read(&mut self, stored: Result<Vec<StreamPosition>, DiskFault>) {
        let mut gathered = std::mem::take(&mut self.origins);
        let page = stored.map(|stored| {
            for status in stored.iter().filter_map(|position| self.origin_status(position, false)) {
                gathered.entry(status.key.clone()).or_insert(status);
            }
            let mut page = OriginPage::default();
            page.next =
                gathered.keys().nth(ORIGINS_PAGE - 1).filter(|_| gathered.len() > ORIGINS_PAGE).cloned();
            page.origins = gathered.into_values().take(ORIGINS_PAGE).collect();
            page
        });
        let failed = |fault: DiskFault| Fault::new(ErrorCode::StorageFailed, fault.to_string());
        self.commons.effects.origins = Some(page.map_err(failed));
    }

    /// The older come first.
    fn unsaved_positions(&self) -> impl Iterator<Item = &StreamPosition> {
        self.checkpoints.positions().chain(self.commons.positions.iter())
    }

    /// The forwarder that last used a name for a queue, given the store's.
    pub(super) fn namesake(
        &self,
        slot: usize,
        origin: &str,
        stored: Option<StreamPosition>,
    ) -> Option<StreamPosition> {
        let queue = &self.queues[slot];
        let is_alike = |ledger: &Ledger| ledger.origin == origin && ledger.queue == *queue.name;
        let known = stored.iter().chain(self.unsaved_positions()).chain(queue.intake.positions());
        known.filter(|own| own.ledger.as_deref().is_some_and(is_alike)).max_by_key(|own| own.touched).cloned()
    }

    fn origin_status(&self, position: &StreamPosition, connected: bool) -> Option<OriginStatus> {
        origin_status(position, &self.commons.settings.name, connected, self.commons.now)
    }
}

/// A forwarder's accounts, if this is the position of one.
pub(crate) fn origin_status(
    position: &StreamPosition,
    manager: &str,
    connected: bool,
    now: Time,
) -> Option<OriginStatus> {
    let (ledger, mut status) = (position.ledger.as_ref()?, OriginStatus::default());
    let age = |time| now.since(time).as_secs_f64();
    (status.manager, status.connected) = (manager.to_owned(), connected);
    (status.key.origin, status.key.queue) = (ledger.origin.clone(), ledger.queue.clone());
    status.key.forwarder = format!("{:016x}", ledger.forwarder);
    (status.first_heard_seconds, status.last_heard_seconds) = (age(ledger.since), age(position.touched));
    status.accounts = ledger.statement().into();
    (status.received, status.shed) = (ledger.received, ledger.shed);
    (status.refused, status.missing) = (ledger.refused, ledger.missing);
    let report = |gap: &Gap| {
        let mut report = status::Gap::default();
        (report.cause, report.text) = (name(gap.cause).to_owned(), describe_gap(gap));
        (report.first, report.count, report.age_seconds) = (gap.first, gap.count, age(gap.found));
        report
    };
    status.gaps = ledger.gaps.iter().map(report).collect();
    Some(status)
}

fn name(cause: GapCause) -> &'static str {
    match cause {
        GapCause::ReceiverCrashed => "receiver-crashed",
        GapCause::ReceiverRestored => "receiver-restored",
        GapCause::OtherStore => "other-store",
        GapCause::SenderRestored => "sender-restored",
        GapCause::SenderReplaced => "sender-replaced",
    }
}

pub(crate) fn describe_gap(gap: &Gap) -> String {
    let [count, first] = [gap.count, gap.first].map(format_count);
    let range = format!("{count} message(s) from number {first} on");
    match gap.cause {
        GapCause::ReceiverCrashed => {
            format!("{range} were transient, shed or refused here, and a crash took all trace of them")
        }
        GapCause::ReceiverRestored => {
            format!("{range} were confirmed and are not here: this store was restored from an older copy")
        }
        GapCause::OtherStore => {
            format!(
                "{range} were confirmed by another store: this one was wiped, or they were sent elsewhere"
            )
        }
        GapCause::SenderRestored => format!(
            "the sender was restored from an older copy and has forgotten {range}: some may come again, and \
             those that it had accepted since and not sent are lost"
        ),
        GapCause::SenderReplaced => format!(
            "another store had this origin's name, and last held {count} message(s): it was wiped with those and \
             any later ones, or was rebuilt, or two senders need names of their own"
        ),
    }
}
