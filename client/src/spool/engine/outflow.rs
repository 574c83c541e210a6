//! Lets messages out: numbers them, has them read for the stream, and enters their answers in the books.

use std::time::Duration;

use mq_protocol::{ErrorCode, Fault, Receipt};

use super::{Engine, RETRY_PAUSE};
use crate::spool::state::{Extent, Terms};
use crate::spool::work::{Disposal, Notice, Work};

/// Stamping stops once this much is in flight.
const WINDOW_BYTES: u64 = 4 << 20;

impl Engine {
    /// Numbers the next messages, if there is a stream to take them.
    pub(super) fn stamp(&mut self, now: Duration) {
        // A spool that was restored from a copy has given its next numbers before, but never in this epoch.
        if self.state.stamped.is_empty() {
            self.state.cursor.epoch = self.epoch;
        }
        if self.state.is_jammed || !self.uplink.is_open_in(self.epoch) {
            return;
        }
        // Half of the spool at most, so that the policy has something to choose from if the link stalls.
        let Terms { max_messages, max_bytes, .. } = self.state.terms;
        let most_messages = self.tuning.window.min(max_messages.div_ceil(2));
        let most_bytes = WINDOW_BYTES.min(max_bytes.div_ceil(2));
        let mut bytes: u64 = self.state.stamped.iter().map(|one| u64::from(one.extent.record_bytes)).sum();
        while (self.state.stamped.len() as u64) < most_messages && bytes < most_bytes {
            match self.backlog.take_next(now) {
                Some(Ok(stamped)) => {
                    bytes += u64::from(stamped.extent.record_bytes);
                    self.state.stamped.push_back(stamped);
                }
                Some(Err(expired)) => self.expire(expired),
                None => break,
            }
        }
    }

    pub(super) fn expire(&mut self, extent: Extent) {
        self.state.books.drops.expired += 1;
        self.dismiss(extent, Ok(Receipt::Shed));
    }

    /// Asks for the messages whose stamps are on disk, and which the stream does not have yet.
    pub(super) fn poll_load(&self, now: Duration) -> Option<Work> {
        let synced = &self.synced.state;
        let first = self.uplink.wanted(synced)?;
        let had = first - synced.cursor.confirmed;
        let messages: Vec<_> = synced.stamped.iter().skip(had as usize).copied().collect();
        (!messages.is_empty()).then_some(Work::Load { first, messages, now })
    }

    /// Asks for the refused messages to be set aside, which must come before their answers are settled.
    pub(super) fn poll_divert(&self, now: Duration) -> Option<Work> {
        if now < self.divert_at {
            return None;
        }
        let answered = self.state.stamped.iter().zip(&self.uplink.answers);
        let refused: Vec<_> =
            answered.filter_map(|(stamped, answer)| Some((*stamped, answer.clone().err()?))).collect();
        (!refused.is_empty()).then_some(Work::Divert(refused))
    }

    /// Under a lossless policy, a message that found no room stays in flight, and so do those behind it.
    pub(super) fn handle_diverted(&mut self, mut disposals: Vec<Disposal>, now: Duration) {
        let unplaced = disposals.iter().position(|disposal| *disposal == Disposal::NoRoom);
        let kept = unplaced.filter(|_| self.state.terms.when_full.is_lossless());
        self.state.is_jammed = kept.is_some();
        if let Some(first) = kept {
            disposals.truncate(first);
            self.divert_at = now + RETRY_PAUSE;
        }
        self.settle(disposals);
    }

    /// Enters answers in the books, up to the first refusal that has no disposal.
    pub(super) fn settle(&mut self, disposals: Vec<Disposal>) {
        let mut disposals = disposals.into_iter();
        while let Some(answer) = self.uplink.answers.pop_front_if(|next| next.is_ok() || disposals.len() > 0)
        {
            let answer = answer.inspect(|_| self.state.books.forwarded += 1).map_err(|fault| {
                self.count_refusal(fault, disposals.next().expect("there is one for each refusal taken"))
            });
            let stamped = self.state.stamped.pop_front().expect("only stamped messages are answered");
            self.state.cursor.confirmed += 1;
            if answer == Ok(Receipt::Stored) {
                self.state.cursor.stored = self.state.cursor.confirmed;
            }
            self.dismiss(stamped.extent, answer);
        }
        self.uplink.enter_ticket(&mut self.state);
    }

    /// Gives what to tell the message's publisher.
    fn count_refusal(&mut self, fault: Fault, disposal: Disposal) -> Fault {
        let (books, code) = (&mut self.state.books, fault.code);
        let (count, alarm) = match disposal {
            Disposal::SetAside => (
                &mut books.diverted,
                format!(
                    "messages answered {code} are set aside in diverted-*.jsonl; replay them with `mq put --jsonl`"
                ),
            ),
            Disposal::NoRoom => (
                &mut books.drops.undeliverable,
                format!(
                    "messages answered {code} are dropped for want of room; move diverted-*.jsonl elsewhere"
                ),
            ),
            Disposal::Unreadable => (
                &mut books.drops.damaged,
                "messages are lost to damage; what is left of them is in *.damaged; check the disk"
                    .to_owned(),
            ),
        };
        *count += 1;
        self.state.raise_alarm(&alarm);
        match disposal {
            Disposal::Unreadable if code == ErrorCode::Void => Fault::new(ErrorCode::StorageFailed, alarm),
            _ => fault,
        }
    }

    /// Forgets a message that has been counted, and tells its publisher.
    pub(super) fn dismiss(&mut self, extent: Extent, answer: Result<Receipt, Fault>) {
        self.release(extent);
        self.notices.push_back(Notice::Left(extent.position, answer));
    }

    pub(super) fn release(&mut self, extent: Extent) {
        self.state.books.release(extent);
        self.space.release(extent);
    }
}
