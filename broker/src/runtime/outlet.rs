//! Frames on their way from managers to one connection.
//!
//! A manager never waits for a socket. Instead, a connection stops reading while too much waits to be
//! written, and since frames answer what was read, that bounds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mq_protocol::frame::BrokerFrame;
use tokio::sync::{Notify, mpsc};

const MAX_QUEUED_BYTES: usize = 4 << 20;
const FRAME_BYTES: usize = 1024;

#[derive(Debug, Default)]
struct Level {
    bytes: AtomicUsize,
    fell: Notify,
}

#[derive(Clone, Debug)]
pub(crate) struct Outlet {
    frames: mpsc::UnboundedSender<(BrokerFrame, usize)>,
    level: Arc<Level>,
}

#[derive(Debug)]
pub(crate) struct Outflow {
    frames: mpsc::UnboundedReceiver<(BrokerFrame, usize)>,
    level: Arc<Level>,
}

pub(crate) fn outlet() -> (Outlet, Outflow) {
    let ((sender, receiver), level) = (mpsc::unbounded_channel(), Arc::<Level>::default());
    (Outlet { frames: sender, level: level.clone() }, Outflow { frames: receiver, level })
}

impl Outlet {
    pub(crate) fn send(&self, frame: impl Into<BrokerFrame>) {
        let frame = frame.into();
        let bytes = FRAME_BYTES
            + match &frame {
                BrokerFrame::Deliver(frame) => {
                    frame.deliveries.iter().map(|one| one.envelope.message.len()).sum()
                }
                BrokerFrame::Receipts(frame) => size_of_val(&*frame.runs),
                BrokerFrame::Answer(frame) => frame.json.len(),
                BrokerFrame::SessionOpened(frame) => {
                    frame.subscriptions.iter().map(|one| size_of_val(one) + one.text_bytes()).sum()
                }
                _ => 0,
            };
        // A channel's window bounds these, and only reading its receipts makes room for more.
        let bytes =
            if matches!(frame, BrokerFrame::Publish(_) | BrokerFrame::Compressed(_)) { 0 } else { bytes };
        self.level.bytes.fetch_add(bytes, Ordering::Relaxed);
        drop(self.frames.send((frame, bytes)));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.level.bytes.load(Ordering::Relaxed) > MAX_QUEUED_BYTES
    }

    /// Waits until little enough is queued. One task at a time may.
    pub(crate) async fn has_room(&self) {
        while self.is_full() {
            self.level.fell.notified().await;
        }
    }
}

impl Outflow {
    pub(crate) async fn next(&mut self) -> Option<BrokerFrame> {
        self.frames.recv().await.map(|taken| self.account(taken))
    }

    pub(crate) fn try_next(&mut self) -> Option<BrokerFrame> {
        self.frames.try_recv().ok().map(|taken| self.account(taken))
    }

    fn account(&self, (frame, bytes): (BrokerFrame, usize)) -> BrokerFrame {
        if self.level.bytes.fetch_sub(bytes, Ordering::Relaxed) > MAX_QUEUED_BYTES {
            self.level.fell.notify_one();
        }
        frame
    }
}
