//! The sender's half of a stream: what is unanswered, and what to send next.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::frame::{
    Close, Continuity, Envelope, Handle, OpenStream, Progress, Publish, Receipts, Resend, StreamOpened,
    Ticket,
};
use crate::{ErrorCode, Fault, MAX_BATCH, Outcome, Receipt};

/// A frame of ordinary messages stops growing here, so that a broker can start on it early.
const BATCH_BYTES: usize = 64 << 10;
/// Upper bounds on what a `Publish` adds to its messages' own bytes.
const FRAME_OVERHEAD: usize = 32;
const ENVELOPE_OVERHEAD: usize = 12;

/// A frame from the broker that does not fit the stream's state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the broker named message {named}, but messages {confirmed} to {sent} are the unanswered ones")]
#[non_exhaustive]
pub struct OutboxError {
    named: u64,
    confirmed: u64,
    sent: u64,
}

struct Pending<T> {
    envelope: Envelope,
    token: T,
    /// The length of a forwarder's message that no frame can carry, and that a void has replaced.
    oversize: Option<usize>,
    /// On the first message of an atomic batch, the batch's length; otherwise 0.
    atomic_len: usize,
    /// The window bytes of all the messages that were pushed before it.
    offset: u64,
}

/// Holds messages until they are answered, across any number of connections.
///
/// Each message carries a token of the caller's, which comes back exactly once with its answer. A
/// message gets its number when it is first sent, and keeps it. The caller bounds what it pushes.
pub struct Outbox<T> {
    destination: String,
    origin: String,
    epoch: u64,
    progress: Progress,
    ticket: Option<Ticket>,
    /// Starts at message `progress.confirmed`.
    pending: VecDeque<Pending<T>>,
    pushed_bytes: u64,
    batch_bytes: usize,
    link: Option<Link>,
    forwarding: Option<Forwarding>,
}

#[derive(Clone, Copy)]
struct Forwarding {
    forwarder: u64,
    /// The answers below this number are on the sender's disk.
    secured: u64,
}

/// The stream's life on the present connection.
struct Link {
    handle: Handle,
    max_frame_bytes: usize,
    /// The next message to send.
    cursor: u64,
    window: Option<u32>,
}

impl<T> Outbox<T> {
    /// An empty outbox. The epoch must be random and not 0 for resends to be stored once.
    pub fn new(destination: String, origin: String, epoch: u64) -> Self {
        let progress = Progress::default();
        Self {
            destination,
            origin,
            epoch,
            progress,
            ticket: None,
            pending: VecDeque::new(),
            pushed_bytes: 0,
            batch_bytes: BATCH_BYTES,
            link: None,
            forwarding: None,
        }
    }

    /// The outbox of a [forwarder](OpenStream::forwarder), from what that has on its disk.
    ///
    /// Messages take their numbers as they are pushed, from `progress.confirmed` on, and `progress.sent` counts
    /// those that were stamped before. Push a message only once its stamp and the [ticket](Self::ticket) are on
    /// disk, and [open](Self::open) the stream only once every answer is. If opening moves
    /// [`progress`](Self::progress) past messages that are not pushed yet, their answer is `unknown`.
    pub fn forwarding(
        (destination, origin): (String, String),
        forwarder: u64,
        epoch: u64,
        progress: Progress,
        ticket: Option<Ticket>,
    ) -> Self {
        let forwarding = Some(Forwarding { forwarder, secured: progress.confirmed });
        let progress = Progress { sent: progress.sent.max(progress.confirmed), ..progress };
        Self { progress, ticket, forwarding, ..Self::new(destination, origin, epoch) }
    }

    /// How far the stream has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The ticket that it holds.
    pub fn ticket(&self) -> Option<Ticket> {
        self.ticket
    }

    /// A forwarder has the answers below this number on its disk. Until then the broker is not told to forget
    /// them, since a crash would make the forwarder ask again.
    #[doc(hidden)]
    pub fn secure(&mut self, confirmed: u64) {
        if let Some(Forwarding { secured, .. }) = &mut self.forwarding {
            *secured = confirmed.clamp(*secured, self.progress.confirmed);
        }
    }

    /// Makes frames stop growing at so many bytes, for a slow link.
    #[doc(hidden)]
    pub fn set_batch_bytes(&mut self, bytes: usize) {
        self.batch_bytes = bytes.min(BATCH_BYTES);
    }

    /// How many messages await an answer.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether every message has been answered.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Frees the room that no message takes.
    #[doc(hidden)]
    pub fn shrink(&mut self) {
        self.pending.shrink_to_fit();
    }

    /// Adds an encoded message.
    pub fn push(&mut self, message: Bytes, token: T) {
        self.push_envelope(Envelope::new(message), token);
    }

