//! Compares what a sender says of its stream with what the manager remembers, and finds the gaps.

use mq_protocol::frame::{Continuity, OpenStream};

use crate::format::{Gap, GapCause, Ledger, StreamPosition};
use crate::time::Time;

/// What is known of a stream.
#[derive(Debug, Default)]
pub(crate) struct Lookup {
    pub(crate) position: Option<StreamPosition>,
    /// Positions last used up to this time may have lapsed.
    pub(crate) horizon: Option<Time>,
    /// If a forwarder has no position, that of the last one that went by its name.
    pub(crate) namesake: Option<StreamPosition>,
}

/// How a stream goes on.
pub(crate) struct Resumption {
    pub(crate) position: StreamPosition,
    pub(crate) continuity: Continuity,
    /// The number of the next message to come.
    pub(crate) start: u64,
    /// One that was found now. The position's ledger has it too.
    pub(crate) gap: Option<Gap>,
    /// One that holds only if the sender goes on. A late request from a life that has ended looks the same.
    pub(crate) suspected: Option<Gap>,
    /// What must be durable before the sender is answered, since it then forgets what has shown that.
    pub(crate) finding: Option<StreamPosition>,
}

pub(crate) fn resume(request: &OpenStream, found: Lookup, queue: &str, store: u64, now: Time) -> Resumption {
    if request.has_tokens {
        let mut position = found.position.unwrap_or_default();
        position.restart(0);
        position.tokens.get_or_insert_default();
        let continuity = Continuity::New;
        return Resumption { position, continuity, start: 0, gap: None, suspected: None, finding: None };
    }
    let continuity = continuity(request, &found, store);
    let progress = request.progress;
    let start = progress.confirmed.max(if continuity == Continuity::Lapsed { progress.sent } else { 0 });
    let mut gap = request.forwarder.and_then(|_| gap(request, &found, continuity, start, now));
    let suspected = gap.take_if(|gap| gap.cause == GapCause::SenderRestored);
    let (is_new, mut finding) = (found.position.is_none(), None);
    let mut position = found.position.unwrap_or_default();
    position.touched = now;
    if went_back(request, &position) && continuity != Continuity::Lapsed {
        // The request may be a stale one from an earlier life. So the position on disk is set back only by the
        // sender's next frame, and until then says that this epoch has stored nothing.
        let mut kept = position.clone();
        if let Some(ledger) = &mut kept.ledger {
            ledger.next_epoch = Some(request.epoch);
        }
        finding = Some(kept);
    }
    // A position that was set back may be so in RAM alone. After a crash, this epoch would look like the restored one.
    let follows_setback = is_set_back(request, &position) && !went_back(request, &position);
    if let Some(forwarder) = request.forwarder {
        let mut ledger = position.ledger.take().unwrap_or_else(|| Ledger::new(queue, forwarder, now).into());
        if ledger.epoch != request.epoch {
            position.restart(start);
            ledger.next_epoch = None;
        }
        (ledger.origin, ledger.epoch) = (request.origin.clone(), request.epoch);
        gap.into_iter().for_each(|gap| ledger.note(gap));
        position.ledger = Some(ledger);
        position.confirm(start);
        if gap.is_some_and(|gap| gap.cause != GapCause::ReceiverCrashed)
            || (is_new && start > 0)
            || follows_setback
        {
            finding = Some(position.clone());
        }
    }
    Resumption { position, continuity, start, gap, suspected, finding }
}

/// Whether the position is that of another epoch, in which the forwarder came further than it now says. A
/// forwarder ends an epoch before it begins the next, so its store was put back in time.
fn went_back(request: &OpenStream, position: &StreamPosition) -> bool {
    position.ledger.as_ref().is_some_and(|ledger| ledger.epoch != request.epoch)
        && position.next() > request.progress.confirmed
}

