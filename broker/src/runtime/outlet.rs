//! Frames on their way from managers to one connection.
//!
//! A manager never waits for a socket. Instead, a connection stops reading while too much waits to be
//! written, and since frames answer what was read, that bounds them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mq_protocol::frame::BrokerFrame;
use parking_lot::Mutex;
use tokio::sync::Notify;

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// Any connection may leave so much unread, however much the others have.
const OWN_BYTES: usize = 32 << 10;
const FRAME_BYTES: usize = 1024;

/// What all connections together have not read, beyond their own share. Deliveries are in their managers' budgets.
#[derive(Debug)]
pub(crate) struct Unread {
    bytes: AtomicUsize,
    limit: usize,
}

impl Unread {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { bytes: AtomicUsize::new(0), limit })
    }

    pub(crate) fn outlet(self: &Arc<Self>) -> (Outlet, Outflow) {
        ends(Some(self.clone()))
    }

    fn is_over(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > self.limit
    }
}

#[derive(Debug, Default)]
struct Queued {
    frames: VecDeque<BrokerFrame>,
    /// The sum of what they count for, and of that without deliveries.
    bytes: usize,
    reply_bytes: usize,
}

/// A channel of tokio's would take 4 KiB for each idle connection.
#[derive(Debug)]
struct Line {
    queued: Mutex<Queued>,
    unread: Option<Arc<Unread>>,
    rose: Notify,
    fell: Notify,
}

impl Line {
    fn is_short(&self) -> bool {
        self.unread.as_ref().is_some_and(|unread| unread.is_over())
    }

    fn is_in_the_way(&self, queued: &Queued) -> bool {
        queued.reply_bytes > OWN_BYTES && self.is_short()
    }

    fn count(&self, queued: &mut Queued, frame: &BrokerFrame, by: fn(usize, usize) -> usize) {
        let bytes = bytes_of(frame);
        queued.bytes = by(queued.bytes, bytes);
        if !matches!(frame, BrokerFrame::Deliver(_)) {
            self.set_reply_bytes(queued, by(queued.reply_bytes, bytes));
        }
    }

    fn set_reply_bytes(&self, queued: &mut Queued, bytes: usize) {
        let [before, after] = [queued.reply_bytes, bytes].map(|bytes| bytes.saturating_sub(OWN_BYTES));
        queued.reply_bytes = bytes;
        if let Some(unread) = self.unread.as_ref().filter(|_| before != after) {
            unread.bytes.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.set_reply_bytes(&mut self.queued.lock(), 0);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Outlet(Arc<Line>);

#[derive(Debug)]
pub(crate) struct Outflow(Arc<Line>);

/// For a reader within the broker, which takes replies whatever its socket does.
pub(crate) fn outlet() -> (Outlet, Outflow) {
    ends(None)
}

fn ends(unread: Option<Arc<Unread>>) -> (Outlet, Outflow) {
    let line = Arc::new(Line { queued: Mutex::default(), unread, rose: Notify::new(), fell: Notify::new() });
    (Outlet(line.clone()), Outflow(line))
}

fn bytes_of(frame: &BrokerFrame) -> usize {
    let more = match frame {
        // A channel's window bounds these, and only reading its receipts makes room for more.
        BrokerFrame::Publish(_) | BrokerFrame::Compressed(_) => return 0,
        BrokerFrame::Deliver(frame) => frame.deliveries.iter().map(|one| one.envelope.message.len()).sum(),
        BrokerFrame::Receipts(frame) => size_of_val(&*frame.runs),
        BrokerFrame::Answer(frame) => frame.json.len(),
        BrokerFrame::SessionOpened(frame) => {
            frame.subscriptions.iter().map(|one| size_of_val(one) + one.text_bytes()).sum()
        }
        _ => 0,
    };
    FRAME_BYTES + more
}

impl Outlet {
    pub(crate) fn send(&self, frame: impl Into<BrokerFrame>) {
        let (frame, mut queued) = (frame.into(), self.0.queued.lock());
        self.0.count(&mut queued, &frame, usize::saturating_add);
        queued.frames.push_back(frame);
        drop(queued);
        self.0.rose.notify_one();
    }

    pub(crate) fn is_full(&self) -> bool {
        let queued = self.0.queued.lock();
        queued.bytes > MAX_QUEUED_BYTES || self.0.is_in_the_way(&queued)
    }

    /// Whether an answer of this length may be sent now.
    pub(crate) fn takes(&self, bytes: usize) -> bool {
        bytes <= OWN_BYTES || !self.0.is_short()
    }

    /// Waits until little enough is queued. One task at a time may.
    pub(crate) async fn has_room(&self) {
        while self.is_full() {
            self.0.fell.notified().await;
        }
    }
}

impl Outflow {
    pub(crate) async fn next(&mut self) -> BrokerFrame {
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(frame) = self.try_next() {
                return frame;
            }
            self.0.rose.notified().await;
        }
    }

    pub(crate) fn try_next(&mut self) -> Option<BrokerFrame> {
        let mut queued = self.0.queued.lock();
        let Some(frame) = queued.frames.pop_front() else {
            queued.frames.shrink_to_fit();
            return None;
        };
        if queued.bytes > MAX_QUEUED_BYTES || queued.reply_bytes > OWN_BYTES {
            self.0.fell.notify_one();
        }
        self.0.count(&mut queued, &frame, usize::saturating_sub);
        Some(frame)
    }

    /// Whether it holds RAM that other connections need for their replies.
    pub(crate) fn is_in_the_way(&self) -> bool {
        self.0.is_in_the_way(&self.0.queued.lock())
    }
}

#[cfg(test)]
mod tests {
    use mq_protocol::frame::Answer;

    use super::*;

    #[test]
    fn past_the_shared_limit_only_those_with_much_unread_are_held_back() {
        let (unread, answer) = (Unread::new(100 << 10), |bytes| Answer::new(0, false, vec![0; bytes].into()));
        let [(idle, idle_flow), (slow, mut slow_flow), (brisk, brisk_flow)] =
            [(); 3].map(|()| unread.outlet());
        idle.send(answer(100 << 10));
        brisk.send(answer(10));
        assert!(!idle.is_full() && brisk.takes(1 << 20));

        slow.send(answer(100 << 10));
        assert!(idle.is_full() && idle_flow.is_in_the_way() && slow.is_full());
        assert!(!brisk.is_full() && !brisk_flow.is_in_the_way());
        assert!(brisk.takes(OWN_BYTES) && !brisk.takes(OWN_BYTES + 1));

        slow_flow.try_next();
        assert!(!idle.is_full());
        drop((idle, idle_flow));
        assert_eq!(unread.bytes.load(Ordering::Relaxed), 0);
    }
}