    /// Adds an encoded message with its weight, or a void.
    pub fn push_envelope(&mut self, envelope: Envelope, token: T) {
        let offset = self.pushed_bytes;
        self.pushed_bytes += Envelope::window_bytes(envelope.message.len());
        self.pending.push_back(Pending { envelope, token, oversize: None, atomic_len: 0, offset });
    }

    /// Adds encoded messages that are to be accepted all together or not at all.
    pub fn push_atomic(&mut self, batch: impl IntoIterator<Item = (Bytes, T)>) {
        let start = self.pending.len();
        batch.into_iter().for_each(|(message, token)| self.push(message, token));
        let atomic_len = self.pending.len() - start;
        if let Some(first) = self.pending.get_mut(start) {
            first.atomic_len = atomic_len;
        }
    }

    /// The frame that opens the stream on a new connection. Nothing is sent until [`Self::opened`].
    pub fn open(&mut self, handle: Handle) -> OpenStream {
        self.link = None;
        let (destination, origin) = (self.destination.clone(), self.origin.clone());
        let forwarder = self.forwarding.map(|forwarding| forwarding.forwarder);
        OpenStream::new(handle, destination, origin, self.epoch, self.progress, self.ticket, forwarder)
    }

    /// Starts sending from the first unanswered message.
    pub fn opened(
        &mut self,
        frame: &StreamOpened,
        max_frame_bytes: u32,
        answer: impl FnMut(T, Result<Receipt, Fault>),
    ) {
        let lapsed = frame.continuity == Continuity::Lapsed;
        if lapsed {
            self.give_up_on_sent("the broker no longer has this stream's position", answer);
        }
        // A crash can set the broker's clock back, and an old ticket would then look newer than its position.
        let afresh = lapsed || frame.continuity == Continuity::New;
        let is_replaced = afresh || self.ticket.is_none_or(|held| held.store != frame.ticket.store);
        if is_replaced {
            self.ticket = Some(frame.ticket);
        }
        // A broker saves a forwarder's gap before it answers, so the count can stand, and show a second loss too.
        if (is_replaced || frame.continuity == Continuity::Gap) && self.forwarding.is_none() {
            self.progress.stored = 0;
        }
        let (handle, cursor) = (frame.handle, self.progress.confirmed);
        self.link = Some(Link { handle, max_frame_bytes: max_frame_bytes as usize, cursor, window: None });
    }

    /// The connection is gone. Nothing is sent until the stream is opened again.
    pub fn disconnected(&mut self) {
        self.link = None;
    }

    /// The next frame to send, if the stream is open and has one.
    ///
    /// What no frame can carry is answered here, once the messages before it have their answers. A
    /// forwarder's message has its number already, so a void goes instead, and its answer comes with the receipts.
    pub fn next_publish(&mut self, mut answer: impl FnMut(T, Result<Receipt, Fault>)) -> Option<Publish> {
        loop {
            let link = self.link.as_mut()?;
            link.cursor = link.cursor.max(self.progress.confirmed);
            let (handle, first, limit) = (link.handle, link.cursor, link.max_frame_bytes);
            let start = (first - self.progress.confirmed) as usize;
            let atomic = self.pending.get(start)?.atomic_len > 0;
            let window = link.window.map_or(u64::MAX, u64::from);
            let (count, bytes) = self.measure(start, limit, window);
            if start > 0 && self.window_bytes(start + count) > window {
                return None;
            }
            if count <= MAX_BATCH && bytes <= limit {
                let batch = self.pending.range(start..start + count);
                let messages = batch.map(|pending| pending.envelope.clone()).collect();
                let cursor = first + count as u64;
                self.link.as_mut()?.cursor = cursor;
                self.progress.sent = self.progress.sent.max(cursor);
                let confirmed = self.forwarding.map_or(self.progress.confirmed, |own| own.secured);
                return Some(Publish::new(handle, first, confirmed, atomic, messages));
            }
            if self.forwarding.is_some() {
                let unfit = self.pending.range_mut(start..).find(|pending| !pending.envelope.is_void())?;
                unfit.oversize = Some(std::mem::replace(&mut unfit.envelope, Envelope::void()).message.len());
                continue;
            }
            if start > 0 {
                return None;
            }
            if first < self.progress.sent {
                self.give_up_on_sent("the broker's frame limit is now too small to resend it", &mut answer);
                continue;
            }
            let text = format!(
                "{}: {count} message(s) of {bytes} bytes do not fit in one frame of {MAX_BATCH} messages and \
                 {limit} bytes; send less at once, or raise the broker's max_message_size",
                self.destination
            );
            let fault = Fault::new(ErrorCode::TooLarge, text);
            self.pending.drain(..count).for_each(|pending| answer(pending.token, Err(fault.clone())));
        }
    }

