//! Takes the parked messages of replicated queues to the manager's dead-letter queue, as any sender would.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::{BrokerFrame, ClientFrame, Envelope};
use mq_protocol::{DEAD_LETTER, Fault, MAX_FRAME_BYTES, Outbox, Receipt};

use super::commons::Commons;
use super::queue::{Hold, Queue};
use crate::dead_letter::dead_letter_of;
use crate::manager::io::{ConnectionId, Input};
use crate::time::Time;

/// The most that are under way, each a copy, and the most bytes after which no further one is.
const WINDOW: (usize, usize) = (256, 256 << 10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A queue, its message, why that is parked, and its letter's length.
type Token = (usize, Hold, Arc<str>, usize);

#[derive(Default)]
pub(super) struct DeadLetters {
    stream: Option<(ConnectionId, Outbox<Token>)>,
    bytes: usize,
    retry_at: Time,
    /// Why the last was refused.
    pub(super) trouble: Option<String>,
}

impl DeadLetters {
    pub(super) fn has(&self, connection: ConnectionId) -> bool {
        self.stream.as_ref().is_some_and(|(own, _)| *own == connection)
    }

    pub(super) fn advance(&mut self, queues: &mut [Queue], commons: &mut Commons) {
        for (place, queue) in queues.iter_mut().enumerate() {
            while !queue.parked.is_empty()
                && commons.is_due(self.retry_at)
                && self.bytes < WINDOW.1
                && self.stream.as_ref().is_none_or(|(_, outbox)| outbox.len() < WINDOW.0)
                && let Some((hold @ (partition, grip), reason)) = queue.parked.pop_front()
            {
                let Some(held) = queue.partitions[partition].holdings.get(grip) else { continue };
                let Envelope { message, weight, .. } = &held.packed.envelope;
                let letter =
                    dead_letter_of(message.clone(), queue.name(), &reason, held.attempts.saturating_add(1));
                self.bytes += letter.len();
                let token = (place, hold, reason, letter.len());
                self.outbox(commons).push_envelope(Envelope::new(letter).with_weight(*weight), token);
            }
        }
        let Some((connection, outbox)) = &mut self.stream else { return };
        // No message that the cluster holds is too long for a frame.
        let frames = std::iter::from_fn(|| outbox.next_publish(|_, _| {}));
        commons.effects.inward.extend(frames.map(|frame| Input::Frame(*connection, frame.into())));
    }

    fn outbox(&mut self, commons: &mut Commons) -> &mut Outbox<Token> {
        let (_, outbox) = self.stream.get_or_insert_with(|| {
            let (connection, mut outbox) =
                (commons.new_inner(), Outbox::new(DEAD_LETTER.to_owned(), "cluster".to_owned(), 0));
            commons.effects.inward.push(Input::Frame(connection, ClientFrame::from(outbox.open(0))));
            (connection, outbox)
        });
        outbox
    }

    pub(super) fn hear(&mut self, frame: BrokerFrame, queues: &mut [Queue], commons: &mut Commons) {
        let Some((connection, outbox)) = &mut self.stream else { return };
        let mut answer = |(queue, hold, reason, bytes): Token, result: Result<Receipt, Fault>| {
            self.bytes -= bytes;
            self.trouble = result.as_ref().err().map(|fault| {
                format!("a message stays parked in {}: {fault}", commons.settings.address(queue))
            });
            match result {
                Ok(_) => queues[queue].buried(hold),
                Err(_) => {
                    queues[queue].parked.push_back((hold, reason));
                    self.retry_at = commons.now + RETRY_AFTER;
                }
            }
        };
        match frame {
            BrokerFrame::StreamOpened(opened) => outbox.opened(&opened, MAX_FRAME_BYTES, answer),
            BrokerFrame::Receipts(receipts) => drop(outbox.receipts(&receipts, answer)),
            BrokerFrame::Resend(resend) => drop(outbox.resend(&resend)),
            BrokerFrame::Closed(closed) => {
                closed.fault.iter().for_each(|fault| outbox.fail(fault, &mut answer));
                commons.effects.inward.push(Input::Disconnected(*connection));
                self.stream = None;
            }
            _ => {}
        }
    }
}
