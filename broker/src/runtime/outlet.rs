//! Frames on their way from managers to one connection.
//!
//! A manager never waits for a socket. Instead, a connection stops reading while too much waits to be
//! written, and since frames answer what was read, that bounds them.

use std::collections::VecDeque;
use std::sync::Arc;

use mq_protocol::frame::BrokerFrame;
use parking_lot::Mutex;
use tokio::sync::Notify;

const MAX_QUEUED_BYTES: usize = 4 << 20;
const FRAME_BYTES: usize = 1024;

/// A channel of tokio's would take 4 KiB for each idle connection.
#[derive(Debug, Default)]
struct Line {
    /// The frames, and the sum of what they count for.
    queued: Mutex<(VecDeque<BrokerFrame>, usize)>,
    rose: Notify,
    fell: Notify,
}

#[derive(Clone, Debug)]
pub(crate) struct Outlet(Arc<Line>);

#[derive(Debug)]
pub(crate) struct Outflow(Arc<Line>);

pub(crate) fn outlet() -> (Outlet, Outflow) {
    let line = Arc::<Line>::default();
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
        let frame = frame.into();
        let (bytes, mut queued) = (bytes_of(&frame), self.0.queued.lock());
        queued.0.push_back(frame);
        queued.1 += bytes;
        drop(queued);
        self.0.rose.notify_one();
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.queued.lock().1 > MAX_QUEUED_BYTES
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
        let Some(frame) = queued.0.pop_front() else {
            queued.0.shrink_to_fit();
            return None;
        };
        if queued.1 > MAX_QUEUED_BYTES {
            self.0.fell.notify_one();
        }
        queued.1 -= bytes_of(&frame);
        Some(frame)
    }
}