    /// What the first so many unanswered messages count for in the window.
    fn window_bytes(&self, messages: usize) -> u64 {
        let offset = |index| self.pending.get(index).map_or(self.pushed_bytes, |pending| pending.offset);
        offset(messages) - offset(0)
    }

    /// The messages and bytes of the frame that starts at this index.
    fn measure(&self, start: usize, limit: usize, window: u64) -> (usize, usize) {
        let atomic_len = self.pending[start].atomic_len;
        let (mut count, mut bytes) = (0, FRAME_OVERHEAD);
        for pending in self.pending.range(start..) {
            let grown = bytes + ENVELOPE_OVERHEAD + pending.envelope.message.len();
            let full = match atomic_len {
                0 => {
                    pending.atomic_len > 0
                        || count == MAX_BATCH
                        || grown > self.batch_bytes.min(limit)
                        || (window < u64::MAX && self.window_bytes(start + count + 1) > window)
                }
                _ => count == atomic_len,
            };
            if full && count > 0 {
                break;
            }
            (count, bytes) = (count + 1, grown);
        }
        (count, bytes)
    }

    /// Hands back the tokens of the messages that this frame answers.
    pub fn receipts(
        &mut self,
        frame: &Receipts,
        mut answer: impl FnMut(T, Result<Receipt, Fault>),
    ) -> Result<(), OutboxError> {
        let count: u64 = frame.runs.iter().map(|run| u64::from(run.count)).sum();
        let answerable = (self.progress.sent - self.progress.confirmed).min(self.pending.len() as u64);
        if frame.first != self.progress.confirmed || count > answerable {
            return Err(self.out_of_place(frame.first));
        }
        if let Some(link) = &mut self.link {
            link.window = frame.window;
        }
        for run in &frame.runs {
            self.progress.confirmed += u64::from(run.count);
            let result = match run.outcome {
                Outcome::Accepted(receipt) => Ok(receipt),
                Outcome::Refused(code) => Err(Fault::new(code, frame.detail.clone())),
            };
            if result == Ok(Receipt::Stored) {
                self.progress.stored = self.progress.confirmed;
            }
            for Pending { token, oversize, .. } in self.pending.drain(..run.count as usize) {
                match oversize.filter(|_| run.outcome == Outcome::Refused(ErrorCode::Void)) {
                    Some(bytes) => answer(token, Err(too_large(&self.destination, bytes))),
                    None => answer(token, result.clone()),
                }
            }
        }
        Ok(())
    }

    /// Goes back to the message that the broker wants again.
    pub fn resend(&mut self, frame: &Resend) -> Result<(), OutboxError> {
        if !(self.progress.confirmed..=self.progress.sent).contains(&frame.first) {
            return Err(self.out_of_place(frame.first));
        }
        if let Some(link) = &mut self.link {
            (link.cursor, link.window) = (frame.first, frame.window);
        }
        Ok(())
    }

    /// Answers every message because the stream cannot go on: with `fault` if it was never sent, and
    /// otherwise with `unknown`. The stream may be opened again afterwards.
    pub fn fail(&mut self, fault: &Fault, mut answer: impl FnMut(T, Result<Receipt, Fault>)) {
        self.link = None;
        self.give_up_on_sent(&fault.to_string(), &mut answer);
        self.pending.drain(..).for_each(|pending| answer(pending.token, Err(fault.clone())));
    }

    /// The frame that ends the stream. If nothing is unanswered, the broker retires its position.
    pub fn close(&self, handle: Handle) -> Close {
        Close::new(handle, self.progress.confirmed)
    }

    fn give_up_on_sent(&mut self, why: &str, mut answer: impl FnMut(T, Result<Receipt, Fault>)) {
        let text = format!("{}: sent, but its fate cannot be learnt: {why}", self.destination);
        let fault = Fault::new(ErrorCode::Unknown, text);
        let count = (self.progress.sent - self.progress.confirmed).min(self.pending.len() as u64) as usize;
        self.pending.drain(..count).for_each(|pending| answer(pending.token, Err(fault.clone())));
        self.progress.confirmed = self.progress.sent;
    }

    fn out_of_place(&self, named: u64) -> OutboxError {
        OutboxError { named, confirmed: self.progress.confirmed, sent: self.progress.sent }
    }
}

fn too_large(destination: &str, bytes: usize) -> Fault {
    let text = format!(
        "{destination}: a message of {bytes} bytes does not fit in one frame; raise the broker's max_message_size"
    );
    Fault::new(ErrorCode::TooLarge, text)
}
