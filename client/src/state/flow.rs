//! The part of a feed that lasts no longer than one connection: credit, deliveries and verdicts.

use std::collections::VecDeque;

use mq_protocol::MAX_BATCH;
use mq_protocol::frame::{Deliver, Delivery, SettleRun, Verdict};

use super::Break;

/// Upper bounds on what a `Settle` and each of its runs take, a reason aside.
const FRAME_OVERHEAD: usize = 16;
const RUN_OVERHEAD: usize = 24;

#[derive(Default)]
pub(super) struct Flow {
    /// Granted, and not yet used by the broker.
    credit: u64,
    /// Starts at tag `taken`.
    unseen: VecDeque<Delivery>,
    taken: u64,
    /// Taken and not yet settled.
    held: u64,
    verdicts: VecDeque<SettleRun>,
    released: bool,
}

impl Flow {
    /// The next delivery and its tag.
    pub(super) fn take(&mut self) -> Option<(u64, Delivery)> {
        let delivery = self.unseen.pop_front()?;
        self.taken += 1;
        self.held += 1;
        Some((self.taken - 1, delivery))
    }

    pub(super) fn settle(&mut self, tag: u64, verdict: Verdict) {
        self.held -= 1;
        match self.verdicts.back_mut() {
            Some(run) if run.first + u64::from(run.count) == tag && run.verdict == verdict => run.count += 1,
            _ => self.verdicts.push_back(SettleRun::new(tag, 1, verdict)),
        }
    }

    /// Whether the application has settled all that it took.
    pub(super) fn is_settled(&self) -> bool {
        self.held == 0
    }

    /// Gives back what the application never saw, and takes no more.
    pub(super) fn release_unseen(&mut self) {
        if !std::mem::replace(&mut self.released, true) {
            // A run past the last tag also covers deliveries on their way here, and stops further ones.
            // It goes first, or the broker would spend leftover credit on what the other runs give back.
            self.verdicts.push_front(SettleRun::new(self.taken, u32::MAX, Verdict::Release));
            self.unseen.clear();
        }
    }

    /// Grants as much credit as the prefetch and the deliveries still wanted allow.
    pub(super) fn grant(&mut self, prefetch: u32, wanted: u64) -> u32 {
        // Credit follows the verdicts that earned it, which bounds the verdicts that can wait here.
        if self.released || !self.verdicts.is_empty() {
            return 0;
        }
        let coming = self.credit + self.unseen.len() as u64;
        let credit = (u64::from(prefetch) - self.held).min(wanted) - coming;
        self.credit += credit;
        credit as u32
    }

    /// As many verdicts as fit in a frame.
    pub(super) fn take_verdicts(&mut self, max_frame_bytes: u32) -> Vec<SettleRun> {
        let mut bytes = FRAME_OVERHEAD;
        let fitting = self.verdicts.iter().take(MAX_BATCH).take_while(|run| {
            bytes += RUN_OVERHEAD + if let Verdict::Reject(reason) = &run.verdict { reason.len() } else { 0 };
            bytes <= max_frame_bytes as usize
        });
        let count = fitting.count().max(1).min(self.verdicts.len());
        self.verdicts.drain(..count).collect()
    }

    pub(super) fn handle_deliver(&mut self, deliver: Deliver) -> Result<(), Break> {
        if self.released {
            return Ok(());
        }
        let (count, due) = (deliver.deliveries.len() as u64, self.taken + self.unseen.len() as u64);
        if deliver.first != due || count > self.credit {
            return Err(Break::Violation(format!(
                "it sent {count} deliveries from tag {}, with tag {due} due and credit for {}",
                deliver.first, self.credit
            )));
        }
        self.credit -= count;
        self.unseen.extend(deliver.deliveries);
        Ok(())
    }
}
