//! A stream's receipts, on their way to its sender.

use std::collections::VecDeque;

use mq_log::Position;
use mq_protocol::frame::{OutcomeRun, Receipts};
use mq_protocol::{MAX_BATCH, Outcome, Receipt};

use crate::manager::io::Peer;

/// Past so many frames of answers, a stream waits for the sync.
const MAX_ANSWERS: usize = 4096;

/// Receipts in order, each held back until the log is synced far enough.
#[derive(Debug, Default)]
pub(crate) struct Answers {
    /// A frame with no gate yet may still grow.
    frames: VecDeque<(Option<Position>, Receipts)>,
    next: u64,
}

impl Answers {
    pub(crate) fn starting_at(next: u64) -> Self {
        Self { frames: VecDeque::new(), next }
    }

    /// The number of the first message that has no answer.
    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    /// Frees its list, which must be empty.
    pub(crate) fn shrink(&mut self) {
        self.frames = VecDeque::new();
    }

    /// For receipts that wait for no sync.
    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Receipts> + use<> {
        std::mem::take(&mut self.frames).into_iter().map(|(_, frame)| frame)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.frames.len() >= MAX_ANSWERS
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// A frame that answers nothing, unless others wait to go.
    pub(crate) fn blank(&self, peer: Peer, detail: String, window: Option<u32>) -> Option<Receipts> {
        self.is_empty().then(|| Receipts::new(peer.handle, self.next, Vec::new(), detail, window))
    }

    pub(crate) fn push(&mut self, peer: Peer, count: u32, outcome: Outcome, detail: impl FnOnce() -> String) {
        let refused = |outcome| matches!(outcome, Outcome::Refused(_));
        // A frame has one detail, and so one kind of refusal.
        let takes = |frame: &Receipts| {
            frame.runs.len() < MAX_BATCH
                && (!refused(outcome)
                    || frame.runs.iter().all(|run| !refused(run.outcome) || run.outcome == outcome))
        };
        if !self.frames.back().is_some_and(|(gate, frame)| gate.is_none() && takes(frame)) {
            self.frames
                .push_back((None, Receipts::new(peer.handle, self.next, Vec::new(), String::new(), None)));
        }
        let Some((_, frame)) = self.frames.back_mut() else { return };
        match frame.runs.last_mut() {
            Some(run) if run.outcome == outcome && run.count.checked_add(count).is_some() => {
                run.count += count
            }
            _ => frame.runs.push(OutcomeRun::new(count, outcome)),
        }
        if refused(outcome) && frame.detail.is_empty() {
            frame.detail = detail();
        }
        self.next += u64::from(count);
    }

    /// Gives the new frames their gates. Only one that says `stored` needs the sync, unless `all` do.
    pub(crate) fn seal(&mut self, all: bool, mut sync: impl FnMut() -> Position) {
        for (gate, frame) in self.frames.iter_mut().rev().take_while(|(gate, _)| gate.is_none()) {
            let stored = frame.runs.iter().any(|run| run.outcome == Outcome::Accepted(Receipt::Stored));
            *gate = Some(if stored || all { sync() } else { Position::ZERO });
        }
    }

    pub(crate) fn pop(&mut self, synced: Position) -> Option<Receipts> {
        self.frames.pop_front_if(|(gate, _)| gate.is_some_and(|gate| gate <= synced)).map(|(_, frame)| frame)
    }
}