/// Whether a new epoch begins among the numbers that a restored forwarder has forgotten.
fn is_set_back(request: &OpenStream, position: &StreamPosition) -> bool {
    let covers = |gap: &Gap| gap.cause == GapCause::SenderRestored && position.next() < gap.first + gap.count;
    position
        .ledger
        .as_ref()
        .is_some_and(|ledger| ledger.epoch != request.epoch && ledger.gaps.iter().any(covers))
}

fn was_announced(request: &OpenStream, position: &StreamPosition) -> bool {
    position.ledger.as_ref().is_some_and(|ledger| ledger.next_epoch == Some(request.epoch))
}

fn continuity(request: &OpenStream, found: &Lookup, store: u64) -> Continuity {
    let progress = request.progress;
    match (&found.position, request.ticket.filter(|_| request.epoch != 0)) {
        (Some(position), _)
            if went_back(request, position)
                && !was_announced(request, position)
                && progress.sent > progress.confirmed =>
        {
            Continuity::Lapsed
        }
        (_, Some(ticket)) if ticket.store != store => Continuity::OtherStore,
        (Some(position), _) if position.next() < progress.stored => Continuity::Gap,
        (Some(_), _) => Continuity::Known,
        (None, Some(ticket)) if found.horizon.is_some_and(|horizon| ticket.time <= horizon.0) => {
            Continuity::Lapsed
        }
        (None, Some(_)) if progress.stored > 0 => Continuity::Gap,
        (None, _) => Continuity::New,
    }
}

fn gap(request: &OpenStream, found: &Lookup, continuity: Continuity, start: u64, now: Time) -> Option<Gap> {
    let next = found.position.as_ref().map_or(0, StreamPosition::next);
    let between =
        |cause, first, end: u64| (first < end).then(|| Gap { cause, first, count: end - first, found: now });
    match (&found.position, continuity) {
        (Some(position), _) if went_back(request, position) => between(GapCause::SenderRestored, start, next),
        (Some(position), _) if was_announced(request, position) => None,
        (_, Continuity::OtherStore) => between(GapCause::OtherStore, next, start),
        (_, Continuity::Gap) => between(GapCause::ReceiverRestored, next, start),
        (None, Continuity::New) if request.ticket.is_none() => {
            let earlier = found.namesake.as_ref()?;
            let count = earlier.ledger.as_ref()?.statement().held;
            Some(Gap { cause: GapCause::SenderReplaced, first: earlier.next(), count, found: now })
        }
        (_, Continuity::Lapsed) => None,
        _ if request.ticket.is_none() => between(GapCause::OtherStore, next, start),
        _ => between(GapCause::ReceiverCrashed, next, start),
    }
}

#[cfg(test)]
mod tests {
    use mq_protocol::frame::{Progress, Ticket};
    use mq_protocol::{Outcome, Receipt};

    use super::*;

    /// A forwarder's request in this epoch, when so many of its messages are confirmed and so many more are sent.
    fn ask(position: Option<StreamPosition>, epoch: u64, confirmed: u64, unanswered: u64) -> Resumption {
        let (progress, ticket) =
            (Progress::new(confirmed, confirmed + unanswered, confirmed), Ticket::new(1, 0));
        let request =
            OpenStream::new(0, "q".into(), "station".into(), epoch, progress, Some(ticket), Some(7));
        resume(&request, Lookup { position, ..Lookup::default() }, "q", 1, Time(0))
    }

    #[test]
    fn the_epoch_after_a_restored_one_is_known_after_a_crash() {
        let mut saved = ask(None, 1, 0, 0).position;
        saved.decide(100, Outcome::Accepted(Receipt::Stored), 8);

        // The forwarder comes back from a copy that had 40 confirmed, and its next frame proves the gap.
        let Resumption { mut position, suspected, finding, .. } = ask(Some(saved), 2, 40, 0);
        position.ledger.as_mut().unwrap().note(suspected.unwrap());

        // It restarts and sends five messages, and the broker crashes with only the findings on its disk.
        let on_disk = ask(Some(position), 3, 40, 0).finding.or(finding);
        let again = ask(on_disk, 3, 40, 5);
        assert_eq!((again.continuity, again.start), (Continuity::Known, 40));
    }
}
