//! What an operator is told of a forwarder: its accounts, and the gaps in its numbers.

use mq_protocol::status::{self, OriginStatus};
use mq_sizing::units::format_count;

use crate::format::{Gap, GapCause, StreamPosition};
use crate::time::Time;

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
